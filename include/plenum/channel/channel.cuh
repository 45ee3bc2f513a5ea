#pragma once

// Channels for the user's own kernels.

#include <plenum/channel/block_all_reduce.cuh>
#include <plenum/channel/channel.hpp>
#include <plenum/channel/detail/space_traits.cuh>
