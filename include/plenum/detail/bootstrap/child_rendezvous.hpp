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

/// A rendezvous that one of them serves, at the address by which they already know it. This
/// travels between them, so it holds no key: each derives that from the old communicator's.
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
