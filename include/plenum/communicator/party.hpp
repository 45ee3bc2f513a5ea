#pragma once

#include <plenum/core/error.hpp>
#include <plenum/core/text.hpp>

#include <algorithm>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace plenum::detail {

/// The ranks that a `shrink` is meant for. They wait for no other, and meet only each other.
struct party {
  std::uint32_t size = 0;  ///< Or 0 for all that are left.
  std::uint32_t digest = 0;

  /// As `rank` of `ranks` names it.
  static party without(const std::vector<int>& excluded, int rank, int ranks) {
    if (excluded.empty()) return {};
    std::string members(static_cast<std::size_t>(ranks), '1');
    for (const int other : excluded) {
      if (other < 0 || other >= ranks || other == rank) {
        refuse("rank ", rank, " cannot shrink without rank ", other, "; name others, from 0 to ",
               ranks - 1);
      }
      members[static_cast<std::size_t>(other)] = '0';
    }
    return {static_cast<std::uint32_t>(std::count(members.begin(), members.end(), '1')),
            static_cast<std::uint32_t>(detail::digest(members) >> 16)};
  }

  bool is_complete(std::size_t present) const noexcept { return size != 0 && present >= size; }

  friend bool operator==(const party&, const party&) = default;
  friend auto operator<=>(const party&, const party&) = default;
};

}  // namespace plenum::detail
