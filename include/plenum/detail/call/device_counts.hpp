#pragma once

#include <plenum/core/config.hpp>
#include <plenum/detail/util/bytes.hpp>

#include <cstddef>
#include <cstdint>

namespace plenum::detail {

/// The counts of an `all_to_all_v` that only the GPU knows. They are integers of any width.
struct device_counts {
  const void* sent;
  void* received;
  std::size_t element_bytes;
  std::size_t input_bytes;
  std::size_t output_bytes;
  std::uint8_t sent_width;
  std::uint8_t received_width;
  bool sent_is_signed;

  /// The bytes for `peer`. A count that is negative or far too large gives more than `input_bytes`.
  PLENUM_HOST_DEVICE std::size_t length_for(int peer) const {
    std::uint64_t count = 0;
    visit(sent_width, [&](auto zero) { count = static_cast<const decltype(zero)*>(sent)[peer]; });
    const bool is_negative = sent_is_signed && count >> (8 * sent_width - 1) != 0;
    return (is_negative || count > input_bytes ? input_bytes + 1 : count) * element_bytes;
  }

  PLENUM_HOST_DEVICE void set_length_from(int peer, std::size_t bytes) const {
    visit(received_width, [&](auto zero) {
      static_cast<decltype(zero)*>(received)[peer] =
          static_cast<decltype(zero)>(bytes / element_bytes);
    });
  }

 private:
  template <class Visit>
  PLENUM_HOST_DEVICE static void visit(std::size_t width, const Visit& with_zero) {
    if (width == 1) with_zero(std::uint8_t{});
    if (width == 2) with_zero(std::uint16_t{});
    if (width == 4) with_zero(std::uint32_t{});
    if (width == 8) with_zero(std::uint64_t{});
  }
};

}  // namespace plenum::detail
