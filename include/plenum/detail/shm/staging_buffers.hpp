#pragma once

#include <plenum/detail/util/bytes.hpp>
#include <plenum/detail/util/table.hpp>
#include <plenum/memory/region.hpp>

#include <cstddef>
#include <cstdint>
#include <utility>

namespace plenum::detail {

/// The staging buffer of every rank of an island, with a table of their addresses for reductions.
class staging_buffers {
 public:
  explicit staging_buffers(table<region> all) : regions_(std::move(all)), starts_(regions_.size()) {
    for (int peer = 0; peer < regions_.size(); ++peer) starts_[peer] = address_of(of(peer));
  }

  std::byte* of(int peer) const noexcept { return regions_[peer].memory.get(); }
  const std::uintptr_t* starts() const noexcept { return starts_.begin(); }
  std::size_t bytes() const noexcept { return regions_[0].size; }

 private:
  table<region> regions_;
  table<std::uintptr_t> starts_;
};

}  // namespace plenum::detail
