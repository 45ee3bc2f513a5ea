#pragma once

#include <plenum/memory/buffer_traits.hpp>
#include <plenum/memory/space.hpp>

#include <cstddef>

namespace plenum {
namespace detail {

template <class T, class Space>
class space_span {
 public:
  using space_type = Space;

  constexpr space_span(T* data, std::size_t size) noexcept : data_(data), size_(size) {}

  constexpr T* data() const noexcept { return data_; }
  constexpr std::size_t size() const noexcept { return size_; }

 private:
  T* data_;
  std::size_t size_;
};

}  // namespace detail

/// A buffer of `size` elements of host memory, which it does not own.
template <class Pointer>
constexpr auto host_span(Pointer data, std::size_t size) noexcept {
  return detail::space_span<detail::pointee_t<Pointer>, host_space>(detail::unwrap(data), size);
}

/// A buffer of `size` elements of device memory, which it does not own.
template <class Pointer>
constexpr auto device_span(Pointer data, std::size_t size) noexcept {
  return detail::space_span<detail::pointee_t<Pointer>, device_space>(detail::unwrap(data), size);
}

}  // namespace plenum
