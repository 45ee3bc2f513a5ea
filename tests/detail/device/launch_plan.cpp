#include "support/catch.hpp"

#include <plenum/collective/all_gather.hpp>
#include <plenum/collective/all_reduce.hpp>
#include <plenum/detail/device/launch_plan.hpp>

#include <cstddef>
#include <numeric>
#include <random>
#include <variant>
#include <vector>

namespace launch_plan_tests {
namespace {

using namespace plenum::detail;

/// The plans of all ranks of a machine with a GPU for each, for a call on `count` floats. With
/// `scratch_bytes` the ranks are independent, and only rank 1 offers its buffers.
std::vector<launch_plan> plans_for(collective_id collective, int ranks, std::size_t count,
                                   int max_blocks = 0, std::size_t scratch_bytes = 0) {
  topology machine{.gpus = std::vector<int>(static_cast<std::size_t>(ranks)),
                   .resident_stripes = 132};
  std::iota(machine.gpus.begin(), machine.gpus.end(), 0);
  const plenum::launch launch =
      scratch_bytes == 0 ? plenum::launch::automatic : plenum::launch::independent;
  const layout chosen = layout::of(machine, {.scratch_bytes = scratch_bytes, .launch = launch});
  const signature call{
      .count = count, .element_bytes = 4, .max_blocks = max_blocks, .collective = collective};
  const call_extents extents(call, ranks, count);

  // Planning only computes addresses, so the ranks can share one buffer that is never touched.
  static std::vector<std::byte> memory(64 * mebibyte);
  const std::vector<rank_buffers> all(machine.gpus.size(), {memory.data(), memory.data()});
  const std::vector<std::byte*> staging_buffers(machine.gpus.size(), memory.data());
  const auto route_of = [&](int rank) {
    if (scratch_bytes == 0) return route::in_place;
    return rank == 1 ? route::offered : route::staged;
  };
  std::vector<work_item> work(machine.gpus.size());
  std::vector<launch_plan> plans(machine.gpus.size());
  for (int rank = 0; launch_plan& next : plans) {
    next = plan_launch({call, extents, chosen, rank, 4, 2048, all[0], route_of(rank), all.data(),
                        staging_buffers.data()},
                       work.data());
    ++rank;
  }
  return plans;
}

std::size_t rounds_of(const launch_plan& plan) {
  if (const auto* const job = std::get_if<one_shot_job>(&plan.job)) return job->steps();
  if (const auto* const job = std::get_if<uniform_job>(&plan.job)) return job->rounds;
  return std::get<table_params>(plan.job).rounds;
}

constexpr collective_id all_reduce = all_reduce_collective.id();
constexpr collective_id all_gather = all_gather_collective.id();

TEST_CASE("a small call is planned as one shot, and a large one as two") {
  const launch_plan small = plans_for(all_reduce, 4, 256)[1];
  CHECK(std::holds_alternative<one_shot_job>(small.job));
  CHECK(small.cost.steps == 1);
  CHECK(small.cost.bytes == 3 * kibibyte);

  // A rank reads its quarter from three peers, and writes it to them.
  const launch_plan large = plans_for(all_reduce, 4, mebibyte)[1];
  CHECK(std::holds_alternative<uniform_job>(large.job));
  CHECK(large.cost.steps == 2);
  CHECK(large.cost.bytes == 6 * mebibyte);
  CHECK(large.stripes == 24);

  CHECK(std::holds_alternative<table_params>(plans_for(all_gather, 4, mebibyte)[1].job));
}

TEST_CASE("a staged call takes a step for each round, and one more if it pushes results") {
  // A round moves a quarter of the scratch area: the rest is for the other phase and parity.
  CHECK(plans_for(all_reduce, 4, mebibyte, 0, mebibyte)[0].cost.steps == 17);
  CHECK(plans_for(all_gather, 4, mebibyte / 4, 0, mebibyte)[0].cost.steps == 16);
}

TEST_CASE("all ranks plan the same stripes and rounds, within the limits of a waiting kernel") {
  std::mt19937 random(16);
  for (int trial = 0; trial < 500; ++trial) {
    const int ranks = 2 + static_cast<int>(random() % 7);
    const std::size_t count = random() % (std::size_t{2} << random() % 20);
    const int max_blocks = static_cast<int>(random() % 5);
    const std::size_t scratch_bytes = random() % 2 * mebibyte;
    CAPTURE(ranks, count, max_blocks, scratch_bytes);
    const auto plans = plans_for(trial % 2 == 0 ? all_reduce : all_gather, ranks, count, max_blocks,
                                 scratch_bytes);
    for (const launch_plan& next : plans) {
      REQUIRE(next.job.index() == plans[0].job.index());
      REQUIRE(next.stripes == plans[0].stripes);
      REQUIRE(rounds_of(next) == rounds_of(plans[0]));
      REQUIRE(next.stripes >= 1);
      REQUIRE(next.stripes <= (max_blocks == 0 ? 24 : static_cast<unsigned>(max_blocks)));
      REQUIRE(next.threads % warp_threads == 0);
      REQUIRE(next.threads <= most_stripe_threads);
    }
  }
}

}  // namespace
}  // namespace launch_plan_tests
