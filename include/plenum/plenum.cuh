#pragma once

// Communicators and collectives, for both spaces.

#include <plenum/core.cuh>
#include <plenum/detail/init/multi_process.cuh>
#include <plenum/experts/exchange.cuh>
#include <plenum/plenum.hpp>
#include <plenum/transport/ipc.cuh>
