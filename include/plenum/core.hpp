#pragma once

// The host half without any transport but `transport::p2p`, and so without Boost.

#include <plenum/collective/all_reduce.hpp>
#include <plenum/collective/barrier.hpp>
#include <plenum/communicator/buffer.hpp>
#include <plenum/communicator/communicator.hpp>
#include <plenum/communicator/group.hpp>
#include <plenum/communicator/local.hpp>
#include <plenum/memory/span.hpp>
#include <plenum/transport/p2p.hpp>
