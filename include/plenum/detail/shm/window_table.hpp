#pragma once

#include <plenum/detail/call/call.hpp>
#include <plenum/detail/call/extents.hpp>
#include <plenum/detail/shm/host_barrier.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/detail/util/table.hpp>
#include <plenum/memory/region.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

namespace plenum::detail {

/// The memory that the processes of an island use in place. They add entries in one order, and so
/// agree on their numbers. A rank holds its mappings of an entry for as long as its own part, so a
/// call runs in place if all ranks lend from the same entries.
class window_table {
 public:
  /// Takes every rank's region by seat. Returns this one's, which now owns the mappings too.
  region add(table<region> all, int island_rank) {
    std::erase_if(entries_, [](const entry& known) { return known.owner.expired(); });
    const auto owner = std::make_shared<table<region>>(std::move(all));
    region mine = (*owner)[island_rank];
    const bool nameable = ++added_ >> (64 - offset_bits) == 0 && mine.size >> offset_bits == 0;
    if (nameable) {
      entries_.push_back({added_, owner, owner->begin(), address_of(mine.memory.get()), mine.size});
    }
    mine.memory = {owner, mine.memory.get()};
    return mine;
  }

  /// The ends of a message may lend from different entries, so each adds which ones it holds.
  buffer_handles export_buffers(const call& request) const {
    const std::uint64_t input = name(request.buffers.input, request.input_bytes);
    const std::uint64_t output = name(request.buffers.output, request.output_bytes);
    if (!request.is_message()) return {input, output};
    // Only the entry that a call names is sure to outlast its return.
    const std::uint64_t own = request.sends ? input : output;
    const bool runs_later = request.is_async || request.signature.captured;
    return {own, latest_held(runs_later ? own >> offset_bits : 0)};
  }

  /// The buffer at the other end of a message, or null unless both ends can use both in place.
  std::byte* resolve_peer(int island_rank, const buffer_handles& theirs,
                          const buffer_handles& mine) const {
    if (!holds(mine, theirs.input) || !holds(theirs, mine.input)) return nullptr;
    return find(theirs.input)->at(island_rank, theirs.input);
  }

  /// Finds every rank's buffers. False if any cannot be used in place.
  bool resolve(const host_barrier& agreed, table<rank_buffers>& all) const {
    const entry* const inputs = find(agreed.of(agreed.rank()).exported.input);
    const entry* const outputs = find(agreed.of(agreed.rank()).exported.output);
    if (inputs == nullptr || outputs == nullptr) return false;
    for (int island_rank = 0; island_rank < all.size(); ++island_rank) {
      const buffer_handles& exported = agreed.of(island_rank).exported;
      if (exported.input >> offset_bits != inputs->number ||
          exported.output >> offset_bits != outputs->number) {
        return false;
      }
      all[island_rank] = {inputs->at(island_rank, exported.input),
                          outputs->at(island_rank, exported.output)};
    }
    return true;
  }

 private:
  // A name is an entry's number over an offset.
  static constexpr int offset_bits = 40;

  struct entry {
    std::uint64_t number;
    std::weak_ptr<const void> owner;
    const region* regions;
    std::uintptr_t start;
    std::size_t size;

    std::byte* at(int island_rank, std::uint64_t name) const {
      return regions[island_rank].memory.get() + (name - (number << offset_bits));
    }
  };

  std::uint64_t name(const std::byte* data, std::size_t bytes) const {
    for (std::size_t i = entries_.size(); i-- > 0;) {
      const entry& next = entries_[i];
      const std::uintptr_t offset = address_of(data) - next.start;
      if (offset < next.size && bytes <= next.size - offset && !next.owner.expired()) {
        return next.number << offset_bits | offset;
      }
    }
    return 0;
  }

  /// A bit for each of the latest entries, from the last one back, or for `only` that one.
  std::uint64_t latest_held(std::uint64_t only) const {
    std::uint64_t bits = 0;
    for (std::size_t i = entries_.size(); i-- > 0;) {
      const entry& next = entries_[i];
      if (added_ - next.number >= 64) break;
      if (only == 0 ? !next.owner.expired() : next.number == only) {
        bits |= std::uint64_t{1} << (added_ - next.number);
      }
    }
    return bits;
  }

  bool holds(const buffer_handles& holder, std::uint64_t name) const {
    const std::uint64_t age = added_ - (name >> offset_bits);
    return name != 0 && age < 64 && (holder.output >> age & 1) != 0;
  }

  const entry* find(std::uint64_t name) const {
    const auto found = std::partition_point(
        entries_.begin(), entries_.end(),
        [name](const entry& next) { return next.number < name >> offset_bits; });
    return name == 0 ? nullptr : &*found;
  }

  std::vector<entry> entries_;
  std::uint64_t added_ = 0;
};

}  // namespace plenum::detail
