#pragma once

#include <plenum/core/config.hpp>
#include <plenum/core/options.hpp>
#include <plenum/detail/bootstrap/rendezvous.hpp>
#include <plenum/detail/socket/socket_address.hpp>
#include <plenum/detail/util/secret.hpp>

#include <memory>

namespace plenum::detail {

/// Lets some ranks of a multi-process communicator meet again, for `split` and `shrink`. One of
/// them serves the rendezvous, at the IP address by which the others already reach it. This object
/// is sent over the network, so it holds no key: each rank derives one from the parent's key.
struct child_rendezvous {
  secret nonce{};
  socket_address address;

  /// Starts the server in this process, at a Unix socket if all ranks are on `one_host`. For
  /// `lease`, see `root_server::start`.
  PLENUM_DECL static child_rendezvous open(const secret& parent_key,
                                           const rendezvous::addresses& hosts, bool one_host,
                                           std::shared_ptr<const void>& lease);

  /// Connects to the server and runs `join`.
  PLENUM_DECL void run(const secret& parent_key, const rendezvous::addresses& hosts, int rank,
                       int size, const options& settings, const join_function& join) const;
};

}  // namespace plenum::detail

#if PLENUM_INCLUDE_HOST_IPP
#include <plenum/detail/bootstrap/child_rendezvous.ipp>
#endif
