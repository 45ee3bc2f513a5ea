#pragma once

#include <plenum/memory/buffer_traits.hpp>
#include <plenum/memory/space.hpp>

#include <concepts>
#include <cstddef>

namespace plenum {
namespace detail {

template <class T, class Space>
class space_span {
 public:
  /// Where the elements live.
  using space_type = Space;

  /// An empty span.
  space_span() = default;

  /// `size` elements starting at `data`, which may be a fancy pointer.
  template <class Pointer>
    requires std::convertible_to<pointee_t<Pointer> (*)[], T (*)[]>
  constexpr space_span(Pointer data, std::size_t size) noexcept
      : data_(unwrap(data)), size_(size) {}

  /// The first element.
  constexpr T* data() const noexcept { return data_; }

  /// The number of elements.
  constexpr std::size_t size() const noexcept { return size_; }

 private:
  T* data_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace detail

/// A non-owning view of host memory: `host_span(p, n)`.
template <class T>
struct host_span : detail::space_span<T, host_space> {
  using detail::space_span<T, host_space>::space_span;
};

template <class Pointer>
host_span(Pointer, std::size_t) -> host_span<detail::pointee_t<Pointer>>;

/// A non-owning view of device memory: `device_span(p, n)`.
template <class T>
struct device_span : detail::space_span<T, device_space> {
  using detail::space_span<T, device_space>::space_span;
};

template <class Pointer>
device_span(Pointer, std::size_t) -> device_span<detail::pointee_t<Pointer>>;

}  // namespace plenum
