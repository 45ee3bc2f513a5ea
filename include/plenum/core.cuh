#pragma once

// Both halves without any transport but `transport::p2p`, and so without Boost.

#include <plenum/collective/dispatch.cuh>
#include <plenum/communicator/device_backend.cuh>
#include <plenum/core.hpp>
