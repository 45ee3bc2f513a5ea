// The collectives of ranks whose hosts wait for nobody: planned as for a GPU, and run by mock
// teams.

#include "detail/protocol/concepts.hpp"
#include "support/catch.hpp"
#include "support/mock_team.hpp"

#include <plenum/core.hpp>
#include <plenum/detail/device/launch_plan.hpp>
#include <plenum/detail/protocol/table_one_shot.hpp>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <random>
#include <variant>
#include <vector>

namespace stripe_tests {

using namespace plenum::detail;
using plenum::algorithm;

namespace {

using word = std::uint16_t;
using words = std::vector<word>;
using reduction = plain_reduction<word, sum_op>;

constexpr int rank_count = 3;
constexpr unsigned stripe_count = 2;
constexpr std::size_t longest = 1500;

constexpr const collective* collectives[] = {
    &all_reduce_collective, &inclusive_scan_collective, &reduce_collective,
    &broadcast_collective,  &all_gather_collective,     &reduce_scatter_collective,
    &gather_collective,     &scatter_collective,        &all_to_all_collective};

enum class method { packets, in_place, offered, staged };

struct launch {
  method how;
  std::size_t count;
  const collective* what = &all_reduce_collective;
  int root = 0;
  int stager = nobody;  ///< A rank that makes no offer, although the others do.
  bool is_irregular = false;
  unsigned blocks = stripe_count;

  /// The elements that one rank sends another.
  std::size_t length(int from, int to) const {
    if (!is_irregular) return count;
    const pattern& kind = what->pattern;
    return count *
           static_cast<std::size_t>((kind.splits_output ? from : 0) +
                                    (kind.splits_input ? 2 * to : 0)) /
           6;
  }
};

/// A rank's input and output. The blocks of a `_v` call lie as far apart as those of any other.
struct rank_data {
  words input = words(rank_count * longest);
  words output = words(rank_count * longest);

  /// What a rank's own kernel might do between calls.
  void disturb(int rank) {
    for (std::size_t i = 0; i < input.size(); ++i) {
      input[i] = static_cast<word>(3 * input[i] + output[i] + rank + 1);
    }
  }

  friend bool operator==(const rank_data&, const rank_data&) = default;
};

/// The reference, which knows nothing of slices.
void apply(const launch& next, std::vector<rank_data>& all) {
  const pattern& kind = next.what->pattern;
  for (int to = 0; to < rank_count; ++to) {
    for (int from = 0; from < rank_count; ++from) {
      if ((kind.to_root && to != next.root) || (kind.from_root && from != next.root) ||
          (kind.is_scan && from > to)) {
        continue;
      }
      const word* const in =
          &all[static_cast<std::size_t>(from)]
               .input[kind.splits_input ? static_cast<std::size_t>(to) * next.count : 0];
      word* const out =
          &all[static_cast<std::size_t>(to)]
               .output[kind.splits_output ? static_cast<std::size_t>(from) * next.count : 0];
      for (std::size_t i = 0; i < next.length(from, to); ++i) {
        out[i] = kind.folds && from != 0 ? static_cast<word>(out[i] + in[i]) : in[i];
      }
    }
  }
}

/// Ranks whose calls are like kernels: all threads of one end before the rank's next begins.
class mock_gpus {
 public:
  explicit mock_gpus(std::uint32_t first_step) {
    chosen_.waits_for = host_wait::none;
    chosen_.shape = {stripe_count, 16};
    chosen_.staging = {stripe_count, 256};
    chosen_.tuned = {fabric::shared_gpu, rank_count, 0, 32, 32};
    std::mt19937 source(first_step);
    for (rank_memory& mine : ranks_) {
      std::ranges::generate(mine.data.input, [&] { return static_cast<word>(source()); });
      std::ranges::fill(mine.data.output, 0xa5a5);
      std::ranges::fill(mine.steps, first_step);
      mine.ll_buffer.assign(chosen_.shape.bytes(rank_count) / sizeof(packet),
                            make_packet(first_step, 0));
      ll_buffers_.push_back(mine.ll_buffer.data());
      staging_buffers_.push_back(mine.staging_buffer);
    }
  }

  rank_data& data(int rank) { return ranks_[static_cast<std::size_t>(rank)].data; }
  std::vector<packet>& ll_buffer(int rank) {
    return ranks_[static_cast<std::size_t>(rank)].ll_buffer;
  }
  const mock::reports& reported() const { return reported_; }

  /// Returns whether all threads of the rank succeeded.
  bool run(int rank, const launch& next) {
    const pattern& kind = next.what->pattern;
    if (!kind.folds) return run(rank, next, byte_copy{});
    return kind.is_scan ? run(rank, next, inclusive_prefix<reduction>{})
                        : run(rank, next, reduction{});
  }

 private:
  struct rank_memory {
    rank_data data;
    alignas(16) std::byte staging_buffer[std::size_t{256} * 4 * stripe_count * rank_count] = {};
    std::vector<packet> ll_buffer;
    std::uint32_t steps[stripe_count] = {};
    std::uint32_t deferred[stripe_count] = {};
  };

  rank_buffers buffers_of(int rank) {
    return {reinterpret_cast<std::byte*>(data(rank).input.data()),
            reinterpret_cast<std::byte*>(data(rank).output.data())};
  }

  launch_plan plan(int rank, const launch& next, const signature& call, std::size_t part_bytes,
                   rank_buffers* all, work_item* work) {
    const std::size_t parts = sizeof(word) / part_bytes;
    const call_extents regular(call, rank_count, next.count * parts);
    peer_extents own[rank_count];
    std::size_t own_longest = 0;
    for (int peer = 0; peer < rank_count; ++peer) {
      all[peer] = buffers_of(next.how == method::in_place ? peer : rank);
      own[peer] = {{regular.sent(rank, peer).offset,
                    regular.connects(rank, peer) ? next.length(rank, peer) * parts : 0},
                   {regular.received(rank, peer).offset,
                    regular.connects(peer, rank) ? next.length(peer, rank) * parts : 0}};
      own_longest = std::max({own_longest, own[peer].given.length, own[peer].taken.length});
    }
    layout chosen = chosen_;
    route way = next.how == method::offered && rank != next.stager ? route::offered : route::staged;
    if (next.how == method::in_place) {
      chosen.waits_for = host_wait::island;
      way = route::in_place;
    }
    return plan_launch(
        {call, next.is_irregular ? call_extents(call, rank_count, own_longest, own, 0) : regular,
         chosen, rank, part_bytes, 16, buffers_of(rank), way, all, staging_buffers_.data()},
        work);
  }

  template <class Reduction>
  bool run(int rank, const launch& next, const Reduction& op) {
    const signature call{
        .count = next.is_irregular ? 0 : next.count,
        .element_bytes = sizeof(word),
        .root = next.what->pattern.has_root() ? next.root : 0,
        .collective = next.what->id(),
        .algorithm = next.how == method::packets ? algorithm::packets : algorithm::direct,
        .irregular = next.is_irregular};
    constexpr std::size_t part_bytes = sizeof(typename Reduction::element);
    rank_buffers all[rank_count];
    work_item work[rank_count];
    const launch_plan planned = plan(rank, next, call, part_bytes, all, work);

    const bool is_uniform = next.what->work == island_work::uniform;
    rank_buffers shared[stripe_count][rank_count];
    for (auto& pointers : shared) {
      for (int i = 0; i < rank_count; ++i) pointers[i] = is_uniform ? all[i] : work[i].ends;
    }
    const auto protocol = [&](stripe<mock::team>& my_stripe) {
      rank_buffers* const pointers = shared[my_stripe.team().stripe()];
      if (const auto* const params = std::get_if<table_params>(&planned.job)) {
        table_job<const work_item*> job{*params, {work}, pointers};
        return (!job.has_own_counts || compare_counts(my_stripe, job, part_bytes)) &&
               run_two_shot(my_stripe, job, op, false);
      }
      if constexpr (std::same_as<Reduction, reduction>) {
        if (const auto* const uniform = std::get_if<uniform_job>(&planned.job)) {
          uniform_job job = *uniform;
          job.pointers = pointers;
          return run_two_shot(my_stripe, job, op, false);
        }
        if (const auto& job = std::get<one_shot_job>(planned.job); is_uniform) {
          return one_shot_all_reduce(my_stripe, flag_entry_barrier<mock::team>{my_stripe}, job, op,
                                     first_pack(my_stripe.team(), job, op));
        }
      }
      return run_one_shot(my_stripe, std::get<one_shot_job>(planned.job),
                          table_extents<const work_item*>{work}, op);
    };

    rank_memory& mine = ranks_[static_cast<std::size_t>(rank)];
    const island_view island{rank, rank_count, call.digest(), chosen_.shape, ll_buffers_.data()};
    // The ranks may differ in how many blocks they have for the stripes.
    const unsigned blocks = std::min(planned.stripes, rank == 1 ? next.blocks : stripe_count);
    return mock::launch(planned.stripes, blocks, reported_, [&](mock::team& team) {
      stripe my_stripe(team, island, mine.steps[team.stripe()], mine.deferred[team.stripe()]);
      team.sync();
      const bool ok = my_stripe.settle() && protocol(my_stripe);
      if (team.thread() == 0) {
        mine.steps[team.stripe()] = my_stripe.step();
        mine.deferred[team.stripe()] = my_stripe.deferred();
      }
      return ok;
    });
  }

  layout chosen_;
  std::deque<rank_memory> ranks_{rank_count};
  std::vector<packet*> ll_buffers_;
  std::vector<std::byte*> staging_buffers_;
  mock::reports reported_;
};

void on_each_rank(const std::function<void(int)>& work) {
  run_on_threads(rank_count, work, [](int) {});
}

std::vector<rank_data> data_of(mock_gpus& gpus) {
  return {gpus.data(0), gpus.data(1), gpus.data(2)};
}

void check_calls(mock_gpus& gpus, const std::vector<launch>& calls) {
  std::vector<rank_data> expected = data_of(gpus);
  for (const launch& next : calls) {
    apply(next, expected);
    for (int rank = 0; rank_data& data : expected) data.disturb(rank++);
  }

  std::atomic<int> failures = 0;
  on_each_rank([&](int rank) {
    for (const launch& next : calls) {
      if (!gpus.run(rank, next)) ++failures;
      gpus.data(rank).disturb(rank);
    }
  });
  CHECK(failures == 0);
  CHECK((data_of(gpus) == expected));
}

}  // namespace

TEST_CASE("random calls by every method are right, also as the step's number wraps") {
  const std::uint32_t first = GENERATE(0U, plenum::detail::wipe_period - 20, 0U - 21);
  mock_gpus gpus(first);
  std::mt19937 source(first + 7);
  std::vector<launch> calls(rig::effort(400U));
  for (launch& next : calls) {
    next = {static_cast<method>(source() % 4), 1 + source() % (longest >> source() % 8),
            collectives[source() % std::size(collectives)], static_cast<int>(source() % rank_count),
            static_cast<int>(source() % (std::size_t{2} * rank_count))};
    next.is_irregular =
        next.what->pattern.has_blocks() && next.how != method::in_place && source() % 3 == 0;
    next.blocks = 1 + source() % stripe_count;
  }
  check_calls(gpus, calls);
}

TEST_CASE("a packet is not taken for new when its step's number comes round again") {
  constexpr std::uint32_t first = 0U - 6;
  mock_gpus gpus(first);
  for (int rank = 0; rank < rank_count; ++rank) {
    std::ranges::fill(gpus.ll_buffer(rank), make_packet(3, 0xbad));  // sent 2^32 steps earlier
  }
  std::vector<launch> calls(8, {method::packets, 1});
  calls.push_back({method::packets, 16});
  check_calls(gpus, calls);
}

TEST_CASE("a rank that only sends ends a small call before its peers begin it") {
  const launch next{
      GENERATE(method::packets, method::offered, method::staged), 8,
      GENERATE(&reduce_collective, &broadcast_collective, &gather_collective, &scatter_collective),
      1};
  mock_gpus gpus(0);
  std::vector<rank_data> expected = data_of(gpus);
  apply(next, expected);
  for (const int rank : next.what->pattern.to_root ? std::vector{0, 2, 1} : std::vector{1}) {
    CHECK(gpus.run(rank, next));
  }
  if (next.what->pattern.from_root) {
    run_on_threads(2, [&](int i) { gpus.run(2 * i, next); }, [](int) {});
  }
  CHECK((data_of(gpus) == expected));
}

TEST_CASE("ranks in different calls all fail, whatever their methods") {
  const auto usual = static_cast<method>(GENERATE(range(0, 4)));
  const auto odd = static_cast<method>(GENERATE(range(0, 4)));
  mock_gpus gpus(0);
  std::atomic<int> successes = 0;
  on_each_rank([&](int rank) {
    if (gpus.run(rank, rank == 1 ? launch{odd, 51} : launch{usual, 50})) ++successes;
  });
  CHECK(successes == 0);
  CHECK(gpus.reported().mismatches > 0);
}

TEST_CASE("ranks that each take themselves for the root fail in their next call") {
  const method how = GENERATE(method::packets, method::staged);
  mock_gpus gpus(0);
  std::atomic<int> successes = 0;
  on_each_rank([&](int rank) {
    gpus.run(rank, {how, 8, &broadcast_collective, rank});
    if (gpus.run(rank, {how, 8})) ++successes;
  });
  CHECK(successes == 0);
  CHECK(gpus.reported().mismatches > 0);
}

TEST_CASE("a block of another length than its receiver expects is reported") {
  mock_gpus gpus(0);
  std::atomic<int> successes = 0;
  on_each_rank([&](int rank) {
    const launch next{.how = method::staged,
                      .count = rank == 2 ? 66U : 60U,
                      .what = &all_gather_collective,
                      .is_irregular = true};
    if (gpus.run(rank, next)) ++successes;
  });
  CHECK(successes == 0);
  // Rank 2 sends 22 words and not 20, and is sent 10 and not 11.
  CHECK((gpus.reported().sent == 22 * sizeof(word) || gpus.reported().sent == 10 * sizeof(word)));
}

}  // namespace stripe_tests
