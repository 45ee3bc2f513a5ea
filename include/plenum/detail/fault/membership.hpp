#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/util/text.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace plenum::detail {

/// The size and hash of a `membership`. Ranks shrink together only if their ids are equal.
struct membership_id {
  std::uint32_t size = 0;
  std::uint32_t digest = 0;

  friend bool operator==(const membership_id&, const membership_id&) = default;
};

/// The ranks that a `shrink` is meant to keep. They do not wait for any other rank.
class membership {
 public:
  membership() = default;

  membership(const std::vector<int>& excluded, int rank, int ranks)
      : is_member_(static_cast<std::size_t>(ranks), '1') {
    for (const int other : excluded) {
      if (other < 0 || other >= ranks || other == rank) {
        throw_invalid_argument("rank ", rank, " cannot shrink without rank ", other,
                               "; name others, from 0 to ", ranks - 1);
      }
      is_member_[static_cast<std::size_t>(other)] = '0';
    }
    id_ = {static_cast<std::uint32_t>(std::count(is_member_.begin(), is_member_.end(), '1')),
           static_cast<std::uint32_t>(digest(is_member_) >> 16)};
  }

  bool has(int rank) const { return is_member_[static_cast<std::size_t>(rank)] == '1'; }
  detail::membership_id membership_id() const noexcept { return id_; }

 private:
  std::string is_member_;  ///< '0' or '1' for each rank.
  detail::membership_id id_;
};

}  // namespace plenum::detail
