#pragma once

namespace plenum::detail {

/// Starts to take a cache line away from the cores that have read it. Otherwise the first atomic
/// operation after a store to that line would wait for them.
inline void prefetch_for_store(const void* place) noexcept {
#if defined(__x86_64__)
  // Unless the program is compiled with -mprfchw, the builtin only reads.
  asm volatile("prefetchw (%0)" : : "r"(place));
#else
  __builtin_prefetch(place, 1);
#endif
}

}  // namespace plenum::detail
