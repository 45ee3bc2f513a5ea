#pragma once

#include <plenum/detail/bootstrap/child_rendezvous.hpp>
#include <plenum/detail/bootstrap/root_server.hpp>
#include <plenum/detail/bootstrap/socket_rendezvous.hpp>
#include <plenum/detail/socket/address.hpp>
#include <plenum/detail/socket/listener.hpp>

namespace plenum::detail {

child_rendezvous child_rendezvous::open(const secret& parent_key,
                                        const rendezvous::addresses& hosts, bool one_host,
                                        std::shared_ptr<const void>& lease) {
  const secret nonce = random_secret();
  const socket_address where =
      one_host ? abstract_address(random_secret()[0]) : listener::any_port_of(hosts.local);
  return {nonce, root_server::start(where, derive(parent_key, nonce), &lease)};
}

void child_rendezvous::run(const secret& parent_key, const rendezvous::addresses& hosts, int rank,
                           int size, const options& settings, const join_function& join) const {
  const root server{
      .addresses = {with_default_host(address, hosts.root)},
      .key = derive(parent_key, nonce),
      .listens_everywhere = is_ip(address) && to_ip(address).address().is_unspecified()};
  socket_rendezvous::run(server, rank, size, settings, join);
}

}  // namespace plenum::detail
