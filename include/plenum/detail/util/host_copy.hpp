#pragma once

#include <plenum/detail/util/bytes.hpp>

#include <cstddef>
#include <cstring>

namespace plenum::detail {

/// Copies payload on the host. The pointers may be null if `bytes` is 0.
///
/// On AMD Zen 3 and 4, `memcpy` is 15 times slower if `to` lies 1 to 31 bytes further into its page
/// than `from`. That is typical of copies between a large `malloc` block and shared memory, so such
/// a copy goes one cache line at a time.
inline void host_copy(std::byte* to, const std::byte* from, std::size_t bytes) {
  const std::size_t lead = (address_of(to) - address_of(from)) % (4 * kibibyte);
  const std::size_t by_lines = lead != 0 && lead < 32 ? bytes - bytes % cache_line : 0;
  for (std::size_t at = 0; at < by_lines; at += cache_line) {
    std::memcpy(to + at, from + at, cache_line);
  }
  if (by_lines != bytes) std::memcpy(to + by_lines, from + by_lines, bytes - by_lines);
}

}  // namespace plenum::detail
