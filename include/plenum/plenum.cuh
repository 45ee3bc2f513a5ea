#pragma once

// Communicators and collectives, for both spaces.

#include <plenum/communicator/distant_backend.cuh>
#include <plenum/core.cuh>
#include <plenum/plenum.hpp>
#include <plenum/transport/ipc.cuh>
