#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/util/bytes.hpp>

#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace plenum::detail {

/// Whether the CPU can read `address`. This detects a span of GPU memory without calling CUDA.
inline bool is_readable(const void* address) {
  // CUDA reserves addresses in aligned ranges of 2 MiB or more, so one answer holds for a range.
  constexpr std::size_t remembered = 16;
  static thread_local std::uintptr_t readable_ranges[remembered] = {};
  const std::uintptr_t range = address_of(address) / (2 * mebibyte) + 1;
  if (readable_ranges[range % remembered] == range) return true;

  // Linux reads the signal mask before it rejects the invalid request, so this only probes.
  constexpr std::size_t mask_bytes = 8;
  constexpr int no_such_request = -1;
  syscall(SYS_rt_sigprocmask, no_such_request, address_of(address) / mask_bytes * mask_bytes,
          nullptr, mask_bytes);
  if (errno == EFAULT) return false;
  readable_ranges[range % remembered] = range;
  return true;
}

/// Throws `invalid_argument` unless `count` is 0 or the CPU can read `data`.
inline void require_readable(const void* data, std::size_t count, std::string_view role,
                             std::string_view remedy) {
  if (count != 0 && !is_readable(data)) [[unlikely]] {
    throw_invalid_argument("the ", role, " is not in host memory; ", remedy);
  }
}

}  // namespace plenum::detail
