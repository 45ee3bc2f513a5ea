#pragma once

#include <plenum/detail/util/bytes.hpp>
#include <plenum/detail/util/host_copy.hpp>

#include <cstddef>

// An ordinary store first reads its cache line. For an output too large for the caches, that costs
// a third of the memory bandwidth. Streaming (non-temporal) stores skip the read, but a release
// store does not order them, so they need a fence of their own.

namespace plenum::detail {

/// A scope in which a thread may use streaming stores. The destructor issues their fence.
class streaming_stores {
 public:
  /// The least output worth streaming. With its inputs, it fills a typical last-level cache.
  static constexpr std::size_t least_bytes = 16 * mebibyte;

  /// Whether a store at `to` can stream.
  static bool can_stream(const std::byte* to) { return address_of(to) % 16 == 0; }

  /// The bytes from `to` up to the next cache line.
  static std::size_t head_of(const std::byte* to) { return (0 - address_of(to)) % cache_line; }

  explicit streaming_stores(bool wanted) : wanted_(wanted) {}
  streaming_stores(const streaming_stores&) = delete;
  streaming_stores& operator=(const streaming_stores&) = delete;
  explicit operator bool() const { return wanted_; }

  /// Copies, by streaming if that is wanted.
  void put(std::byte* to, const std::byte* from, std::size_t bytes) const {
    wanted_ ? copy(to, from, bytes) : host_copy(to, from, bytes);
  }

#if defined(__x86_64__) && !defined(__CUDA_ARCH__)
  ~streaming_stores() {
    if (wanted_) asm volatile("sfence" ::: "memory");
  }

  [[gnu::noinline]] static void copy(std::byte* to, const std::byte* from, std::size_t bytes) {
    using vector [[gnu::vector_size(16), gnu::may_alias]] = long long;
    const std::size_t lines = can_stream(to) ? bytes / cache_line * cache_line : 0;
    for (std::size_t at = 0; at < lines; at += cache_line) {
      // A load stalls behind an earlier store to the same page offset, so all loads come first.
      const auto part = [&](std::size_t i) {
        return load_as<vector>(from + at + i * sizeof(vector));
      };
      auto* const line = reinterpret_cast<vector*>(to + at);
      asm("movntdq %4, %0; movntdq %5, %1; movntdq %6, %2; movntdq %7, %3"
          : "=m"(line[0]), "=m"(line[1]), "=m"(line[2]), "=m"(line[3])
          : "x"(part(0)), "x"(part(1)), "x"(part(2)), "x"(part(3)));
    }
    host_copy(to + lines, from + lines, bytes - lines);
  }
#else
  ~streaming_stores() = default;

  static void copy(std::byte* to, const std::byte* from, std::size_t bytes) {
    host_copy(to, from, bytes);
  }
#endif

 private:
  bool wanted_;
};

/// Prefetches the cache line `ahead` bytes past `place`. That address need not be valid.
inline void prefetch(const std::byte* place, std::size_t ahead) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  __builtin_prefetch(reinterpret_cast<const void*>(address_of(place) + ahead));
}

/// Prefetches `bytes` from there into the L2 cache, which can have many misses outstanding.
inline void prefetch(const std::byte* place, std::size_t ahead, std::size_t bytes) {
  for (std::size_t at = ahead; at < ahead + bytes; at += cache_line) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    __builtin_prefetch(reinterpret_cast<const void*>(address_of(place) + at), 0, 2);
  }
}

}  // namespace plenum::detail
