#pragma once

#include <plenum/detail/util/call_site.hpp>
#include <plenum/detail/util/readable.hpp>
#include <plenum/memory/buffer_traits.hpp>

#include <concepts>
#include <cstddef>
#include <initializer_list>
#include <iterator>
#include <span>
#include <type_traits>
#include <vector>

namespace plenum::detail {

template <class Range>
concept integer_range = !on_device<Range> && requires(const Range& range) {
  requires std::integral<std::remove_cvref_t<decltype(*std::begin(range))>>;
  std::end(range);
};

/// An argument with one number for each rank: a braced list, or any host range of integers.
class index_list {
 public:
  index_list() = default;

  // NOLINTBEGIN(*-explicit-*)
  index_list(std::initializer_list<std::size_t> numbers, call_site where = call_site::here())
      : viewed_(numbers.begin(), numbers.size()), site_(where) {}

  template <integer_range Range>
  index_list(const Range& numbers, call_site where = call_site::here()) : site_(where) {
    if constexpr (contiguous_buffer<const Range>) {
      require_readable(data_of(numbers), std::size(numbers), "list of counts or offsets",
                       "copy it there, or give all_to_all_v both lists as device_span(p, n)");
    }
    if constexpr (std::convertible_to<const Range&, std::span<const std::size_t>>) {
      viewed_ = numbers;
    } else {
      for (const auto number : numbers) own_.push_back(static_cast<std::size_t>(number));
    }
  }
  // NOLINTEND(*-explicit-*)

  std::span<const std::size_t> get() const noexcept {
    return own_.empty() ? viewed_ : std::span(own_);
  }
  std::vector<std::size_t> copy() const { return {get().begin(), get().end()}; }

  /// The call that this list was passed to.
  call_site site() const noexcept { return site_; }

 private:
  std::span<const std::size_t> viewed_;
  std::vector<std::size_t> own_;
  call_site site_;
};

}  // namespace plenum::detail
