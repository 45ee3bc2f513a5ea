#pragma once

// Plans on the host: load, build, verify and run them. This part needs nlohmann-json.

#include <plenum/plan/builder.hpp>
#include <plenum/plan/checked_plan.hpp>
#include <plenum/plan/execute.hpp>
#include <plenum/plan/verify.hpp>
