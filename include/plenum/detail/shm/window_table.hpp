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
#include <mutex>
#include <utility>
#include <vector>

namespace plenum::detail {

/// The registered memory of an island of several processes. An entry, or window, has a region of
/// every rank. All ranks add entries in the same order, and so agree on their numbers. A rank keeps
/// its mappings of an entry for as long as its own region, so a collective can run in place if the
/// buffers of all ranks lie in the same entries.
class window_table {
 public:
  /// Takes the regions by island rank. Returns this rank's, which now owns the mappings too.
  region add(table<region> all, int island_rank) {
    const std::scoped_lock lock(changes_);
    std::erase_if(entries_, [](const entry& known) { return known.owner.expired(); });
    const auto owner = std::make_shared<table<region>>(std::move(all));
    region mine = (*owner)[island_rank];
    const bool fits_handle = ++added_ >> (64 - offset_bits) == 0 && mine.size >> offset_bits == 0;
    if (fits_handle) {
      entries_.push_back({added_, owner, owner->begin(), address_of(mine.memory.get()), mine.size});
    }
    mine.memory = {owner, mine.memory.get()};
    return mine;
  }

  buffer_handles export_buffers(const call& request) const {
    return {handle_of(request.buffers.input, request.input_bytes),
            handle_of(request.buffers.output, request.output_bytes)};
  }

  /// The memory behind a peer's handle, which stays mapped for as long as the result is held. Null
  /// if this rank has freed its own region of that entry. Unlike the other members, any thread may
  /// call this.
  std::shared_ptr<const std::byte> find_mapped(int peer, std::uint64_t handle) const {
    const std::scoped_lock lock(changes_);
    const entry* const found = find(handle);
    const std::shared_ptr<const void> owner = found == nullptr ? nullptr : found->owner.lock();
    if (!owner) return nullptr;
    return {owner, found->at(peer, handle)};
  }

  /// Finds every rank's buffers. False if any cannot be used in place.
  bool resolve(const host_barrier& agreed, table<rank_buffers>& all) const {
    const entry* const inputs = find(agreed.of(agreed.rank()).exported.input);
    const entry* const outputs = find(agreed.of(agreed.rank()).exported.output);
    if (inputs == nullptr || outputs == nullptr) return false;
    for (int peer = 0; peer < all.size(); ++peer) {
      const buffer_handles& exported = agreed.of(peer).exported;
      if (exported.input >> offset_bits != inputs->number ||
          exported.output >> offset_bits != outputs->number) {
        return false;
      }
      all[peer] = {inputs->at(peer, exported.input), outputs->at(peer, exported.output)};
    }
    return true;
  }

 private:
  // A handle has an entry's number in its high bits, and an offset in its low bits.
  static constexpr int offset_bits = 40;

  struct entry {
    std::uint64_t number;
    std::weak_ptr<const void> owner;
    const region* regions;
    std::uintptr_t start;
    std::size_t size;

    std::byte* at(int peer, std::uint64_t handle) const {
      return regions[peer].memory.get() + (handle - (number << offset_bits));
    }
  };

  std::uint64_t handle_of(const std::byte* data, std::size_t bytes) const {
    for (std::size_t i = entries_.size(); i-- > 0;) {
      const entry& next = entries_[i];
      const std::uintptr_t offset = address_of(data) - next.start;
      if (offset < next.size && bytes <= next.size - offset && !next.owner.expired()) {
        return next.number << offset_bits | offset;
      }
    }
    return 0;
  }

  const entry* find(std::uint64_t handle) const {
    const auto found = std::partition_point(
        entries_.begin(), entries_.end(),
        [handle](const entry& next) { return next.number < handle >> offset_bits; });
    return found != entries_.end() && found->number == handle >> offset_bits ? &*found : nullptr;
  }

  mutable std::mutex changes_;
  std::vector<entry> entries_;
  std::uint64_t added_ = 0;
};

}  // namespace plenum::detail
