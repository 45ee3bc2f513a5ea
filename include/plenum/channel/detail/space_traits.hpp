#pragma once

#include <plenum/core/config.hpp>
#include <plenum/detail/comm/rank.hpp>
#include <plenum/detail/host/team.hpp>
#include <plenum/detail/shm/wait.hpp>
#include <plenum/detail/util/host_copy.hpp>
#include <plenum/detail/util/table.hpp>
#include <plenum/memory/host_memory.hpp>
#include <plenum/memory/region.hpp>
#include <plenum/memory/space.hpp>

#include <algorithm>
#include <cstddef>
#include <span>

namespace plenum::detail {

/// A scope is the group of threads that use a link together. This one is a single thread.
struct thread_scope {
  PLENUM_HOST_DEVICE static constexpr unsigned thread() { return 0; }
  PLENUM_HOST_DEVICE static constexpr unsigned threads() { return 1; }
  PLENUM_HOST_DEVICE static void sync() {}

  /// A barrier that returns whether all voted true.
  PLENUM_HOST_DEVICE static bool all(bool vote) { return vote; }
};

/// How a memory space allocates windows, and which teams and scopes work on them.
template <class Space>
struct space_traits {
  static_assert(sizeof(Space) == 0,
                "plenum: on the device, include <plenum/channel/channel.cuh> for channels and "
                "<plenum/plan/plan.cuh> for plans, in a file that nvcc compiles");
};

template <>
struct space_traits<host_space> {
  using team = thread_team;
  using warp_scope = thread_scope;
  using block_scope = thread_scope;

  /// What a team is made from.
  using context = const backoff_wait*;

  static context context_of(rank_state& rank) { return &rank.island().backoff_wait(); }
  static team team_of(context waits) { return team(*waits); }

  template <class Poll>
  static bool wait(context waits, Poll& poll) {
    return waits->wait(poll,
                       [waits](int name) { return waits->timeout_error(name, "on a channel"); });
  }

  /// Allocates `bytes` zeroed bytes on every rank of the island, and maps them all.
  static table<region> share(rank_state& rank, std::size_t bytes, bool /*are_words*/,
                             bool /*has_proxy*/) {
    return rank.island().share(rank.barrier(), allocate_host(bytes, rank.island().users()));
  }

  /// A copy of `image` that only this rank's teams access.
  static region upload(rank_state& /*rank*/, std::span<const std::byte> image) {
    region copy = allocate_host(image.size(), sharing_scope::process);
    std::ranges::copy(image, copy.memory.get());
    return copy;
  }

  static region allocate_fifo(std::size_t bytes) {
    return allocate_host(bytes, sharing_scope::process);
  }

  template <class Scope>
  static void copy(std::byte* to, const std::byte* from, std::size_t bytes) {
    host_copy(to, from, bytes);
  }
};

}  // namespace plenum::detail
