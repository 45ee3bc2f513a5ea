#pragma once

// Plans on the device too.

#include <plenum/plan/plan.hpp>
#include <plenum/plan/runner.cuh>
