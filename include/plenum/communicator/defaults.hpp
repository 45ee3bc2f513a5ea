#pragma once

#include <plenum/communicator/communicator.hpp>
#include <plenum/memory/space.hpp>
#include <plenum/transport/p2p.hpp>

namespace plenum {

/// A communicator for host memory, over all of plenum's transports.
using host_communicator = communicator<host_space, transport::p2p>;

/// A communicator for device memory, over all of plenum's transports.
using device_communicator = communicator<device_space, transport::p2p>;

}  // namespace plenum
