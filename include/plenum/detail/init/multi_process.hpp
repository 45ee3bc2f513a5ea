#pragma once

#include <plenum/detail/bootstrap/local_rendezvous.hpp>
#include <plenum/detail/bootstrap/rendezvous.hpp>
#include <plenum/detail/comm/rank.hpp>
#include <plenum/detail/control/local_shrink.hpp>
#include <plenum/detail/control/monitor.hpp>
#include <plenum/detail/fault/membership.hpp>
#include <plenum/detail/host/between_processes.hpp>
#include <plenum/detail/host/fold.hpp>
#include <plenum/detail/init/in_process.hpp>
#include <plenum/detail/net/engine.hpp>
#include <plenum/detail/shm/island.hpp>
#include <plenum/memory/space.hpp>

#include <memory>
#include <span>
#include <utility>

namespace plenum::detail {

template <>
struct multi_process_backend<host_space> : backend<host_space> {
  static std::shared_ptr<rank_state> join(std::shared_ptr<island> members, rendezvous& world) {
    const peer_table& job = members->peer_table();
    if (!job.one_island()) return std::make_shared<networked_host_rank>(members, world);
    if (job.island_is_one_process()) return backend::join(std::move(members), world);
    return std::make_shared<process_host_rank>(std::move(members), world);
  }

  static void link_up(island& members, rendezvous& world) {
    if (members.peer_table().one_island() && members.peer_table().island_is_one_process()) return;
    members.report_to(std::make_unique<monitor>(members, world));
    static_cast<monitor*>(members.monitor_link())->await_links(world);
  }

  static void shrink(island& members, const membership& survivors, const options& settings,
                     const join_function& join) {
    auto* const link = static_cast<monitor*>(members.monitor_link());
    if (link == nullptr) return backend::shrink(members, survivors, settings, join);

    shrink_decision word = link->cast_vote(shrink_vote::stage::asking, 0, survivors);
    // But for bad luck, every attempt that fails has cost a rank.
    for (int attempts_left = members.peer_table().size() + 2;
         word.says == shrink_decision::order::attend;) {
      shrink_vote::stage reached = shrink_vote::stage::built;
      try {
        // A rank that is alone may have lost its network.
        word.size == 1 ? local_rendezvous::attend_alone(join)
                       : word.place.attend(members.peer_table().key(), members.hosts(), word.rank,
                                           word.size, settings, join);
      } catch (const error& cause) {
        const bool may_pass = cause.code() == errc::peer_lost || cause.code() == errc::timeout ||
                              cause.code() == errc::unreachable;
        if (!may_pass || --attempts_left == 0) throw;
        members.error_state().log().write(concat("shrink tries again: ", cause.what()));
        reached = shrink_vote::stage::asking;
      }
      word = link->cast_vote(reached, word.invitation, survivors);
    }
    if (word.says != shrink_decision::order::keep) throw_left_out(members.peer_table().rank());
  }

  static stats carry(std::span<const issued_call> messages) {
    if (messages.front().rank->island().peer_table().one_island()) return backend::carry(messages);
    check_own_messages(messages);
    return networked_host_rank::carry(messages);
  }

  template <class Reduction>
  static const void* fold() {
    static constexpr host_fold_function entry_point = host_fold<Reduction>;
    return static_cast<const void*>(&entry_point);
  }
};

}  // namespace plenum::detail
