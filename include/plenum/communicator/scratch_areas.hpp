#pragma once

#include <plenum/core/bytes.hpp>
#include <plenum/core/table.hpp>
#include <plenum/memory/region.hpp>

#include <cstddef>
#include <cstdint>
#include <utility>

namespace plenum::detail {

/// A region of every rank of an island, and a table of their addresses for folds to read.
class scratch_areas {
 public:
  explicit scratch_areas(table<region> all) : regions_(std::move(all)), starts_(regions_.size()) {
    for (int seat = 0; seat < regions_.size(); ++seat) starts_[seat] = address_of(of(seat));
  }

  std::byte* of(int seat) const noexcept { return regions_[seat].memory.get(); }
  const std::uintptr_t* starts() const noexcept { return starts_.begin(); }
  std::size_t bytes() const noexcept { return regions_[0].size; }

 private:
  table<region> regions_;
  table<std::uintptr_t> starts_;
};

}  // namespace plenum::detail
