#pragma once

#include <plenum/communicator/communicator.hpp>
#include <plenum/core/error.hpp>
#include <plenum/core/options.hpp>
#include <plenum/detail/bootstrap/local_rendezvous.hpp>
#include <plenum/detail/util/table.hpp>
#include <plenum/detail/util/threads.hpp>

#include <concepts>
#include <cstddef>
#include <functional>
#include <memory>
#include <vector>

namespace plenum {
namespace detail {

template <class Comm, class... Extra>
std::vector<Comm> join_locally(int ranks, const options& settings, const Extra&... extra) {
  validate(settings, ranks);
  if (ranks > most_island_ranks) {
    throw_invalid_argument("a process holds at most ", most_island_ranks,
                           " ranks of a communicator, not ", ranks);
  }
  std::vector<Comm> comms(static_cast<std::size_t>(ranks));
  local_rendezvous::run(ranks, [&](rendezvous& all) {
    access::join(comms[static_cast<std::size_t>(all.rank())], all, settings, extra...);
  });
  return comms;
}

/// Runs `body` for each rank on a thread of its own. A rank's communicator goes when its body
/// returns, so that peers who still wait for it hear of that at once.
template <class Comm, class Body>
void run_ranks(std::vector<Comm> comms, Body& body) {
  // A body may move its communicator away.
  table<std::shared_ptr<island>> islands(static_cast<int>(comms.size()));
  for (const Comm& comm : comms) islands[comm.rank()] = access::state(comm)->shared_island();
  run_on_threads(
      islands.size(),
      [&](int rank) {
        Comm& mine = comms[static_cast<std::size_t>(rank)];
        access::state(mine)->adopt_thread();
        std::invoke(body, mine);
        mine = Comm();
        islands[rank].reset();
      },
      [&](int rank) {
        const error cause(errc::aborted, concat("rank ", rank, " threw an exception"), {rank});
        const auto forsake = [&](island& joined) {
          joined.error_state().fail(cause);
          joined.error_state().mark_left(joined.island_rank());
        };
        forsake(*islands[rank]);
        // The body may have put another in its place, such as what `shrink` gave.
        if (const Comm& last = comms[static_cast<std::size_t>(rank)]) {
          forsake(access::state(last)->island());
        }
      });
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
  detail::run_ranks(make_local<Comm>(ranks, settings), body);
}

}  // namespace plenum
