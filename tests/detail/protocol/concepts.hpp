#pragma once

#include "support/mock_team.hpp"

#include <plenum/detail/protocol/table_job.hpp>
#include <plenum/detail/protocol/team.hpp>
#include <plenum/detail/protocol/two_shot.hpp>
#include <plenum/detail/protocol/uniform_partition.hpp>
#include <plenum/op/functors.hpp>
#include <plenum/op/reduction.hpp>

#include <cstdint>

namespace team_tests {

using namespace plenum::detail;

using reduction = plain_reduction<int, sum_op>;

// The concepts accept what fits, and reject types that miss by one member.

struct team_without_fence : mock::team {
  static void fence() = delete;
};
struct team_whose_wait_cannot_fail : mock::team {
  template <class Poll>
  void wait(Poll& /*poll*/) const {}
};
struct team_with_narrow_loads : mock::team {
  template <bool Ordered>
  static std::uint32_t load(const packet* /*slot*/) {
    return 0;
  }
};
struct team_without_batch : mock::team {
  static constexpr int batch = 0;
};
struct team_without_atomics : mock::team {
  static void fetch_add() = delete;
};
struct team_without_move : mock::team {
  void move() const = delete;
};

static_assert(fifo_team<mock::team> && team<team_without_atomics> &&
              !one_sided_team<team_without_atomics>);
static_assert(loop_team<team_without_fence> && !team<team_without_fence>);
static_assert(!team<team_whose_wait_cannot_fail> && !team<team_with_narrow_loads>);
static_assert(!team<team_without_batch> && !team<team_without_move>);

struct job_without_staging : private uniform_job {
  using uniform_job::bind_own;
  using uniform_job::bind_peer;
  using uniform_job::find_alignment;
  using uniform_job::given;
  using uniform_job::offered_to;
  using uniform_job::own;
  using uniform_job::taken;
  using uniform_job::work;
};
struct job_without_extents : uniform_job {
  segment taken(int rank) const = delete;
};
struct job_whose_work_cannot_fail : uniform_job {
  static void work(const auto&... /*arguments*/) {}
};

template <class T>
constexpr bool is_job = job<T, mock::team, reduction>;

static_assert(is_job<uniform_job> && is_job<table_job<const work_item*>>);
static_assert(!is_job<job_without_staging> && !is_job<job_without_extents>);
static_assert(!is_job<job_whose_work_cannot_fail>);
static_assert(!job<uniform_job, team_without_move, reduction>);

}  // namespace team_tests
