#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/enqueue/group_queue.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/memory/buffer_traits.hpp>

#include <cstddef>
#include <initializer_list>
#include <iterator>
#include <memory>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

namespace plenum::detail {

/// Passed as the input of an in-place call.
struct same_as_output {};

template <class In, class Out>
using input_type = std::conditional_t<std::is_same_v<In, same_as_output>, Out, In>;

/// Keeps buffers alive that were passed as temporaries to a call that runs later, in a group or
/// with `async`.
class temporaries {
 public:
  explicit temporaries(bool is_async) noexcept : is_async_(is_async) {}

  /// The elements of `buffer`. If they would be destroyed at the end of the caller's statement,
  /// they are moved or copied into `owner()` first.
  template <class Buffer>
  std::span<buffer_element_t<Buffer>> elements_of(Buffer&& buffer) {
    if constexpr (!std::is_lvalue_reference_v<Buffer>) {
      if (may_own_elements(buffer) && (is_async_ || group_queue::current() != nullptr)) {
        return take(std::forward<Buffer>(buffer));
      }
    }
    return {data_of(buffer), static_cast<std::size_t>(std::size(buffer))};
  }

  /// The elements of a call's input and output, as a pair.
  template <class In, class Out>
  auto elements_of(In&& in, Out&& out) {
    if constexpr (std::is_same_v<In, same_as_output>) {
      const auto both = elements_of(std::forward<Out>(out));
      return std::pair{both, both};
    } else {
      return std::pair{elements_of(std::forward<In>(in)), elements_of(std::forward<Out>(out))};
    }
  }

  const std::shared_ptr<const void>& owner() const noexcept { return owner_; }

 private:
  /// An `initializer_list` looks like a span, but its elements die with the caller's statement.
  template <class Buffer>
  static constexpr bool is_list =
      std::is_same_v<std::remove_const_t<Buffer>,
                     std::initializer_list<std::remove_const_t<buffer_element_t<Buffer>>>>;

  /// False only for a view: a type with a trivial destructor whose elements lie outside the object.
  template <class Buffer>
  static bool may_own_elements(Buffer& buffer) {
    return !std::is_trivially_destructible_v<Buffer> || is_list<Buffer> ||
           overlap(data_of(buffer), 1, std::addressof(buffer), sizeof(Buffer));
  }

  template <class Buffer>
  std::span<buffer_element_t<Buffer>> take(Buffer&& buffer) {
    using plain = std::remove_const_t<Buffer>;
    if constexpr (is_list<Buffer>) {
      using value = buffer_element_t<Buffer>;
      const auto copy = take(std::vector<raw_array<value, 1>>(buffer.size()));
      for (std::size_t i = 0; value& next : buffer) copy[i++].set(0, next);
      return {reinterpret_cast<value*>(copy.data()), copy.size()};
    } else if constexpr (std::is_constructible_v<plain, Buffer> && !std::is_array_v<plain>) {
      struct link {
        link(Buffer&& from, std::shared_ptr<const void> before)
            : kept(std::move(from)), earlier(std::move(before)) {}

        Buffer kept;
        std::shared_ptr<const void> earlier;
      };
      const auto made = std::make_shared<link>(std::forward<Buffer>(buffer), owner_);
      owner_ = made;
      return elements_of(made->kept);
    } else {
      throw_invalid_argument(
          "this call runs later, but its buffer is a temporary that cannot be moved; pass a named "
          "one that lives until then");
    }
  }

  bool is_async_;
  std::shared_ptr<const void> owner_;
};

}  // namespace plenum::detail
