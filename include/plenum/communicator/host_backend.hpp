#pragma once

#include <plenum/bootstrap/rendezvous.hpp>
#include <plenum/communicator/host_post.hpp>
#include <plenum/communicator/host_rank.hpp>
#include <plenum/communicator/island.hpp>
#include <plenum/communicator/party.hpp>
#include <plenum/communicator/rank_state.hpp>
#include <plenum/communicator/roster.hpp>
#include <plenum/communicator/shrink.hpp>
#include <plenum/core/config.hpp>
#include <plenum/core/light_span.hpp>
#include <plenum/memory/host_memory.hpp>
#include <plenum/memory/space.hpp>
#include <plenum/op/hooks.hpp>
#include <plenum/op/operation.hpp>

#include <cstddef>
#include <memory>
#include <utility>

namespace plenum::detail {

template <>
struct backend<host_space> {
  static std::shared_ptr<island> settle(rendezvous& world, roster job, const options& settings) {
    return std::make_shared<island>(world, std::move(job), settings, allocate_host, false);
  }

  static std::shared_ptr<rank_state> join(std::shared_ptr<island> members, rendezvous& world) {
    return std::make_shared<host_rank>(std::move(members), world);
  }

  /// Threads see each other on the board.
  static void link_up(island& /*members*/, rendezvous& /*world*/) {}

  PLENUM_ON_DEMAND
  static void shrink(island& members, const guest_list& guests, const options& /*settings*/,
                     const join_function& join) {
    local_shrink<>::run(members.health(), guests, join);
  }

  template <class Op, class T>
  static consteval bool can_run() {
    return operation<Op, T>;
  }

  template <class Hook, class T>
  static consteval bool may_take_index() {
    return takes_index<Hook, T>;
  }

  template <class Reduction>
  static const void* program() {
    static constexpr host_program entry_points = host_program::of<Reduction>();
    return &entry_points;
  }

  template <class Reduction>
  static const void* listed_program() {
    static constexpr host_program entry_points = host_program::of_listed<Reduction>();
    return &entry_points;
  }

  template <class Map>
  static std::size_t map(const call& /*request*/, const Map& each, const map_job& job,
                         stream_handle /*stream*/) {
    host_map(each, job);
    return 0;
  }

  template <class Inward, class Outward>
  static const void* pass_program() {
    return nullptr;
  }

  template <class Hooked>
  static const void* fused_program() {
    return nullptr;
  }

  template <class Copy>
  static const void* message_program() {
    return nullptr;
  }

  PLENUM_ON_DEMAND
  static stats carry(light_span<const issued_call> messages) { return carry_on_host(messages); }

  /// The meeting is all of a barrier.
  template <class Reduction>
  static const void* barrier_program() {
    return nullptr;
  }
};

}  // namespace plenum::detail
