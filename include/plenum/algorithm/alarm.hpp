#pragma once

#include <plenum/core/config.hpp>
#include <plenum/core/error.hpp>

#include <cstdint>

namespace plenum::detail {

/// A word in host memory that is zero while all is well. An island has one that its hosts raise,
/// and after it one for the kernels of each rank.
using alarm_word = std::uint64_t;

/// Why a kernel gave up.
struct kernel_report {
  errc code;
  int peer;
  std::uint32_t call;

  PLENUM_HOST_DEVICE constexpr alarm_word encode() const {
    return alarm_word{call} << 32 | static_cast<alarm_word>(peer) << 8 |
           static_cast<alarm_word>(code);
  }

  static constexpr kernel_report decode(alarm_word word) {
    return {static_cast<errc>(word & 0xffU), static_cast<int>((word >> 8) & 0xffffffU),
            static_cast<std::uint32_t>(word >> 32)};
  }
};

}  // namespace plenum::detail
