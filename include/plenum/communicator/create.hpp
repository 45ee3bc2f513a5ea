#pragma once

#include <plenum/communicator/communicator.hpp>
#include <plenum/core/options.hpp>
#include <plenum/detail/init/in_process.hpp>

#include <concepts>
#include <cstddef>
#include <functional>
#include <vector>

namespace plenum {
namespace detail {

template <class Comm, class... Extra>
std::vector<Comm> join_locally(int ranks, const options& settings, const Extra&... extra) {
  validate_local(settings, ranks);
  std::vector<Comm> comms(static_cast<std::size_t>(ranks));
  join_on_threads(ranks, [&](rendezvous& all) {
    access::join(comms[static_cast<std::size_t>(all.rank())], all, settings, extra...);
  });
  return comms;
}

}  // namespace detail

/// Makes the `ranks` ranks of a communicator in this process, in rank order. Rank r runs on
/// `settings.devices[r]`, or else on GPU r modulo the number of GPUs.
///
/// Give each to a thread, or call several from one thread inside a `group`.
template <class Comm>
std::vector<Comm> make_local(int ranks, const options& settings = {}) {
  return detail::join_locally<Comm>(ranks, settings);
}

/// Calls `body(comm)` for each of `ranks` ranks at once, on a thread whose current GPU is the
/// rank's, and returns when all have. If one throws, the others are aborted and that first
/// exception is rethrown.
template <class Comm, class Body>
  requires std::invocable<Body&, Comm&>
void spawn(int ranks, Body&& body, const options& settings = {}) {
  std::vector<Comm> comms = make_local<Comm>(ranks, settings);
  const auto comm_of = [&](int rank) -> Comm& { return comms[static_cast<std::size_t>(rank)]; };
  detail::run_rank_threads(
      ranks, [&](int rank) { return detail::access::handle(comm_of(rank)); },
      [&](int rank) {
        std::invoke(body, comm_of(rank));
        comm_of(rank) = Comm();  // so that peers which still wait for this rank hear of it at once
      });
}

}  // namespace plenum
