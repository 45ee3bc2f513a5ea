#pragma once

#include <plenum/core/options.hpp>
#include <plenum/detail/bootstrap/rendezvous.hpp>
#include <plenum/detail/bootstrap/root_server.hpp>
#include <plenum/detail/bootstrap/socket_rendezvous.hpp>
#include <plenum/detail/socket/address.hpp>
#include <plenum/detail/socket/listener.hpp>
#include <plenum/detail/util/secret.hpp>

#include <memory>

namespace plenum::detail {

/// Lets some ranks of a multi-process communicator meet again, for `split` and `shrink`. One of
/// them serves the rendezvous, at the IP address by which the others already reach it. This object
/// is sent over the network, so it holds no key: each rank derives one from the parent's key.
template <>
struct child_rendezvous<true> {
  secret nonce{};
  socket_address address;

  static child_rendezvous open(const secret& parent_key, const rendezvous::addresses& hosts,
                               const std::shared_ptr<const void>& standing = nullptr) {
    const secret nonce = random_secret();
    return {nonce, root_server::start(listener::any_port_of(hosts.local), derive(parent_key, nonce),
                                      standing)};
  }

  void attend(const secret& parent_key, const rendezvous::addresses& hosts, int rank, int size,
              const options& settings, const join_function& join) const {
    const root server{.addresses = {address.or_at(hosts.root)},
                      .key = derive(parent_key, nonce),
                      .listens_everywhere = address.ip().address().is_unspecified()};
    socket_rendezvous::run(server, rank, size, settings, join);
  }
};

}  // namespace plenum::detail
