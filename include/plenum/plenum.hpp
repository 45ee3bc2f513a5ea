#pragma once

// All of plenum that works on host memory. It needs no CUDA.

#include <plenum/communicator/defaults.hpp>
#include <plenum/core.hpp>
