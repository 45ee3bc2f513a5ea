#pragma once

#include <plenum/core/config.hpp>
#include <plenum/core/error.hpp>

#include <cstdint>
#include <string>
#include <string_view>

namespace plenum::detail {

/// An abort flag: a word in host memory that is zero until something fails. An island has one that
/// host threads set, followed by one for the kernels of each rank.
using abort_word = std::uint64_t;

/// Bad arguments that are found only while a kernel or a channel operation runs.
enum class misuse {
  send_counts,
  receive_counts,
  no_such_link,
  past_the_end,
  unmapped,
  no_room,
  zero_flag,

  // These come with `misuse_values`.
  no_such_expert,
  too_many_rows,
  too_few_results,
  other_tokens
};

struct misuse_values {
  std::int64_t first = 0;
  std::int64_t second = 0;
  std::int64_t third = 0;
};

/// The end of a sentence about the rank.
inline std::string describe(misuse fault, const misuse_values& values = {}) {
  const auto [first, second, third] = values;
  switch (fault) {
    case misuse::no_such_expert:
      return concat("has the expert id ", first, " for token ", second,
                    ", but the experts are 0 to ", third - 1, ", and -1 drops a choice");
    case misuse::too_many_rows:
      return concat("is sent ", first, " rows, but max_rows is ", second, "; raise it");
    case misuse::too_few_results:
      return concat("combines ", first, " rows of results, but has received ", second);
    case misuse::other_tokens:
      return concat("combines ", first, " tokens, but its last dispatch had ", second);
    default: break;
  }
  constexpr std::string_view texts[] = {
      "has send counts that exceed its input",
      "is sent more than its output holds; pass a larger one",
      "names a peer or a line that its channel lacks",
      "reaches past the end of a channel's elements or packets",
      "gets from, or sends packets to, a peer that it does not map; ask is_mapped(), and use put",
      "has more blocks or items than its all_reduce_channel was made for",
      "gives packets the flag 0, which they bear before any is sent; count flags from 1"};
  return std::string(texts[static_cast<int>(fault)]);
}

/// Why a kernel gave up, which it stores in its rank's abort flag.
struct kernel_report {
  /// The call number that a user's own kernel reports.
  static constexpr std::uint32_t no_call = ~std::uint32_t{0};

  /// These take the place of a call number. The details are in the rank's `kernel_status`.
  static constexpr std::uint32_t last_noted = no_call - 1;
  static constexpr std::uint32_t message = no_call - 2;
  static constexpr std::uint32_t block_length = no_call - 3;

  errc code;
  int peer;  ///< With `invalid_argument`, this holds the `misuse` instead.
  std::uint32_t call;

  PLENUM_HOST_DEVICE constexpr abort_word encode() const {
    return abort_word{call} << 32 | static_cast<abort_word>(peer) << 8 |
           static_cast<abort_word>(code);
  }

  static constexpr kernel_report decode(abort_word word) {
    return {static_cast<errc>(word & 0xffU), static_cast<int>((word >> 8) & 0xffffffU),
            static_cast<std::uint32_t>(word >> 32)};
  }
};

}  // namespace plenum::detail
