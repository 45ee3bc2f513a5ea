#pragma once

#include <plenum/bootstrap/address.hpp>
#include <plenum/bootstrap/doorman.hpp>
#include <plenum/bootstrap/rendezvous.hpp>
#include <plenum/bootstrap/root_server.hpp>
#include <plenum/bootstrap/secret.hpp>
#include <plenum/bootstrap/socket_rendezvous.hpp>
#include <plenum/core/options.hpp>

#include <memory>

namespace plenum::detail {

/// A rendezvous that one of them serves, at the address by which they already know it. This
/// travels between them, so it holds no key: each derives that from the old communicator's.
template <>
struct reunion<true> {
  secret nonce{};
  socket_address address;

  static reunion open(const secret& parent_key, const rendezvous::addresses& hosts,
                      const std::shared_ptr<const void>& standing = nullptr) {
    const secret nonce = random_secret();
    return {nonce, root_server::start(doorman::any_port_of(hosts.local), derive(parent_key, nonce),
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
