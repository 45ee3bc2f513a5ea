#pragma once

// Everything in <plenum/plan/plan.hpp>, and the kernel that runs plans on the device.

#include <plenum/plan/detail/exec/runner.cuh>
#include <plenum/plan/plan.hpp>
