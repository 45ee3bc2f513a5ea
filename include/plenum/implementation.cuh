#pragma once

// Takes the place of <plenum/implementation.hpp> in a program with device communicators. One `.cu`
// file includes it.

#include <plenum/detail/init/device_implementation.cuh>
#include <plenum/implementation.hpp>
