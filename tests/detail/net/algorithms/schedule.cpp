// Runs every schedule on symbols. A block's value is the run of ranks whose operands it holds, in
// the order in which they were combined.

#include "support/catch.hpp"

#include <plenum/detail/net/algorithms/schedule.hpp>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <stdexcept>
#include <vector>

namespace schedule_tests {

using namespace plenum::detail;
using plenum::algorithm;

namespace {

void require(bool holds, const char* what) {
  if (!holds) throw std::logic_error(what);
}

/// Ranks from `first` on, which may wrap round past the last.
struct run {
  std::int16_t first;
  std::int16_t length;
};

class checker {
 public:
  using steps = std::function<step(int rank, int round)>;

  checker(const schedule& plan, int size)
      : plan_(plan),
        size_(size),
        values_(index(size, 0)),
        waiting_(index(size, 0)),
        turn_(at(size)) {
    for (int rank = 0; rank < size; ++rank) {
      for (int block = 0; block < plan.blocks(); ++block) {
        values_[index(rank, block)] = {static_cast<std::int16_t>(rank), 1};
      }
    }
  }

  /// Throws unless every rank ends with every operand of every block, once each.
  void prove(const steps& step_of) {
    for (int round = 0; round < plan_.rounds(); ++round) {
      for (int rank = 0; rank < size_; ++rank) turn_[at(rank)] = step_of(rank, round);
      play(round < plan_.reducing_rounds());
      if (round + 1 == plan_.reducing_rounds() && plan_.folds_left()) fold_waiting();
    }
    for (const run& value : values_) {
      require(value.length == size_, "an operand is missing");
      require(value.first == 0 || !plan_.keeps_order(), "the operands are out of order");
    }
  }

 private:
  static std::size_t at(int number) { return static_cast<std::size_t>(number); }
  std::size_t index(int rank, int block) const { return at(rank) * at(plan_.blocks()) + at(block); }

  // A send that is received in its own round completes, so by induction no rank waits for ever.
  void play(bool reducing) {
    in_flight_.clear();
    for (int rank = 0; rank < size_; ++rank) {
      const auto& [send, receive, use] = turn_[at(rank)];
      require(send.peer == nobody || turn_.at(at(send.peer)).receive.peer == rank,
              "a send is not received");
      if (receive.peer == nobody) continue;
      const transfer& sent = turn_.at(at(receive.peer)).send;
      require(receive.peer != rank && sent.peer == rank, "a receive is not sent");
      require(sent.first == receive.first && sent.blocks == receive.blocks,
              "the two ends differ in their blocks");
      require(receive.first >= 0 && receive.first + receive.blocks <= plan_.blocks(),
              "a block is out of range");
      require(reducing == (use != arrival::replaces), "a round both reduces and spreads");
      for (int i = 0; i < sent.blocks; ++i) {
        in_flight_.push_back(values_[index(receive.peer, sent.first + i)]);
      }
    }
    auto next = in_flight_.begin();
    for (int rank = 0; rank < size_; ++rank) {
      const step& mine = turn_[at(rank)];
      for (int i = 0; i < mine.receive.blocks; ++i) {
        deliver(rank, mine.receive.first + i, mine.use, *next++);
      }
    }
  }

  void deliver(int rank, int block, arrival use, run arrived) {
    run& mine = values_[index(rank, block)];
    if (use == arrival::replaces) {
      require(arrived.length == size_, "a partial result is spread");
      mine = arrived;
    } else if (use == arrival::waits) {
      require(block == rank && arrived.length == 1,
              "what waits is no operand of the rank's own block");
      waiting_[index(rank, arrived.first)] = true;
    } else {
      mine = use == arrival::precedes ? join(arrived, mine) : join(mine, arrived);
    }
  }

  run join(run left, run right) const {
    require(
        (left.first + left.length) % size_ == right.first && left.length + right.length <= size_,
        "operands are skipped or repeated");
    return {left.first, static_cast<std::int16_t>(left.length + right.length)};
  }

  void fold_waiting() {
    for (int rank = 0; rank < size_; ++rank) {
      for (int peer = 0; peer < size_; ++peer) {
        require(peer == rank || waiting_[index(rank, peer)], "an operand has not arrived");
      }
      values_[index(rank, rank)] = {0, static_cast<std::int16_t>(size_)};
    }
  }

  schedule plan_;
  int size_;
  std::vector<run> values_;
  std::vector<bool> waiting_;
  std::vector<step> turn_;
  std::vector<run> in_flight_;
};

void prove_all(int size) {
  for (const algorithm kind : schedule::kinds) {
    CAPTURE(size, to_string(kind));
    const schedule plan(kind, size);
    CHECK_NOTHROW(
        checker(plan, size).prove([&](int rank, int round) { return plan.at(rank, round); }));
  }
}

}  // namespace

TEST_CASE("every schedule is complete and free of deadlock") {
  for (int size = 1; size <= 64; ++size) prove_all(size);
}

TEST_CASE("schedules are complete and free of deadlock for thousands of ranks", "[.huge]") {
  prove_all(GENERATE(1000, 4096));
}

TEST_CASE("the checker finds a schedule that lacks any one step") {
  constexpr int size = 6;
  const schedule plan(GENERATE(from_range(std::begin(schedule::kinds), std::end(schedule::kinds))),
                      size);
  for (int skipped = 0; skipped < plan.rounds(); ++skipped) {
    CAPTURE(to_string(plan.kind()), skipped);
    CHECK_THROWS(checker(plan, size).prove([&](int rank, int round) {
      return round == skipped ? step{} : plan.at(rank, round);
    }));
  }
}

TEST_CASE("the cost model trades rounds for bytes, within what the operation allows") {
  CHECK(cheapest_schedule(8, 8, ordering::none).kind() == algorithm::recursive_doubling);
  CHECK(cheapest_schedule(8, 1 << 26, ordering::none).kind() == algorithm::halving_doubling);
  CHECK(cheapest_schedule(7, 1 << 26, ordering::none).kind() == algorithm::ring);
  for (int size = 2; size <= 64; ++size) {
    for (std::size_t bytes = 1; bytes < 1U << 30; bytes *= 8) {
      REQUIRE(cheapest_schedule(size, bytes, ordering::by_rank).keeps_order());
      REQUIRE(cheapest_schedule(size, bytes, ordering::left_fold).folds_left());
    }
  }
}

}  // namespace schedule_tests
