#pragma once

#include <plenum/memory/space.hpp>

#include <concepts>
#include <cstddef>
#include <iterator>
#include <type_traits>
#include <utility>

namespace plenum {
namespace detail {

template <class Pointer>
concept fancy_pointer = std::is_pointer_v<decltype(std::declval<const Pointer&>().get())>;

template <class T>
constexpr T* unwrap(T* pointer) noexcept {
  return pointer;
}

template <fancy_pointer Pointer>
constexpr auto* unwrap(const Pointer& pointer) noexcept {
  return pointer.get();
}

template <class Pointer>
using pointee_t = std::remove_pointer_t<decltype(unwrap(std::declval<Pointer>()))>;

template <class Buffer>
concept strided = requires(Buffer& view) { view.stride(); } || requires(Buffer& view) {
  view.stride(0);
} || requires(Buffer& view) { view.strides(); };

}  // namespace detail

/// Contiguous elements: an array, or anything with `data()` and `size()`. `data()` may return a
/// fancy pointer with `get()`, as Thrust's vectors do.
template <class Buffer>
concept contiguous_buffer = !detail::strided<Buffer> && requires(Buffer& buffer) {
  detail::unwrap(std::data(buffer));
  { std::size(buffer) } -> std::convertible_to<std::size_t>;
};

namespace detail {

template <class Buffer>
using data_t = decltype(std::data(std::declval<Buffer&>()));

/// The buffer's element, `const` if the buffer is read-only.
template <class Buffer>
using buffer_element_t = pointee_t<data_t<Buffer>>;

template <class Buffer>
auto* data_of(Buffer& buffer) {
  return unwrap(std::data(buffer));
}

template <class Buffer>
concept standard_allocated =
    std::same_as<typename Buffer::allocator_type, std::allocator<typename Buffer::value_type>>;

template <class Buffer>
concept held_inline = std::is_array_v<Buffer> || requires { sizeof(std::tuple_size<Buffer>); };

/// The memory space that a buffer's type implies, or `Otherwise` if the type does not tell.
template <class Buffer, class Otherwise>
constexpr auto space_of() {
  using plain = std::remove_cvref_t<Buffer>;
  if constexpr (requires { requires memory_space<typename plain::space_type>; }) {
    return typename plain::space_type{};
  } else if constexpr (fancy_pointer<data_t<Buffer>>) {
    // A pointer that dereferences to a proxy, like `thrust::device_ptr`, points to device memory.
    constexpr bool proxied = !std::is_reference_v<decltype(*std::declval<data_t<Buffer>>())>;
    return std::conditional_t<proxied, device_space, Otherwise>{};
  } else {
    return std::conditional_t<standard_allocated<plain> || held_inline<plain>, host_space,
                              Otherwise>{};
  }
}

/// A buffer whose type shows that it is in device memory.
template <class Buffer>
concept on_device = contiguous_buffer<Buffer> &&
                    std::same_as<decltype(space_of<Buffer, host_space>()), device_space>;

}  // namespace detail

/// A buffer that may be in `Space`. If its type does not tell, as with a span, it is accepted.
template <class Buffer, class Space>
concept buffer_in =
    contiguous_buffer<Buffer> && std::same_as<decltype(detail::space_of<Buffer, Space>()), Space>;

}  // namespace plenum
