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

/// Creates a communicator whose `ranks` ranks are all in this process, and returns them in rank
/// order. On the device, rank r runs on `settings.devices[r]`, or else on GPU r modulo the number
/// of GPUs.
///
/// Give each rank to a thread of its own, or call several from one thread inside a `group`.
template <class Comm>
std::vector<Comm> make_local(int ranks, const options& settings = {}) {
  return detail::join_locally<Comm>(ranks, settings);
}

/// Creates `ranks` ranks as `make_local` does, and calls `body(comm)` for each on its own thread,
/// whose current GPU is the rank's. Blocks until all have returned. If one throws, the others are
/// aborted and that first exception is rethrown.
template <class Comm, class Body>
  requires std::invocable<Body&, Comm&>
void spawn(int ranks, Body&& body, const options& settings = {}) {
  std::vector<Comm> comms = make_local<Comm>(ranks, settings);
  const auto comm_of = [&](int rank) -> Comm& { return comms[static_cast<std::size_t>(rank)]; };
  detail::run_rank_threads(
      ranks,
      [&](int rank) {
        return comm_of(rank) ? detail::access::handle(comm_of(rank)) : detail::rank_handle();
      },
      [&](int rank) {
        std::invoke(body, comm_of(rank));
        comm_of(rank) = Comm();  // peers that still wait for this rank then fail at once
      });
}

}  // namespace plenum
