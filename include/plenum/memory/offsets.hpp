#pragma once

#include <plenum/memory/index_list.hpp>

#include <cstddef>
#include <initializer_list>
#include <vector>

namespace plenum {
namespace detail {
struct block_starts;
}  // namespace detail

/// Where the block of each rank starts in a `_v` call, in elements, if they are not one after
/// another.
class offsets {
 public:
  /// For the one buffer that has blocks.
  offsets(std::initializer_list<std::size_t> starts) : first_(starts) {}

  /// The same from any range of integers.
  explicit offsets(const detail::index_list& starts) : first_(starts.copy()) {}

  /// For the input and the output of `all_to_all_v`. Either may be empty.
  offsets(const detail::index_list& in, const detail::index_list& out)
      : first_(in.copy()), second_(out.copy()), are_two_(true) {}

 private:
  friend detail::block_starts;

  std::vector<std::size_t> first_;
  std::vector<std::size_t> second_;
  bool are_two_ = false;
};

}  // namespace plenum
