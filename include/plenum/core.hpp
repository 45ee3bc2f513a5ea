#pragma once

// The host half without any transport but `transport::p2p`, and so without Boost.

#include <plenum/collective/all_gather.hpp>
#include <plenum/collective/all_reduce.hpp>
#include <plenum/collective/all_to_all.hpp>
#include <plenum/collective/barrier.hpp>
#include <plenum/collective/broadcast.hpp>
#include <plenum/collective/gather.hpp>
#include <plenum/collective/probe.hpp>
#include <plenum/collective/range.hpp>
#include <plenum/collective/reduce.hpp>
#include <plenum/collective/reduce_scatter.hpp>
#include <plenum/collective/resize.hpp>
#include <plenum/collective/scan.hpp>
#include <plenum/collective/scatter.hpp>
#include <plenum/collective/send_recv.hpp>
#include <plenum/communicator/buffer.hpp>
#include <plenum/communicator/communicator.hpp>
#include <plenum/communicator/create.hpp>
#include <plenum/communicator/group.hpp>
#include <plenum/memory/span.hpp>
#include <plenum/transport/p2p.hpp>
