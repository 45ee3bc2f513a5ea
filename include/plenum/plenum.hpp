#pragma once

// Communicators and collectives for host memory. They need no CUDA.

#include <plenum/bootstrap/reunion.hpp>
#include <plenum/bootstrap/unique_id.hpp>
#include <plenum/communicator/defaults.hpp>
#include <plenum/communicator/distant_backend.hpp>
#include <plenum/communicator/environment.hpp>
#include <plenum/core.hpp>
