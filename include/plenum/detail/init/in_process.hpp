#pragma once

#include <plenum/detail/bootstrap/rendezvous.hpp>
#include <plenum/detail/comm/rank.hpp>
#include <plenum/detail/control/local_shrink.hpp>
#include <plenum/detail/fault/membership.hpp>
#include <plenum/detail/host/engine.hpp>
#include <plenum/detail/host/send_recv.hpp>
#include <plenum/detail/shm/island.hpp>
#include <plenum/detail/topology/peer_table.hpp>
#include <plenum/memory/host_memory.hpp>
#include <plenum/memory/space.hpp>
#include <plenum/op/hooks.hpp>
#include <plenum/op/operation.hpp>

#include <cstddef>
#include <memory>
#include <span>
#include <utility>

namespace plenum::detail {

template <>
struct backend<host_space> {
  static std::shared_ptr<island> settle(rendezvous& world, peer_table job,
                                        const options& settings) {
    return std::make_shared<island>(world, std::move(job), settings, allocate_host, false);
  }

  static std::shared_ptr<rank_state> join(std::shared_ptr<island> members, rendezvous& world) {
    return std::make_shared<host_rank>(std::move(members), world);
  }

  /// Threads see each other on the board.
  static void link_up(island& /*members*/, rendezvous& /*world*/) {}

  static void shrink(island& members, const membership& survivors, const options& /*settings*/,
                     const join_function& join) {
    local_shrink::run(members.error_state(), survivors, join);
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
  static const void* table_program() {
    static constexpr host_program entry_points = host_program::of_table<Reduction>();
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

  static stats carry(std::span<const issued_call> messages) { return carry_on_host(messages); }

  /// The meeting is all of a barrier.
  template <class Reduction>
  static const void* barrier_program() {
    return nullptr;
  }
};

}  // namespace plenum::detail
