#pragma once

#include <plenum/memory/buffer_traits.hpp>
#include <plenum/op/element.hpp>

#include <concepts>
#include <iterator>
#include <type_traits>

namespace plenum::detail {

/// An argument that the caller meant as a buffer, even if it is not a valid one.
template <class T>
concept sized = requires(T& candidate) { std::size(candidate); };

template <class T>
concept scalar_value =
    std::is_arithmetic_v<std::remove_cvref_t<T>> || std::is_enum_v<std::remove_cvref_t<T>>;

/// Whether `In` and `Out` suit a call in `Space`; if not, a `static_assert` says why. Callers
/// compile the rest of the call only if this is true, so that one mistake gives one message.
template <class Space, class In, class Out, bool Writes = true, bool AreAlike = true>
consteval bool check_buffer_types() {
  constexpr bool contiguous = contiguous_buffer<In> && contiguous_buffer<Out>;
  constexpr bool has_scalar = scalar_value<In> || scalar_value<Out>;
  static_assert(!has_scalar,
                "plenum: a single value is no buffer; pass host_span(&value, 1), or call "
                "all_reduce_value(comm, value), which returns the result");
  static_assert(
      contiguous || has_scalar,
      "plenum: a buffer needs data() and size() over contiguous elements; std::vector<bool> and "
      "strided views have none. For a pointer, pass host_span(p, n) or device_span(p, n), and for "
      "a single value host_span(&value, 1)");
  if constexpr (contiguous) {
    using in_element = std::remove_const_t<buffer_element_t<In>>;
    using out_element = buffer_element_t<Out>;
    constexpr bool writable = !Writes || !std::is_const_v<out_element>;
    constexpr bool alike = !AreAlike || std::same_as<in_element, std::remove_const_t<out_element>>;
    constexpr bool in_space = buffer_in<In, Space> && buffer_in<Out, Space>;
    static_assert(writable, "plenum: the output buffer is const");
    static_assert(alike, "plenum: input and output must have the same element type");
    static_assert(
        in_space,
        "plenum: the buffer is in the other memory space; a device communicator takes device "
        "memory, and its host() takes host memory");
    static_assert(
        element<in_element>,
        "plenum: an element must be trivially copyable, or opt in through plenum::enable_element");
    return writable && alike && in_space && element<in_element>;
  }
  return false;
}

}  // namespace plenum::detail
