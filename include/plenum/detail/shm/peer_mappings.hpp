#pragma once

#include <plenum/detail/shm/registration_table.hpp>
#include <plenum/memory/region.hpp>

#include <algorithm>
#include <cstddef>
#include <exception>
#include <functional>
#include <span>
#include <utility>
#include <vector>

namespace plenum::detail {

/// A rank's mappings of what its peers have registered: the user's side of a `registration_table`.
/// One thread at a time uses it.
class peer_mappings {
 public:
  /// Maps what `owner` offers, or throws. Dropping the result closes the mapping.
  using map_function = std::function<region(int owner, std::span<const std::byte> offer)>;

  peer_mappings(const registration_table& shared, int rank) : table_(shared), rank_(rank) {}

  /// Maps whatever `owner` has published since the last call. It stops short while a mapping of
  /// that owner's has yet to be closed, since the new memory may be at the old one's address.
  void open_published(int owner, const map_function& map) {
    const auto is_stale = [&](const mapping& known) {
      return known.source.owner == owner && !table_.is_published(known.source);
    };
    for (int slot = 0; slot < table_.of(owner).slots_used; ++slot) {
      const entry next = table_.current(owner, slot);
      if (!table_.is_published(next) || table_.stage_of(next, rank_) != stage::unseen) continue;
      if (std::any_of(open_.begin(), open_.end(), is_stale)) return;
      open(next, map);
    }
  }

  /// Picks the mappings that their owners have withdrawn by now. False if there are none.
  bool pick_withdrawn() {
    const auto rest = std::partition(open_.begin(), open_.end(), [this](const mapping& next) {
      return table_.is_published(next.source);
    });
    picked_ = static_cast<std::size_t>(open_.end() - rest);
    return picked_ != 0;
  }

  /// Closes what `pick_withdrawn` has just picked.
  void close_picked() noexcept {
    for (; picked_ != 0; --picked_) {
      const entry source = open_.back().source;
      open_.pop_back();
      answer(source, stage::closed);
    }
  }

  void close_all() noexcept {
    picked_ = open_.size();
    close_picked();
  }

 private:
  using entry = registration_table::entry;
  using stage = registration_table::stage;

  struct mapping {
    entry source;
    region memory;
  };

  void open(const entry& source, const map_function& map) {
    answer(source, stage::opening);
    stage reached = stage::closed;
    try {
      region memory =
          table_.is_published(source) ? map(source.owner, table_.offer(source)) : region();
      if (memory.memory) {
        table_.address(source.owner, source.slot, rank_) = memory.memory.get();
        open_.push_back({source, std::move(memory)});
        reached = stage::mapped;
      }
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the memory stays staged.
    }
    answer(source, reached);
    ++table_.of(source.owner).doorbell;  // it can drop its offer after the last answer
  }

  void answer(const entry& source, stage reached) const noexcept {
    ++table_.of(rank_).activity;
    table_.set_stage(source, rank_, reached);
  }

  const registration_table& table_;
  int rank_;
  std::vector<mapping> open_;
  std::size_t picked_ = 0;  ///< The number of mappings at the end of `open_` that are to be closed.
};

}  // namespace plenum::detail
