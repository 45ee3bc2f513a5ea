#pragma once

#include <cstddef>
#include <memory>

namespace plenum {

/// Memory that ranks share. It stays valid in this process while any copy of the region lives. New
/// fields are only ever added at the end.
struct region {
  /// Points to the first byte, and shares ownership of the memory. Null for an empty region.
  std::shared_ptr<std::byte> memory = {};

  /// The length in bytes.
  std::size_t size = 0;

  /// The GPU that holds the memory, by this process's numbering; -1 for host memory.
  int device = -1;

  /// Whether it is host memory that kernels can access.
  bool pinned = false;

  /// The anonymous file behind host memory, until it has been shared with other processes.
  std::shared_ptr<const int> descriptor = {};
};

namespace detail {

/// Takes ownership of memory. `release` is a plain function, so that all kinds share one deleter.
inline region adopt(void* start, std::size_t size, void (*release)(void*, std::size_t),
                    int device = -1) {
  return {{static_cast<std::byte*>(start), [=](std::byte* memory) { release(memory, size); }},
          size,
          device};
}

template <class T>
T* start_of(const region& whole) noexcept {
  return reinterpret_cast<T*>(whole.memory.get());
}

}  // namespace detail
}  // namespace plenum
