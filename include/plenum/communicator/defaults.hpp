#pragma once

#include <plenum/communicator/communicator.hpp>
#include <plenum/memory/space.hpp>
#include <plenum/transport/ipc.hpp>
#include <plenum/transport/p2p.hpp>
#include <plenum/transport/tcp.hpp>

namespace plenum {

/// A communicator for host memory, over `p2p`, `ipc` and `tcp`.
using host_communicator = communicator<host_space, transport::p2p, transport::ipc, transport::tcp>;

/// A communicator for device memory, over `p2p`, `ipc` and `tcp`.
using device_communicator =
    communicator<device_space, transport::p2p, transport::ipc, transport::tcp>;

}  // namespace plenum
