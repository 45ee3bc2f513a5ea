#pragma once

#include <plenum/algorithm/fold.hpp>
#include <plenum/bootstrap/local_rendezvous.hpp>
#include <plenum/bootstrap/rendezvous.hpp>
#include <plenum/communicator/host_backend.hpp>
#include <plenum/communicator/island.hpp>
#include <plenum/communicator/liaison.hpp>
#include <plenum/communicator/networked_host_rank.hpp>
#include <plenum/communicator/party.hpp>
#include <plenum/communicator/process_host_rank.hpp>
#include <plenum/communicator/rank_state.hpp>
#include <plenum/communicator/shrink.hpp>
#include <plenum/core/config.hpp>
#include <plenum/core/light_span.hpp>
#include <plenum/memory/space.hpp>

#include <memory>
#include <utility>

namespace plenum::detail {

template <>
struct distant_backend<host_space> : backend<host_space> {
  static std::shared_ptr<rank_state> join(std::shared_ptr<island> members, rendezvous& world) {
    const roster& job = members->roster();
    if (!job.one_island()) return std::make_shared<networked_host_rank>(members, world);
    if (job.island_is_one_process()) return backend::join(std::move(members), world);
    return std::make_shared<process_host_rank>(std::move(members), world);
  }

  static void link_up(island& members, rendezvous& world) {
    if (members.roster().one_island() && members.roster().island_is_one_process()) return;
    members.answer_to(std::make_unique<liaison>(members, world));
    static_cast<liaison*>(members.higher_court())->await_links(world);
  }

  PLENUM_ON_DEMAND
  static void shrink(island& members, const guest_list& guests, const options& settings,
                     const join_function& join) {
    auto* const link = static_cast<liaison*>(members.higher_court());
    if (link == nullptr) return backend::shrink(members, guests, settings, join);

    summons word = link->plead(plea::stage::asking, 0, guests);
    // But for bad luck, every attempt that fails has cost a rank.
    for (int attempts_left = members.roster().size() + 2; word.says == summons::order::attend;) {
      plea::stage reached = plea::stage::built;
      try {
        // A rank that is alone may have lost its network.
        word.size == 1 ? local_rendezvous::attend_alone(join)
                       : word.place.attend(members.roster().key(), members.hosts(), word.rank,
                                           word.size, settings, join);
      } catch (const error& cause) {
        const bool may_pass = cause.code() == errc::peer_lost || cause.code() == errc::timeout ||
                              cause.code() == errc::unreachable;
        if (!may_pass || --attempts_left == 0) throw;
        members.health().log().write(concat("shrink tries again: ", cause.what()));
        reached = plea::stage::asking;
      }
      word = link->plead(reached, word.invitation, guests);
    }
    if (word.says != summons::order::keep) throw_left_out(members.roster().rank());
  }

  PLENUM_ON_DEMAND
  static stats carry(light_span<const issued_call> messages) {
    if (messages.front().rank->island().roster().one_island()) return backend::carry(messages);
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
