#include "support/catch.hpp"

#include <plenum/detail/control/agreement.hpp>

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <type_traits>
#include <unordered_set>
#include <vector>

// Visits every state that up to four ranks can reach in a shrink, or in a grow and the shrinks that
// follow it.
//
// The coordinators are not modelled, but replaced by something worse: at any time, any set of ranks
// may be invited, with any of the ranks that are gone. Each invitation and each order to keep may
// reach each rank at any later time, or never. That covers every order of messages, every partition
// and every change of coordinator. Any rank may die, or leave, at any time.

namespace agreement_tests {

using plenum::detail::basic_agreement;
using plenum::detail::is_majority;
using plenum::detail::rank_set;

namespace {

using mask = std::uint8_t;
using machine_id = std::uint16_t;

rank_set set_of(mask ranks) {
  return rank_set::from_bytes(std::string(1, static_cast<char>(ranks)));
}
mask bit(std::size_t index) { return static_cast<mask>(1U << index); }
mask below(std::size_t count) { return static_cast<mask>(bit(count) - 1); }

struct state {
  struct attempt {
    mask side = 0;
    mask gone = 0;
    mask joined = 0;
    mask inside = 0;  ///< The ranks that have joined no other attempt since.
    mask kept = 0;
    bool has_met = false;  ///< Whether all its ranks have been at its rendezvous at once.
  };

  std::array<attempt, 3> attempts;
  std::array<machine_id, 4> machines = {};  ///< Each rank's `agreement`, by number.
  mask dead = 0;
  mask grown = 0;  ///< The ranks that shrink the grown communicator, and not the old one.

  bool operator==(const state& other) const { return bytes() == other.bytes(); }
  std::string_view bytes() const { return {reinterpret_cast<const char*>(this), sizeof(*this)}; }
};

static_assert(std::has_unique_object_representations_v<state>);

struct state_hash {
  std::size_t operator()(const state& at) const {
    return std::hash<std::string_view>()(at.bytes());
  }
};

template <bool (*Rule)(const rank_set&, const rank_set&)>
class model {
 public:
  /// The ranks from `old` on are those that a grow adds.
  model(std::size_t old, std::size_t ranks, std::size_t attempts)
      : old_(old), ranks_(ranks), attempts_(attempts) {}

  /// Whether two sides can go on. Without `guards_growth`, a grown communicator forgets the old.
  bool finds_two_sides(bool guards_growth = true) {
    add_first_states(guards_growth);
    while (!open_.empty()) {
      const state at = open_.back();
      open_.pop_back();
      const auto sides =
          std::ranges::count_if(at.attempts, [&](auto& next) { return goes_on(at, next); });
      if (sides > 1) return true;
      sides_ += static_cast<std::size_t>(sides);
      for (std::size_t rank = 0; rank < ranks_; ++rank) add_steps(at, rank);
    }
    return false;
  }

  std::size_t states_that_go_on() const { return sides_; }

 private:
  using machine = basic_agreement<Rule>;
  static constexpr machine_id refused = 65535;

  /// Whether the living ranks that have kept an attempt could shrink it, in the best case for them.
  /// Written without the rule that is under test.
  static bool goes_on(const state& at, const state::attempt& made) {
    const unsigned alive = made.kept & ~unsigned{at.dead};
    const unsigned others = made.side & ~unsigned{made.kept};
    const int lead = std::popcount(alive) - std::popcount(others);
    return alive != 0 &&
           (lead > 0 || (lead == 0 && std::countr_zero(alive) < std::countr_zero(others)));
  }

  /// In a grow, any ranks may have joined. If all have, all are taken to know that, since a rank
  /// that does not know it joins fewer sides.
  void add_first_states(bool guards_growth) {
    const mask most_grown = below(old_ == ranks_ ? 0 : ranks_);
    for (mask grown = 0; grown <= most_grown; ++grown) {
      state first{.attempts = {}, .grown = grown};
      for (std::size_t rank = 0; rank < ranks_; ++rank) {
        const bool has_grown = (grown & bit(rank)) != 0;
        machine mine(static_cast<int>(has_grown ? ranks_ : old_));
        if (has_grown && guards_growth) mine.begin_growth(set_of(below(old_)));
        if (grown == below(ranks_)) mine.end_growth();
        if (!has_grown && rank >= old_) first.dead |= bit(rank);
        first.machines[rank] = number_of(mine);
      }
      add(first);
    }
  }

  void add_steps(const state& at, std::size_t rank) {
    if ((at.dead & bit(rank)) != 0) return;
    state next = at;
    next.dead |= bit(rank);
    // After the last invitation a death only takes a vote from a side, as falling silent does.
    if (at.attempts[attempts_ - 1].side == 0) add(next);
    if (std::ranges::any_of(at.attempts, [&](auto& made) { return made.kept & bit(rank); })) return;

    for (std::size_t index = 0; index < attempts_; ++index) {
      const state::attempt& made = at.attempts[index];
      if (made.side == 0) return add_invitations(at, rank, index);
      if (((made.joined & at.grown) != 0) == ((bit(rank) & at.grown) != 0)) {
        add_join(at, rank, index);
      }
      if ((made.inside & bit(rank)) != 0 && made.has_met) {
        next = at;
        next.attempts[index].kept |= bit(rank);
        add(next);
      }
    }
  }

  void add_invitations(state at, std::size_t rank, std::size_t index) {
    // A rank that has moved to the other communicator does not count as gone in this one.
    const bool has_grown = (at.grown & bit(rank)) != 0;
    mask countable = at.dead & (has_grown ? at.grown | ~below(old_) : ~at.grown & below(old_));
    for (std::size_t other = 0; other < ranks_; ++other) {
      if (machines_[at.machines[other]].may_outlive()) countable &= static_cast<mask>(~bit(other));
    }
    for (mask side = 1; side <= voters_of(at, rank); ++side) {
      for (mask gone = 0; gone <= countable; ++gone) {
        if ((gone & ~countable) != 0 || (gone & side) != 0) continue;
        at.attempts[index] = {side, gone};
        add_join(at, rank, index);
      }
    }
  }

  mask voters_of(const state& at, std::size_t rank) const {
    return below((at.grown & bit(rank)) != 0 ? ranks_ : old_);
  }

  void add_join(state at, std::size_t rank, std::size_t index) {
    state::attempt& made = at.attempts[index];
    if ((made.side & ~made.joined & bit(rank)) == 0) return;
    at.machines[rank] = after_join(at.machines[rank], made.side, voters_of(at, rank), made.gone);
    if (at.machines[rank] == refused) return;
    for (state::attempt& earlier : at.attempts) earlier.inside &= static_cast<mask>(~bit(rank));
    made.joined |= bit(rank);
    made.inside |= bit(rank);
    made.has_met = made.inside == made.side;
    add(at);
  }

  machine_id after_join(machine_id number, mask side, mask survivors, mask gone) {
    const auto [entry, is_new] = joins_.try_emplace(
        std::bit_cast<std::uint64_t>(std::array<machine_id, 4>{number, side, survivors, gone}),
        refused);
    if (is_new) {
      machine mine = machines_[number];
      if (!mine.join(set_of(side), set_of(survivors), set_of(gone))) {
        entry->second = number_of(mine);
      }
    }
    return entry->second;
  }

  machine_id number_of(const machine& mine) {
    const auto number = std::ranges::find(machines_, mine) - machines_.begin();
    if (number == std::ssize(machines_)) machines_.push_back(mine);
    return static_cast<machine_id>(number);
  }

  void add(const state& next) {
    if (seen_.insert(next).second) open_.push_back(next);
  }

  std::size_t old_;
  std::size_t ranks_;
  std::size_t attempts_;
  std::vector<machine> machines_;
  std::map<std::uint64_t, machine_id> joins_;
  std::unordered_set<state, state_hash> seen_;
  std::vector<state> open_;
  std::size_t sides_ = 0;
};

bool any_side(const rank_set& /*side*/, const rank_set& /*voters*/) { return true; }

bool at_least_half(const rank_set& side, const rank_set& voters) {
  return 2 * (side & voters).count() >= voters.count();
}

/// Asks for a majority of all four ranks, but not of the sides that a rank has joined before.
bool forgetful(const rank_set& side, const rank_set& voters) {
  return voters.count() < 4 ? side.count() >= 2 : is_majority(side, voters);
}

}  // namespace

TEST_CASE("at most one side goes on, whatever the order of messages, deaths and partitions") {
  const auto [old, ranks, attempts] = GENERATE(table<std::size_t, std::size_t, std::size_t>(
      {{2, 2, 3}, {3, 3, 3}, {4, 4, 2}, {1, 3, 2}, {2, 3, 2}, {2, 4, 2}, {3, 4, 2}}));
  CAPTURE(old, ranks, attempts);
  model<is_majority> all_orders(old, ranks, attempts);
  CHECK(!all_orders.finds_two_sides());
  CHECK(all_orders.states_that_go_on() > 0);
}

TEST_CASE("two sides go on if any part of the majority rule is removed") {
  CHECK(model<any_side>(3, 3, 2).finds_two_sides());
  CHECK(model<at_least_half>(2, 2, 2).finds_two_sides());
  CHECK(model<forgetful>(4, 4, 2).finds_two_sides());
  CHECK(model<is_majority>(1, 3, 2).finds_two_sides(false));
}

TEST_CASE("a rank that has gone on does not later side with those that it has left out") {
  plenum::detail::agreement mine(5);
  const rank_set all = rank_set::all(5);
  REQUIRE(!mine.join(set_of(0b00111), all, {}));
  mine.keep(set_of(0b00111), all);
  CHECK(mine.may_outlive());
  CHECK(mine.join(set_of(0b11100), all, {}) == set_of(0b00111));
  CHECK(!mine.join(set_of(0b11100), set_of(0b11100), {}));
}

}  // namespace agreement_tests
