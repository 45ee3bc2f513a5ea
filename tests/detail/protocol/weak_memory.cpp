// The protocols under Relacy. Every scenario must pass, and for each release and each acquire some
// scenario must fail once that one is relaxed.

#include <plenum/core.hpp>
#include <plenum/detail/protocol/one_shot.hpp>
#include <plenum/detail/protocol/ring.hpp>
#include <plenum/detail/protocol/uniform_partition.hpp>

#include <cstdint>
#include <iostream>

// clang-format off
#include "detail/protocol/weak_memory.hpp"
// clang-format on

namespace weak {
namespace {

using word = std::uint64_t;
using sum = plain_reduction<word, sum_op>;

std::byte* bytes_of(word* words) { return reinterpret_cast<std::byte*>(words); }

/// What a rank's own kernel does between calls.
void fill(std::span<word> words, word value) {
  team::touch(words.data(), words.size_bytes(), true);
  std::ranges::fill(words, value);
}

void expect(std::span<const word> words, word value) {
  team::touch(words.data(), words.size_bytes(), false);
  for (const word next : words) RL_ASSERT(next == value);
}

/// A step's or a lap's number: the first, or one shortly before a wipe and the wrap to 0.
std::uint32_t first_number() { return rl::rand(2) == 0 ? rl::rand(2) : 0U - 1 - rl::rand(5); }

/// Two ranks, each with one stripe.
template <class Scenario>
struct two_ranks : rl::test_suite<Scenario, 2> {  // NOLINT(*-crtp-*)
  static constexpr ll_shape shape{1, 4};
  static constexpr std::size_t count = 4;

  memory all;
  std::uint32_t first = 0;
  packet* ll_buffers[2] = {};
  word data[2][count] = {};
  word scratch[2][16] = {};
  std::byte* staging_buffers[2] = {bytes_of(scratch[0]), bytes_of(scratch[1])};

  void before() {
    first = first_number();
    for (packet*& next : ll_buffers) {
      next = all.packets(shape.bytes(2) / sizeof(packet), "flag", make_packet(first, 0));
    }
  }

  void thread(unsigned rank) {
    team mine;
    const island_view island{static_cast<int>(rank), 2, 42, shape, ll_buffers};
    stripe my_stripe(mine, island, first);
    static_cast<Scenario&>(*this).run(my_stripe, rank);
  }

  bool two_shot(stripe<team>& my_stripe, unsigned rank, route way) {
    rank_buffers pointers[2];
    for (int i = 0; i < 2; ++i) pointers[i] = {bytes_of(data[i]), bytes_of(data[i])};
    uniform_job job = uniform_job::plan(pointers[rank], 2, count, sizeof(word), 16);
    job.pointers = pointers;
    job.route = way;
    if (way == route::staged) job.stage(staging_buffers, {1, 16}, 2, 1, sizeof(word), 8);
    return run_two_shot(my_stripe, job, sum{}, false);
  }
};

/// LL packets need no order, but `barrier()` publishes what was written before it.
struct packets_and_barriers : two_ranks<packets_and_barriers> {
  void run(stripe<team>& my_stripe, unsigned rank) {
    const auto one_shot = [&](word* values, std::size_t length) {
      const auto job =
          one_shot_job::plan(bytes_of(values), bytes_of(values), length, sizeof(word), 1, shape);
      RL_ASSERT(one_shot_all_reduce(my_stripe, flag_entry_barrier<team>{my_stripe, length == 0},
                                    job, sum{}, first_pack(my_stripe.team(), job, sum{})));
    };
    for (word call = 1; call <= 2; ++call) {
      word own[3];
      std::ranges::fill(own, call << 32 * rank);
      one_shot(own, 3);
      for (const word next : own) RL_ASSERT(next == (call << 32 | call));
    }
    fill(data[rank], rank);
    one_shot(nullptr, 0);
    expect(data[1 - rank], 1 - rank);
  }
};

struct two_shots : two_ranks<two_shots> {
  void run(stripe<team>& my_stripe, unsigned rank) {
    for (word call = 1; const route way : {route::staged, route::staged, route::in_place}) {
      fill(data[rank], call + rank);
      RL_ASSERT(two_shot(my_stripe, rank, way));
      expect(data[rank], 2 * call++ + 1);
    }
  }
};

/// A failed call in place ends only when the peer no longer touches this rank's buffer.
struct aborted_two_shot : two_ranks<aborted_two_shot> {
  static inline const stripe<team>* stripes[2];
  static inline std::uint32_t last_step;

  // The kernel's pause makes sure that a failing rank sees its peer's first flag. Here the abort
  // comes no earlier than that.
  void run(stripe<team>& my_stripe, unsigned rank) {
    stripes[rank] = &my_stripe;
    last_step = first + 2;
    my_stripe.team().is_aborted = [] {
      return stripes[rl::thread_index()]->step() == last_step && rl::rand(2) == 0;
    };
    fill(data[rank], 1);
    if (two_shot(my_stripe, rank, route::in_place)) expect(data[rank], 2);
    fill(data[rank], 0);
  }
};

struct ring_all_gathers : two_ranks<ring_all_gathers> {
  static inline word inboxes[2][2 * ring_job::slot_bytes / sizeof(word)];

  void run(stripe<team>& my_stripe, unsigned rank) {
    for (word call = 0; call < 2; ++call) {
      const std::span own = std::span(data[rank]).subspan(std::size_t{2} * rank, 2);
      fill(own, 2 * call + rank);
      const ring_job job{{bytes_of(own.data()), bytes_of(data[rank])},
                         bytes_of(inboxes[rank]),
                         bytes_of(inboxes[1 - rank]),
                         16,
                         16,
                         8,
                         2,
                         all_gather_collective.pattern,
                         2,
                         static_cast<int>(rank),
                         {0, 1}};
      RL_ASSERT(run_ring(my_stripe, job, byte_copy{}));
      expect(std::span(data[rank]).first(2), 2 * call);
      expect(std::span(data[rank]).last(2), 2 * call + 1);
    }
  }
};

/// Thread 0 sends, and the others are the teams of the receiver.
template <class Scenario, int Receivers>
struct one_fifo : rl::test_suite<Scenario, 1 + Receivers> {  // NOLINT(*-crtp-*)
  static constexpr fifo_shape shape{.slots = 2, .data_packets = 2, .slot_bytes = 8};
  static constexpr std::size_t most_messages = 5;

  memory all;
  fifo_end ends[2];
  word slots[shape.slots] = {};
  word data[2][most_messages][2] = {};

  void before() {
    const packet start = make_packet(first_number(), 0);
    packet* const packets =
        all.packets(std::size_t{shape.slots} * shape.slot_packets(), "header", start);
    packet* const credits = all.packets(shape.slots, "credit", start);
    for (int sends = 0; sends < 2; ++sends) {
      packet* const state = all.packets(fifo_end::readers + shape.slots, "counter");
      team::store<false>(state + fifo_end::position, start);
      ends[sends] = {packets, bytes_of(slots), credits, state, sends, sends == 1};
    }
  }

  /// One kernel of one end. A message that is announced is read in place.
  bool run(team& mine, bool sends, std::initializer_list<fifo_method> methods) {
    fifo_message messages[most_messages];
    std::size_t count = 0;
    for (const fifo_method method : methods) {
      const signature call{.count = 2, .element_bytes = sizeof(word)};
      std::byte* const buffer = bytes_of(data[sends][count]);
      messages[count] = {
          {call}, buffer, sends && method == fifo_method::announced ? buffer : nullptr,
          2,      42,     method};
      ++count;
      if (sends) fill(data[1][count - 1], count);
    }
    const bool ok = fifo(mine, shape, ends[sends]).run(messages, 0, static_cast<int>(count));
    for (std::size_t i = 0; sends && i < count; ++i) fill(data[1][i], 0);
    return ok;
  }
};

template <int Receivers>
struct messages : one_fifo<messages<Receivers>, Receivers> {
  void thread(unsigned index) {
    using enum fifo_method;
    team mine = index == 0 ? team{} : team{index - 1, Receivers};
    RL_ASSERT(this->run(mine, index == 0, {buffered, packets, buffered, announced, buffered}));
  }

  void after() {
    for (word number = 1; const auto& received : this->data[0]) expect(received, number++);
  }
};

/// A failed send ends only when the receiver no longer reads its buffer.
struct aborted_send : one_fifo<aborted_send, 1> {
  static inline const packet* credit;

  // Here too the abort comes only once the sender can see that the receiver has begun.
  void thread(unsigned index) {
    team mine;
    credit = ends[0].credits;
    if (index == 0) mine.is_aborted = [] { return payload_of(team::load<false>(credit)) != 0; };
    const bool ok = run(mine, index == 0, {fifo_method::announced});
    if (index == 1) RL_ASSERT(ok);
    if (index == 1) expect(data[0][0], 1);
  }
};

template <class Scenario>
bool passes(std::ostream& log) {
  std::ostream progress(nullptr);
  rl::test_params settings;
  settings.iteration_count = 2000;
  settings.execution_depth_limit = 20'000;
  settings.output_stream = &log;
  settings.progress_stream = &progress;
  return rl::simulate<Scenario>(settings);
}

bool all_pass(std::ostream& log) {
  return passes<packets_and_barriers>(log) && passes<two_shots>(log) &&
         passes<aborted_two_shot>(log) && passes<ring_all_gathers>(log) &&
         passes<messages<1>>(log) && passes<messages<2>>(log) && passes<aborted_send>(log);
}

}  // namespace
}  // namespace weak

int main() {  // NOLINT(bugprone-exception-escape)
  using weak::sites;
  if (!weak::all_pass(std::cout)) return 1;
  int needless = 0;
  for (const weak::site& next : std::span(sites::seen).first(sites::count)) {
    sites::weakened = next;
    std::ostream log(nullptr);
    const bool is_needed = !weak::all_pass(log);
    const char* const access = next.releases ? "'s release" : "'s acquire";
    std::cout << next.file << ":" << next.line << ": relaxing the " << next.word
              << (next.word == "fence" ? "" : access) << (next.quiesces ? " after a failure" : "")
              << (is_needed ? " is caught\n" : " goes unnoticed\n");
    needless += is_needed ? 0 : 1;
  }
  return needless == 0 && sites::count != 0 ? 0 : 1;
}
