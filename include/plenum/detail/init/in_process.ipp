#pragma once

#include <plenum/detail/bootstrap/local_rendezvous.hpp>
#include <plenum/detail/control/local_shrink.hpp>
#include <plenum/detail/enqueue/group_queue.hpp>
#include <plenum/detail/fault/membership.hpp>
#include <plenum/detail/init/in_process.hpp>
#include <plenum/detail/init/join.hpp>
#include <plenum/detail/init/split.hpp>
#include <plenum/detail/util/threads.hpp>

#include <functional>
#include <memory>
#include <vector>

namespace plenum::detail {

joined_rank initializer<host_space, false>::join(rendezvous& world, const options& settings,
                                                 transport_list transports) {
  const std::shared_ptr<island> members = make_host_island(world, settings, transports);
  return complete_join(*members, world, [&](joined_rank& made) {
    made.rank = rank_handle(make_host_rank(members, world));
  });
}

void initializer<host_space, false>::split(rank_state& parent, int color, int key,
                                           const options& /*settings*/, const join_function& join) {
  split_part(parent, color, key).join(join, [] {});
}

void initializer<host_space, false>::shrink(rank_state& parent, const std::vector<int>& without,
                                            const options& /*settings*/,
                                            const join_function& join) {
  require_no_group("shrink", "give each rank a thread for it");
  local_shrink::run(parent.error_state(), survivors_of(without, parent.rank(), parent.size()),
                    join);
}

void validate_local(const options& settings, int ranks) {
  validate(settings, ranks);
  if (ranks > most_island_ranks) {
    throw_invalid_argument("a process holds at most ", most_island_ranks,
                           " ranks of a communicator, not ", ranks);
  }
}

void join_on_threads(int ranks, const join_function& join) { local_rendezvous::run(ranks, join); }

void run_rank_threads(int ranks, const std::function<rank_handle(int)>& handle_of,
                      const std::function<void(int)>& body) {
  // A body may move its communicator away, so keep a way to abort its peers.
  table<std::shared_ptr<island>> islands(ranks);
  for (int rank = 0; rank < ranks; ++rank) islands[rank] = handle_of(rank).state()->shared_island();
  run_on_threads(
      ranks,
      [&](int rank) {
        handle_of(rank).state()->local().select_device();
        body(rank);
        islands[rank].reset();
      },
      [&](int rank) {
        const error cause(errc::aborted, concat("rank ", rank, " threw an exception"), {rank});
        const auto abort = [&](island& joined) {
          joined.error_state().fail(cause);
          joined.error_state().mark_left(joined.island_rank());
        };
        abort(*islands[rank]);
        // The body may have put another communicator in its place, such as what `shrink` gave.
        if (const rank_handle last = handle_of(rank)) abort(last.state()->island());
      });
}

}  // namespace plenum::detail
