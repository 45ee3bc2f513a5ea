#pragma once

#include <plenum/collective/send_recv.hpp>
#include <plenum/communicator/communicator.hpp>
#include <plenum/core/peers.hpp>
#include <plenum/core/stats.hpp>
#include <plenum/detail/enqueue/arguments.hpp>
#include <plenum/detail/enqueue/submit.hpp>
#include <plenum/detail/enqueue/temporaries.hpp>

#include <cstddef>
#include <optional>
#include <span>

namespace plenum {
namespace detail {

template <class Comm, class... Arguments>
stats find_message(Comm& comm, rank_number peer, bool waits, const Arguments&... given) {
  static_assert(((kind_of<Arguments>() == argument_kind::tag ||
                  kind_of<Arguments>() == argument_kind::any_tag) &&
                 ...),
                "plenum: a probe takes no option but tag{n} or any_tag");
  require_one_tag<Arguments...>();
  temporaries none(false);
  call wanted = make_message<false, false>(comm, none, std::span<std::byte>(), peer, given...);
  return run_probe(access::handle(comm), wanted, waits);
}

}  // namespace detail

/// Waits for the host message that a `recv` with this `peer` and `tag` or `any_tag` would take, and
/// leaves it for that `recv`. The result has its `peer`, `tag` and `count`.
template <class... Transports, class... Arguments>
stats probe(communicator<host_space, Transports...>& comm, detail::rank_number peer,
            const Arguments&... arguments) {
  return detail::find_message(comm, peer, true, arguments...);
}

/// `probe` without waiting. The result is empty if no such message has come yet.
template <class... Transports, class... Arguments>
std::optional<stats> try_probe(communicator<host_space, Transports...>& comm,
                               detail::rank_number peer, const Arguments&... arguments) {
  const stats found = detail::find_message(comm, peer, false, arguments...);
  if (found.peer == no_peer && peer.value != no_peer) return std::nullopt;
  return found;
}

}  // namespace plenum
