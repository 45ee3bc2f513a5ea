#pragma once

#include <plenum/detail/util/bytes.hpp>
#include <plenum/detail/util/table.hpp>
#include <plenum/memory/region.hpp>

#include <cstddef>
#include <cstdint>
#include <utility>

namespace plenum::detail {

/// A region of every rank of an island, and a table of their addresses for folds to read.
class staging_buffers {
 public:
  explicit staging_buffers(table<region> all) : regions_(std::move(all)), starts_(regions_.size()) {
    for (int island_rank = 0; island_rank < regions_.size(); ++island_rank)
      starts_[island_rank] = address_of(of(island_rank));
  }

  std::byte* of(int island_rank) const noexcept { return regions_[island_rank].memory.get(); }
  const std::uintptr_t* starts() const noexcept { return starts_.begin(); }
  std::size_t bytes() const noexcept { return regions_[0].size; }

 private:
  table<region> regions_;
  table<std::uintptr_t> starts_;
};

}  // namespace plenum::detail
