#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/util/text.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace plenum::detail {

/// Names the ranks that a `shrink` is meant for. They wait for no other, and meet only each other.
struct membership_id {
  std::uint32_t size = 0;
  std::uint32_t digest = 0;

  friend bool operator==(const membership_id&, const membership_id&) = default;
};

/// Those ranks, as one of them knows them.
class membership {
 public:
  membership() = default;

  membership(const std::vector<int>& excluded, int rank, int ranks)
      : marks_(static_cast<std::size_t>(ranks), '1') {
    for (const int other : excluded) {
      if (other < 0 || other >= ranks || other == rank) {
        throw_invalid_argument("rank ", rank, " cannot shrink without rank ", other,
                               "; name others, from 0 to ", ranks - 1);
      }
      marks_[static_cast<std::size_t>(other)] = '0';
    }
    membership_id_ = {static_cast<std::uint32_t>(std::count(marks_.begin(), marks_.end(), '1')),
                      static_cast<std::uint32_t>(digest(marks_) >> 16)};
  }

  bool has(int rank) const { return marks_[static_cast<std::size_t>(rank)] == '1'; }
  detail::membership_id membership_id() const noexcept { return membership_id_; }

 private:
  std::string marks_;
  detail::membership_id membership_id_;
};

}  // namespace plenum::detail
