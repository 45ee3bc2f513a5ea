#pragma once

#include <plenum/core/error.hpp>

#include <sys/mman.h>

#include <cstddef>
#include <memory>

namespace plenum {

/// Memory that ranks share. It stays valid in this process while any copy of the region lives.
struct region {
  /// The first byte, and the share in its ownership. Null for an empty region.
  std::shared_ptr<std::byte> memory = {};

  /// The length in bytes.
  std::size_t size = 0;

  /// The GPU that holds the memory, by this process's numbering; -1 for host memory.
  int device = -1;
};

namespace detail {

/// Takes ownership of memory. `release` is a plain function, so that all kinds share one deleter.
inline region adopt(void* start, std::size_t size, void (*release)(void*, std::size_t),
                    int device = -1) {
  return {{static_cast<std::byte*>(start), [=](std::byte* memory) { release(memory, size); }},
          size,
          device};
}

/// Zeroed pages, which cost nothing until they are touched.
inline region allocate_host(std::size_t size) {
  if (size == 0) return {};
  void* const pages =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) throw_errno("cannot allocate ", size, " bytes of host memory");
  return adopt(pages, size, [](void* start, std::size_t length) { munmap(start, length); });
}

template <class T>
T* start_of(const region& whole) noexcept {
  return reinterpret_cast<T*>(whole.memory.get());
}

}  // namespace detail
}  // namespace plenum
