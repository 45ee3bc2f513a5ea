#pragma once

#include <plenum/detail/util/bytes.hpp>

#include <bit>
#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <utility>

namespace plenum::detail {

/// Finds one of many ranges of memory that overlaps a given one, in logarithmic time. It sorts the
/// ranges by the power of two of their length, and then by address. Within one such class, only a
/// range that starts shortly before an address can reach it.
template <class Value>
class range_index {
  using key = std::pair<int, std::uintptr_t>;
  using map = std::multimap<key, std::pair<std::size_t, Value>>;

 public:
  using place = typename map::iterator;

  place add(std::span<const std::byte> range, Value value) {
    return ranges_.insert(
        {{static_cast<int>(std::bit_width(range.size())), address_of(range.data())},
         {range.size(), value}});
  }
  void remove(place added) noexcept { ranges_.erase(added); }
  void clear() noexcept { ranges_.clear(); }

  /// The value of some range that overlaps `wanted`, or `Value()`.
  Value find(std::span<const std::byte> wanted) const {
    if (wanted.empty()) return {};
    const std::uintptr_t begin = address_of(wanted.data());
    for (auto next = ranges_.lower_bound({1, 0}); next != ranges_.end();) {
      const int width = next->first.first;
      const key end{width, begin + wanted.size()};
      next = ranges_.lower_bound({width, begin - lesser(begin, std::uintptr_t{1} << width)});
      for (; next != ranges_.end() && next->first < end; ++next) {
        if (next->first.second + next->second.first > begin) return next->second.second;
      }
      next = ranges_.lower_bound({width + 1, 0});
    }
    return {};
  }

 private:
  map ranges_;
};

}  // namespace plenum::detail
