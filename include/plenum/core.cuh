#pragma once

// Both halves without any transport but `transport::p2p`, and so without Boost.

#include <plenum/collective/all_to_all_v.cuh>
#include <plenum/core.hpp>
#include <plenum/detail/device/entry_points.cuh>
#include <plenum/detail/init/in_process.cuh>
