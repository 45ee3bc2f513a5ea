#pragma once

#include <plenum/core/error.hpp>
#include <plenum/core/text.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace plenum::detail {

/// Names the ranks that a `shrink` is meant for. They wait for no other, and meet only each other.
struct party {
  std::uint32_t size = 0;
  std::uint32_t digest = 0;

  friend bool operator==(const party&, const party&) = default;
};

/// Those ranks, as one of them knows them.
class guest_list {
 public:
  guest_list() = default;

  guest_list(const std::vector<int>& excluded, int rank, int ranks)
      : marks_(static_cast<std::size_t>(ranks), '1') {
    for (const int other : excluded) {
      if (other < 0 || other >= ranks || other == rank) {
        refuse("rank ", rank, " cannot shrink without rank ", other, "; name others, from 0 to ",
               ranks - 1);
      }
      marks_[static_cast<std::size_t>(other)] = '0';
    }
    party_ = {static_cast<std::uint32_t>(std::count(marks_.begin(), marks_.end(), '1')),
              static_cast<std::uint32_t>(digest(marks_) >> 16)};
  }

  bool has(int rank) const { return marks_[static_cast<std::size_t>(rank)] == '1'; }
  detail::party party() const noexcept { return party_; }

 private:
  std::string marks_;
  detail::party party_;
};

}  // namespace plenum::detail
