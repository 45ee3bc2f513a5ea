#pragma once

#include <plenum/memory/region.hpp>

#include <algorithm>
#include <cstddef>
#include <utility>

namespace plenum::detail {

/// Temporary storage that calls reuse. When it grows, the smaller allocations are kept, since a
/// graph or a call in flight may still use them.
class growing_region {
 public:
  template <class Allocate>
  std::byte* reserve(std::size_t bytes, const Allocate& allocate) {
    if (bytes > current_.size) {
      region larger = allocate(std::max(bytes, 2 * current_.size));
      held_bytes_ += larger.size;
      std::byte* const start = larger.memory.get();
      larger.memory = {start,
                       [held = larger.memory, outgrown = current_.memory](std::byte* /*start*/) {}};
      current_ = std::move(larger);
    }
    return current_.memory.get();
  }

  std::size_t held_bytes() const noexcept { return held_bytes_; }

 private:
  region current_;
  std::size_t held_bytes_ = 0;
};

}  // namespace plenum::detail
