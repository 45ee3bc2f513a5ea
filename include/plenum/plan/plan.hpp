#pragma once

// Loads, builds and verifies plans, and runs them on the host. Needs nlohmann-json, except that
// with PLENUM_SEPARATE_COMPILATION only the file that compiles the implementation does.

#include <plenum/plan/builder.hpp>
#include <plenum/plan/checked_plan.hpp>
#include <plenum/plan/execute.hpp>
#include <plenum/plan/verify.hpp>
