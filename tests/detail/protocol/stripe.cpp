// The protocols as a GPU runs them, with several stripes of several threads for each rank, but on
// host threads, where ThreadSanitizer can watch. Only the accesses marked as ordered order
// anything.

#include "support/catch.hpp"

#include <plenum/collective/scan.hpp>
#include <plenum/detail/host/reduce_copy.hpp>
#include <plenum/detail/protocol/one_shot.hpp>
#include <plenum/detail/protocol/stripe.hpp>
#include <plenum/detail/protocol/table_one_shot.hpp>
#include <plenum/detail/protocol/table_partition.hpp>
#include <plenum/detail/protocol/team.hpp>
#include <plenum/detail/protocol/two_shot.hpp>
#include <plenum/detail/protocol/uniform_partition.hpp>
#include <plenum/detail/util/threads.hpp>
#include <plenum/op/functors.hpp>
#include <plenum/op/reduction.hpp>

#include <algorithm>
#include <atomic>
#include <barrier>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <random>
#include <thread>
#include <vector>

namespace stripe_tests {

using namespace plenum::detail;

namespace {

using word = std::uint16_t;
using reduction = plain_reduction<word, sum_op>;

constexpr int rank_count = 3;
constexpr unsigned stripe_count = 2;
constexpr unsigned thread_count = 2;

struct block {
  std::barrier<> barrier{thread_count};
  bool votes[thread_count] = {};
};

struct mock_team {
  static constexpr int batch = 2;

  block& shared;
  unsigned stripe_index;
  unsigned my_thread;
  std::atomic<int>& mismatches;

  unsigned thread() const { return my_thread; }
  static unsigned threads() { return thread_count; }
  unsigned stripe() const { return stripe_index; }
  static unsigned stripes() { return stripe_count; }

  void sync() const { shared.barrier.arrive_and_wait(); }
  bool all(bool vote) const {
    shared.votes[my_thread] = vote;
    sync();
    const bool result = std::ranges::all_of(shared.votes, std::identity{});
    sync();
    return result;
  }

  static void notify() {}
  static void all_present() {}
  static void fence() { asm volatile("" ::: "memory"); }

  template <bool Ordered>
  static packet load(const packet* slot) {
    return __atomic_load_n(slot, Ordered ? __ATOMIC_ACQUIRE : __ATOMIC_RELAXED);
  }
  template <bool Ordered>
  static void store(packet* slot, packet value) {  // NOLINT(readability-non-const-parameter)
    __atomic_store_n(slot, value, Ordered ? __ATOMIC_RELEASE : __ATOMIC_RELAXED);
  }

  template <class Poll>
  bool wait(Poll& poll) const {
    while (poll() != nobody) {
      if (mismatches.load(std::memory_order_relaxed) != 0) return false;
      std::this_thread::yield();
    }
    return true;
  }
  template <class Poll>
  static void quiesce(Poll& poll, std::size_t /*bytes*/) {
    while (poll() != nobody) std::this_thread::yield();
  }
  void report_mismatch(int /*peer*/) const { mismatches.fetch_add(1, std::memory_order_relaxed); }

  template <class Op, class T>
  static T combine(const Op& op, const T& a, const T& b) {
    return op(a, b);
  }

  template <class Reduction, class Pointers>
  bool reduce_copy(const Reduction& op, const Pointers& pointers, std::size_t count,
                   bool with_stripes) const {
    const std::size_t parts = with_stripes ? stripe_count * thread_count : thread_count;
    const std::size_t part = with_stripes ? stripe_index * thread_count + my_thread : my_thread;
    host_reduce_copy(op, pointers, count * part / parts, count * (part + 1) / parts);
    return true;
  }

  /// Only declared, because these tests always reduce.
  template <class Copies>
  bool move(const Copies& copies, bool with_stripes) const;

  void copy(std::byte* to, const std::byte* from, std::size_t bytes) const {
    for (std::size_t i = my_thread; i < bytes; i += thread_count) to[i] = from[i];
  }
};

// The concepts accept what fits, and reject types that miss by one member.

struct team_without_fence : mock_team {
  static void fence() = delete;
};
struct team_whose_wait_cannot_fail : mock_team {
  template <class Poll>
  void wait(Poll& /*poll*/) const {}
};
struct team_with_narrow_loads : mock_team {
  template <bool Ordered>
  static std::uint32_t load(const packet* /*slot*/) {
    return 0;
  }
};
struct team_without_batch : mock_team {
  static constexpr int batch = 0;
};
struct team_without_move : mock_team {
  void move() const = delete;
};

static_assert(team<mock_team> && !one_sided_team<mock_team>);
static_assert(loop_team<team_without_fence> && !team<team_without_fence>);
static_assert(!team<team_whose_wait_cannot_fail> && !team<team_with_narrow_loads>);
static_assert(!team<team_without_batch> && !team<team_without_move>);

struct job_without_staging : private uniform_job {
  using uniform_job::given;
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
constexpr bool is_job = job<T, mock_team, reduction>;

static_assert(is_job<uniform_job> && is_job<table_job<const work_item*>>);
static_assert(!is_job<job_without_staging> && !is_job<job_without_extents>);
static_assert(!is_job<job_whose_work_cannot_fail>);
static_assert(!job<uniform_job, team_without_move, reduction>);

enum class method { packets, direct, staged };

struct launch {
  method how;
  std::size_t count;
  std::uint32_t call;
  /// A scan runs the table-driven protocols, and an all-reduce the uniform ones.
  bool scans = false;
};

/// Ranks whose calls are like kernels: all threads of one end before the rank's next begins.
class mock_gpus {
 public:
  static constexpr std::size_t longest = 700;

  explicit mock_gpus(std::uint32_t first_step) {
    std::mt19937 source(first_step);
    for (int rank = 0; rank < rank_count; ++rank) {
      rank_memory& mine = ranks_.emplace_back();
      std::ranges::generate(mine.data, [&] { return static_cast<word>(source()); });
      std::ranges::fill(mine.steps, first_step);
      std::ranges::fill(mine.ll_buffer, make_packet(first_step, 0));
      ll_buffers_.push_back(mine.ll_buffer.data());
    }
  }

  std::vector<word>& data(int rank) { return ranks_[static_cast<std::size_t>(rank)].data; }
  std::vector<packet>& ll_buffer(int rank) {
    return ranks_[static_cast<std::size_t>(rank)].ll_buffer;
  }
  int mismatches() const { return mismatches_; }

  /// Sums the start of the rank's data in place. Returns whether all its threads succeeded.
  bool run(int rank, const launch& next) {
    rank_memory& mine = ranks_[static_cast<std::size_t>(rank)];
    const island_view island{rank, rank_count, next.call, shape, ll_buffers_.data()};
    std::vector<rank_buffers> buffers;
    for (rank_memory& theirs : ranks_) {
      const bool is_staged = next.how == method::staged && &theirs != &mine;
      auto* const start = reinterpret_cast<std::byte*>(is_staged ? theirs.staging_buffer.data()
                                                                 : theirs.data.data());
      buffers.push_back({start, start});
    }
    std::byte* const own = buffers[static_cast<std::size_t>(rank)].output;
    const auto by_packets =
        one_shot_job::plan(own, own, next.count, sizeof(word), stripe_count, shape);
    uniform_job direct =
        uniform_job::plan(buffers.data(), rank_count, next.count, sizeof(word), 16);
    const call_extents extents({.collective = inclusive_scan_collective.id()}, rank_count,
                               next.count);
    work_item list[rank_count];
    rank_buffers pointers[rank_count];
    table_job<const work_item*> table_driven{
        partitioner(extents, partitioner::cut::balanced, sizeof(word), 16)
            .plan(rank, buffers.data(), next.how == method::staged, list),
        {list},
        pointers};
    for (int peer = 0; peer < rank_count; ++peer) {
      pointers[peer] = list[peer].ends;
      if (next.how == method::packets) {
        list[peer].uses = {extents.sent(rank, peer), extents.received(rank, peer)};
      }
    }
    if (next.how == method::staged) {
      (next.scans ? static_cast<staging&>(table_driven) : direct)
          .stage(reinterpret_cast<std::byte*>(mine.staging_buffer.data()),
                 mine.staging_buffer.size() * sizeof(word), rank_count, stripe_count, sizeof(word),
                 16);
    }
    const auto protocol = [&](stripe<mock_team>& my_stripe) {
      const inclusive_prefix<reduction> scan{};
      if (next.how != method::packets) {
        return next.scans ? run_two_shot(my_stripe, table_driven, scan, false)
                          : run_two_shot(my_stripe, direct, reduction{}, false);
      }
      return next.scans ? run_one_shot(my_stripe, by_packets, table_driven, scan)
                        : one_shot_all_reduce(my_stripe, flag_entry_barrier<mock_team>{my_stripe},
                                              by_packets, reduction{},
                                              first_pack<reduction>(my_stripe.team(), by_packets));
    };

    block blocks[stripe_count];
    std::atomic<bool> ok = true;
    const auto thread = [&](int index) {
      const unsigned number = static_cast<unsigned>(index) / thread_count;
      mock_team team{blocks[number], number, static_cast<unsigned>(index) % thread_count,
                     mismatches_};
      stripe my_stripe(team, island, mine.steps[number]);
      if (!protocol(my_stripe)) ok = false;
      if (team.thread() == 0) mine.steps[number] = my_stripe.step();
    };
    run_on_threads(stripe_count * thread_count, thread, [](int) {});
    return ok;
  }

 private:
  static constexpr ll_shape shape{stripe_count, 16};

  struct rank_memory {
    std::vector<word> data = std::vector<word>(longest);
    std::vector<word> staging_buffer = std::vector<word>(100);
    std::vector<packet> ll_buffer = std::vector<packet>(shape.bytes(rank_count) / sizeof(packet));
    std::uint32_t steps[stripe_count] = {};
  };

  std::deque<rank_memory> ranks_;
  std::vector<packet*> ll_buffers_;
  std::atomic<int> mismatches_ = 0;
};

void on_each_rank(const std::function<void(int)>& work) {
  run_on_threads(rank_count, work, [](int) {});
}

/// What a rank's own kernel might do between calls.
void disturb(std::vector<word>& data, int rank) {
  for (word& value : data) value = static_cast<word>(value + rank + 1);
}

void check_calls(mock_gpus& gpus, const std::vector<launch>& calls) {
  std::vector<std::vector<word>> expected{gpus.data(0), gpus.data(1), gpus.data(2)};
  for (const launch& next : calls) {
    for (std::size_t i = 0; i < next.count; ++i) {
      expected[1][i] = static_cast<word>(expected[0][i] + expected[1][i]);
      expected[2][i] = static_cast<word>(expected[1][i] + expected[2][i]);
      if (!next.scans) expected[0][i] = expected[1][i] = expected[2][i];
    }
    for (int rank = 0; auto& data : expected) disturb(data, rank++);
  }

  std::atomic<int> failures = 0;
  on_each_rank([&](int rank) {
    for (const launch& next : calls) {
      if (!gpus.run(rank, next)) ++failures;
      disturb(gpus.data(rank), rank);
    }
  });
  CHECK(failures == 0);
  CHECK(std::vector{gpus.data(0), gpus.data(1), gpus.data(2)} == expected);
}

}  // namespace

TEST_CASE("random calls by every method are right, also as the step's number wraps") {
  mock_gpus gpus(GENERATE(0U, plenum::detail::wipe_period - 20, 0U - 21));
  std::mt19937 source(7);
  std::vector<launch> calls;
  for (std::uint32_t call = 1; call <= 60; ++call) {
    calls.push_back({static_cast<method>(source() % 3),
                     1 + source() % (mock_gpus::longest >> source() % 8), call, source() % 2 == 0});
  }
  check_calls(gpus, calls);
}

TEST_CASE("a packet is not taken for new when its step's number comes round again") {
  constexpr std::uint32_t first = 0U - 6;
  mock_gpus gpus(first);
  for (int rank = 0; rank < rank_count; ++rank) {
    std::ranges::fill(gpus.ll_buffer(rank), make_packet(3, 0xbad));  // sent 2^32 steps earlier
  }
  std::vector<launch> calls(8, {method::packets, 1, 1});
  calls.push_back({method::packets, 60, 2});
  check_calls(gpus, calls);
}

TEST_CASE("ranks in different calls all fail, whatever their methods") {
  const method usual = GENERATE(method::packets, method::direct, method::staged);
  const method odd = GENERATE(method::packets, method::direct, method::staged);
  mock_gpus gpus(0);
  std::atomic<int> successes = 0;
  on_each_rank([&](int rank) {
    if (gpus.run(rank, rank == 1 ? launch{odd, 50, 2} : launch{usual, 50, 1})) ++successes;
  });
  CHECK(successes == 0);
  CHECK(gpus.mismatches() > 0);
}

}  // namespace stripe_tests
