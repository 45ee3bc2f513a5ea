#pragma once

// Communicators and collectives for host memory. They need no CUDA.

#include <plenum/communicator/defaults.hpp>
#include <plenum/communicator/environment.hpp>
#include <plenum/communicator/unique_id.hpp>
#include <plenum/core.hpp>
#include <plenum/detail/init/multi_process.hpp>
#include <plenum/experts/exchange.hpp>
