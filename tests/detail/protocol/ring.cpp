// The ring protocol, planned as for GPUs and run by mock teams.

#include "support/catch.hpp"
#include "support/mock_team.hpp"

#include <plenum/core.hpp>
#include <plenum/detail/device/launch_plan.hpp>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <random>
#include <variant>
#include <vector>

namespace ring_tests {
namespace {

using namespace plenum::detail;

using word = std::uint16_t;
using words = std::vector<word>;

constexpr int rank_count = 4;
constexpr unsigned stripe_count = 2;
constexpr std::size_t longest = 700;

/// A mean of words, which is wrong unless its partial sums travel as wide accumulators.
struct wide_mean {
  using element = word;
  using accumulator = std::uint32_t;
  sum_op op;

  static accumulator lift(word value) { return value; }
  static word finish(accumulator total, int terms) {
    return static_cast<word>(total / static_cast<unsigned>(terms));
  }
};

struct ring_call {
  const collective* what;
  std::size_t count;
  int root = 0;
  std::size_t piece = 16;
  bool in_place = false;
};

class mock_ring {
 public:
  explicit mock_ring(std::uint32_t first_step) {
    chosen_.shape = {stripe_count, 16};
    chosen_.ring = {{2, true}, {0, true}, {3, true}, {1, true}};
    for (rank_memory& mine : ranks_) {
      std::ranges::fill(mine.steps, first_step);
      mine.ll_buffer.assign(chosen_.shape.bytes(rank_count) / sizeof(packet),
                            make_packet(first_step, 0));
      ll_buffers_.push_back(mine.ll_buffer.data());
    }
  }

  bool run(int rank, const ring_call& next, const word* input, word* output) {
    const rank_buffers own{reinterpret_cast<const std::byte*>(input),
                           reinterpret_cast<std::byte*>(output)};
    return next.what->pattern.folds ? run(rank, next, own, wide_mean{})
                                    : run(rank, next, own, byte_copy{});
  }

  mock::reports reported;

 private:
  struct rank_memory {
    std::vector<std::byte> inbox = std::vector<std::byte>(2 * ring_job::slot_bytes * stripe_count);
    std::vector<packet> ll_buffer;
    std::uint32_t steps[stripe_count] = {};
  };

  template <class Reduction>
  bool run(int rank, const ring_call& next, rank_buffers own, const Reduction& op) {
    constexpr std::size_t next_ranks[] = {3, 2, 0, 1};
    constexpr std::size_t part_bytes = sizeof(typename Reduction::element);
    rank_memory& mine = ranks_[static_cast<std::size_t>(rank)];
    const signature call{.count = next.count,
                         .element_bytes = sizeof(word),
                         .root = next.what->pattern.has_root() ? next.root : 0,
                         .collective = next.what->id()};
    const call_extents extents(call, rank_count, next.count * sizeof(word) / part_bytes);
    launch_inputs in{call, extents, chosen_, rank, part_bytes, 16, own};
    in.accumulator_bytes = sizeof(typename Reduction::accumulator);
    in.inboxes = {mine.inbox.data(), ranks_[next_ranks[rank]].inbox.data()};
    auto job = std::get<ring_job>(plan_ring(in).job);
    // Smaller pieces give many rounds without much data.
    job.piece = std::min(job.piece, next.piece);
    job.rounds = ceil_div(ceil_div(job.slice, stripe_count), job.piece);

    const island_view island{rank, rank_count, call.digest(), chosen_.shape, ll_buffers_.data()};
    return mock::launch(stripe_count, stripe_count, reported, [&](mock::team& team) {
      stripe my_stripe(team, island, mine.steps[team.stripe()]);
      team.sync();
      const bool ok = run_ring(my_stripe, job, op);
      if (team.thread() == 0) mine.steps[team.stripe()] = my_stripe.step();
      return ok;
    });
  }

  layout chosen_;
  std::deque<rank_memory> ranks_{rank_count};
  std::vector<packet*> ll_buffers_;
};

/// The buffers of all ranks for one call, and what the outputs must become.
struct call_data {
  call_data(const ring_call& next, std::mt19937& source) {
    const pattern& kind = next.what->pattern;
    for (words& input : inputs) {
      std::ranges::generate(input, [&] { return static_cast<word>(source()); });
    }
    if (next.in_place) outputs = inputs;
    expected = outputs;
    for (std::size_t to = 0; to < rank_count; ++to) {
      if (kind.to_root && std::cmp_not_equal(to, next.root)) continue;
      for (std::size_t i = 0; i < next.count; ++i) {
        std::size_t sum = 0;
        for (std::size_t from = 0; from < rank_count; ++from) {
          sum += inputs[from][i + (kind.splits_input ? to * next.count : 0)];
          if (kind.splits_output) expected[to][from * next.count + i] = inputs[from][i];
        }
        if (kind.folds) expected[to][i] = static_cast<word>(sum / rank_count);
        if (kind.from_root) expected[to][i] = inputs[static_cast<std::size_t>(next.root)][i];
      }
    }
  }

  std::vector<words> inputs{rank_count, words(rank_count * longest)};
  std::vector<words> outputs{rank_count, words(rank_count * longest, 0xa5a5)};
  std::vector<words> expected;
};

TEST_CASE("random calls round a ring are right, also as the step's number wraps") {
  constexpr const collective* collectives[] = {&all_reduce_collective, &reduce_collective,
                                               &broadcast_collective, &all_gather_collective,
                                               &reduce_scatter_collective};
  const std::uint32_t first = GENERATE(0U, 0U - 40);
  std::mt19937 source(first + 3);
  std::vector<ring_call> calls(rig::effort(80U));
  std::vector<call_data> data;
  for (ring_call& next : calls) {
    next = {collectives[source() % std::size(collectives)],
            1 + source() % (longest >> source() % 6), static_cast<int>(source() % rank_count),
            std::size_t{48} << source() % 4};
    next.in_place = !next.what->pattern.has_blocks() && source() % 2 == 0;
    data.emplace_back(next, source);
  }

  mock_ring ring(first);
  std::atomic<int> failures = 0;
  const auto run_calls = [&](int rank) {
    const auto index = static_cast<std::size_t>(rank);
    for (std::size_t i = 0; i < calls.size(); ++i) {
      word* const output = data[i].outputs[index].data();
      const word* const input = calls[i].in_place ? output : data[i].inputs[index].data();
      if (!ring.run(rank, calls[i], input, output)) ++failures;
    }
  };
  run_on_threads(rank_count, run_calls, [](int) {});
  CHECK(failures == 0);
  for (const call_data& next : data) REQUIRE((next.outputs == next.expected));
}

TEST_CASE("all ranks of a ring fail if one is in another call") {
  mock_ring ring(0);
  std::atomic<int> successes = 0;
  const auto run_call = [&](int rank) {
    words data(longest);
    const ring_call next{&broadcast_collective, longest, rank == 1 ? 1 : 2};
    if (ring.run(rank, next, data.data(), data.data())) ++successes;
  };
  run_on_threads(rank_count, run_call, [](int) {});
  CHECK(successes == 0);
  CHECK(ring.reported.mismatches > 0);
}

}  // namespace
}  // namespace ring_tests
