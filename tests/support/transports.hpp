#pragma once

// The transports of the tests that run both over TCP and over UCX. One type serves both, so that
// they compile once.

#include <plenum/detail/util/text.hpp>
#include <plenum/plenum.hpp>
#include <plenum/transport/ucx.hpp>

#include <string>

namespace rig {

/// `support/with_ucx` asks for that.
inline bool tests_ucx() { return !plenum::detail::setting("PLENUM_TEST_UCX").empty(); }

/// `support/with_ucx` then insists on a UCX with CUDA.
inline bool tests_gpu_direct() { return tests_ucx() && plenum::detail::wants_gpu_direct({}); }

/// The name of the transport between hosts.
inline std::string network_name() { return tests_ucx() ? "ucx" : "tcp"; }

/// Only one of the two ever reaches, so that a test of UCX cannot pass over TCP.
template <class Transport, bool IsUcx>
struct if_tested : Transport {
  static bool reaches(const plenum::transport::endpoint& /*a*/,
                      const plenum::transport::endpoint& /*b*/) {
    return tests_ucx() == IsUcx;
  }
};

template <class Space>
using communicator_of = plenum::communicator<Space, plenum::transport::p2p, plenum::transport::ipc,
                                             if_tested<plenum::transport::ucx, true>,
                                             if_tested<plenum::transport::tcp, false>>;

}  // namespace rig
