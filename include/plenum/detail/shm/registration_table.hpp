#pragma once

#include <plenum/detail/util/bytes.hpp>
#include <plenum/memory/region.hpp>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

namespace plenum::detail {

/// The shared host memory in which the ranks of an island publish their registrations. Each rank
/// is the *owner* of a row of slots, and a *user* of the rows of other processes' ranks.
///
/// The owner writes an offer into a slot, and makes the slot's version odd. Each user maps the
/// memory, and answers with its address. To withdraw, the owner makes the version even. It may
/// reuse the slot once no user holds the old version.
///
/// A user answers `opening` and then reads the version again, while the owner changes the version
/// and then reads the answers. All accesses are sequentially consistent, so at least one sees the
/// other. Thus the owner need not wait for a user that has not begun to map.
class registration_table {
 public:
  static constexpr int slots = 1024;

  /// One publication of a slot.
  struct entry {
    int owner = 0;
    int slot = 0;
    std::uint64_t version = 0;
  };

  /// How far a user has come with an entry. One that cannot map the memory answers `closed`.
  enum class stage : std::uint64_t { unseen, opening, mapped, closed };

  struct alignas(cache_line) member {
    std::atomic<std::uint64_t> doorbell;  ///< Rises whenever the rank may have work.
    std::atomic<std::uint64_t> activity;  ///< Rises with each step of that work.
    std::atomic<bool> awaits_call;        ///< The work is held up by a call of the rank's.
    std::atomic<bool> gone;               ///< It maps nothing, and never will.
    std::atomic<int> slots_used;          ///< It has never published a slot beyond these.
  };

  /// Only the pages of slots that have been used take up memory.
  static std::size_t bytes(int ranks, std::size_t offer_bytes) {
    const auto count = static_cast<std::size_t>(ranks);
    return count * (sizeof(member) + slots * slot_bytes(ranks, offer_bytes));
  }

  /// `memory` starts zeroed.
  registration_table(region memory, int ranks, std::size_t offer_bytes)
      : memory_(std::move(memory)), ranks_(ranks), offer_bytes_(offer_bytes) {}

  int ranks() const noexcept { return ranks_; }
  std::size_t offer_bytes() const noexcept { return offer_bytes_; }
  member& of(int rank) const noexcept { return start_of<member>(memory_)[rank]; }

  void ring_all() const noexcept {
    for (int rank = 0; rank < ranks_; ++rank) ++of(rank).doorbell;
  }

  void mark_gone(int rank) const noexcept {
    if (!of(rank).gone.exchange(true)) ring_all();
  }

  std::atomic<std::uint64_t>& version(int owner, int slot) const noexcept {
    return *reinterpret_cast<std::atomic<std::uint64_t>*>(slot_start(owner, slot));
  }

  entry current(int owner, int slot) const noexcept { return {owner, slot, version(owner, slot)}; }

  bool is_published(const entry& which) const noexcept {
    return which.version % 2 == 1 && version(which.owner, which.slot) == which.version;
  }

  /// What a user needs to map the memory. It stays unchanged while any user `holds` the entry.
  std::span<std::byte> offer(const entry& which) const noexcept {
    return {reinterpret_cast<std::byte*>(answers(which.owner, which.slot) + ranks_), offer_bytes_};
  }

  /// Where the slot's memory starts in the process of `user`.
  std::atomic<std::byte*>& address(int owner, int slot, int user) const noexcept {
    return answers(owner, slot)[user].address;
  }

  stage stage_of(const entry& which, int user) const noexcept {
    const std::uint64_t word = answers(which.owner, which.slot)[user].version_and_stage;
    return word / stages == which.version ? stage{word % stages} : stage::unseen;
  }

  void set_stage(const entry& which, int user, stage reached) const noexcept {
    answers(which.owner, which.slot)[user].version_and_stage =
        which.version * stages + static_cast<std::uint64_t>(reached);
  }

  /// Whether `user` has yet to say if it could map the memory.
  bool is_unanswered(const entry& which, int user) const noexcept {
    return stage_of(which, user) < stage::mapped && !of(user).gone;
  }

  /// Whether `user` has mapped the memory, or is about to.
  bool holds(const entry& which, int user) const noexcept {
    const stage reached = stage_of(which, user);
    return (reached == stage::opening || reached == stage::mapped) && !of(user).gone;
  }

  bool is_held(const entry& which) const noexcept {
    for (int user = 0; user < ranks_; ++user) {
      if (holds(which, user)) return true;
    }
    return false;
  }

 private:
  static constexpr std::uint64_t stages = 4;

  struct answer {
    std::atomic<std::uint64_t> version_and_stage;
    std::atomic<std::byte*> address;
  };

  /// A slot has its version, an answer for each rank, and the offer.
  static std::size_t slot_bytes(int ranks, std::size_t offer_bytes) {
    return round_up(
        sizeof(std::uint64_t) + static_cast<std::size_t>(ranks) * sizeof(answer) + offer_bytes,
        cache_line);
  }

  std::byte* slot_start(int owner, int slot) const noexcept {
    const auto index = static_cast<std::size_t>(owner) * slots + static_cast<std::size_t>(slot);
    return reinterpret_cast<std::byte*>(start_of<member>(memory_) + ranks_) + index * slot_bytes_;
  }

  answer* answers(int owner, int slot) const noexcept {
    return reinterpret_cast<answer*>(slot_start(owner, slot) + sizeof(std::uint64_t));
  }

  region memory_;
  int ranks_;
  std::size_t offer_bytes_;
  std::size_t slot_bytes_ = slot_bytes(ranks_, offer_bytes_);
};

}  // namespace plenum::detail
