#pragma once

// All of plenum that works on host memory. It needs no CUDA.

#include <plenum/bootstrap/reunion.hpp>
#include <plenum/bootstrap/unique_id.hpp>
#include <plenum/communicator/defaults.hpp>
#include <plenum/communicator/distant_backend.hpp>
#include <plenum/communicator/environment.hpp>
#include <plenum/core.hpp>
