#pragma once

// Plans on the device too.

#include <plenum/plan/detail/exec/runner.cuh>
#include <plenum/plan/plan.hpp>
