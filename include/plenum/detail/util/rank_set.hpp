#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace plenum::detail {

/// A set of ranks, with a bit for each.
class rank_set {
 public:
  rank_set() = default;

  /// The ranks below `size`.
  static rank_set all(int size) {
    rank_set set;
    for (int rank = 0; rank < size; ++rank) set.add(rank);
    return set;
  }

  /// The inverse of `bytes`. Any bytes are a set.
  static rank_set from_bytes(std::string_view bytes) {
    rank_set set;
    set.bits_ = bytes.substr(0, bytes.find_last_not_of('\0') + 1);
    return set;
  }

  const std::string& bytes() const noexcept { return bits_; }

  void add(int rank) {
    const auto index = static_cast<std::size_t>(rank / 8);
    if (index >= bits_.size()) bits_.resize(index + 1);
    bits_[index] = static_cast<char>(byte(index) | 1U << rank % 8);
  }

  bool has(int rank) const noexcept {
    return rank >= 0 && (byte(static_cast<std::size_t>(rank / 8)) >> rank % 8 & 1) != 0;
  }

  bool empty() const noexcept { return bits_.empty(); }

  int count() const noexcept {
    int sum = 0;
    for (std::size_t i = 0; i < bits_.size(); ++i) sum += std::popcount(byte(i));
    return sum;
  }

  /// In rising order.
  std::vector<int> list() const {
    std::vector<int> ranks;
    for (int rank = 0; rank < 8 * std::ssize(bits_); ++rank) {
      if (has(rank)) ranks.push_back(rank);
    }
    return ranks;
  }

  friend rank_set operator|(const rank_set& a, const rank_set& b) {
    return combine(a, b, [](unsigned x, unsigned y) { return x | y; });
  }
  friend rank_set operator&(const rank_set& a, const rank_set& b) {
    return combine(a, b, [](unsigned x, unsigned y) { return x & y; });
  }
  friend rank_set operator-(const rank_set& a, const rank_set& b) {
    return combine(a, b, [](unsigned x, unsigned y) { return x & ~y; });
  }

  friend bool operator==(const rank_set&, const rank_set&) = default;

 private:
  unsigned byte(std::size_t index) const noexcept {
    return index < bits_.size() ? static_cast<unsigned char>(bits_[index]) : 0;
  }

  static rank_set combine(const rank_set& a, const rank_set& b,
                          unsigned (*op)(unsigned, unsigned)) {
    std::string bits(std::max(a.bits_.size(), b.bits_.size()), '\0');
    for (std::size_t i = 0; i < bits.size(); ++i) {
      bits[i] = static_cast<char>(op(a.byte(i), b.byte(i)));
    }
    return from_bytes(bits);
  }

  std::string bits_;  ///< Never ends in a zero, so equal sets have equal bytes.
};

}  // namespace plenum::detail
