#pragma once

#include <plenum/memory/index_list.hpp>

#include <cstddef>
#include <initializer_list>
#include <vector>

namespace plenum {
namespace detail {
struct block_starts;
}  // namespace detail

/// Where each rank's block starts in a `_v` call, in elements. Needed only if the blocks are not
/// packed one after another.
class offsets {
 public:
  /// For a call in which only one buffer is divided into blocks.
  offsets(std::initializer_list<std::size_t> starts) : first_(starts) {}

  /// Like the constructor above, from any range of integers.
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
