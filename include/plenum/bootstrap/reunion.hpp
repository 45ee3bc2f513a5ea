#pragma once

#include <plenum/bootstrap/address.hpp>
#include <plenum/bootstrap/doorman.hpp>
#include <plenum/bootstrap/identity.hpp>
#include <plenum/bootstrap/rendezvous.hpp>
#include <plenum/bootstrap/root_server.hpp>
#include <plenum/bootstrap/socket_rendezvous.hpp>
#include <plenum/core/options.hpp>

namespace plenum::detail {

/// A rendezvous that one of them serves, at the address by which they already know it.
template <>
struct reunion<true> {
  secret key{};
  socket_address address;
  bool listens_everywhere = false;

  static reunion open(const rendezvous::addresses& hosts) {
    reunion place{random_secret(), {}, hosts.local.empty()};
    place.address = root_server::start(place.listens_everywhere
                                           ? doorman::everywhere(0)
                                           : socket_address(asio::ip::make_address(hosts.local), 0),
                                       place.key);
    return place;
  }

  void attend(const rendezvous::addresses& hosts, int rank, int size, const options& settings,
              const join_function& join) const {
    const socket_address there =
        listens_everywhere ? socket_address(asio::ip::make_address(hosts.root), address.ip().port())
                           : address;
    socket_rendezvous::run({{there}, key, false, listens_everywhere}, rank, size, settings, join);
  }
};

}  // namespace plenum::detail
