#pragma once

#include <plenum/detail/util/bytes.hpp>
#include <plenum/detail/util/text.hpp>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

// A digest of a value that is equal on all ranks if the value is. Hashing the raw bytes would not
// work, since padding is indeterminate.

namespace plenum::detail {

#if __has_builtin(__builtin_clear_padding)

template <class T>
void copy_without_padding(std::byte* to, const T& value) {
  T copy = value;
  __builtin_clear_padding(&copy);
  store_as(to, copy);
}

#elif __clang_major__ >= 15 && !defined(__NVCC__)

/// clang cannot clear padding, but from version 15 on it can call a function for each member of a
/// class.
struct member_copier {
  const void* whole;
  std::size_t size;
  std::byte* to;

  template <class T>
  void copy(const T& member) const {
    if constexpr (std::is_array_v<T>) {
      for (const auto& next : member) copy(next);
    } else if constexpr (std::is_class_v<T> || std::is_union_v<T>) {
      __builtin_dump_struct(&member, *this);  // NOLINT(readability-redundant-parentheses)
    } else if (const std::size_t at = reinterpret_cast<std::uintptr_t>(&member) - address_of(whole);
               at < size) {
      constexpr bool is_x87 = std::is_floating_point_v<T> && std::numeric_limits<T>::digits == 64;
      std::memcpy(to + at, static_cast<const void*>(&member), is_x87 ? 10 : sizeof(T));
    } else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
      // A bit-field arrives as a temporary with no known offset, so mix it into the first byte.
      *to = static_cast<std::byte>(31 * static_cast<std::uint64_t>(*to) +
                                   digest({reinterpret_cast<const char*>(&member), sizeof(T)}));
    }
  }

  // `__builtin_dump_struct` calls this like `printf`, with a member or a pointer to it last.
  template <class Member>
  void operator()(const char* /*format*/, const char* /*indent*/, const char* /*type*/,
                  const char* /*name*/, Member&& member) const {
    if constexpr (std::is_pointer_v<Member>) {
      copy(*member);
    } else {
      copy(member);
    }
  }
  template <class Bits>
  void operator()(const char* /*format*/, const char* /*indent*/, const char* /*type*/,
                  const char* /*name*/, std::size_t /*width*/, const Bits& bit_field) const {
    copy(bit_field);
  }
  void operator()(const char* /*format*/, const char* /*indent*/ = nullptr,
                  const char* /*type*/ = nullptr, const char* /*name*/ = nullptr) const {}
};

template <class T>
void copy_without_padding(std::byte* to, const T& value) {
  member_copier{&value, sizeof(T), to}.copy(value);
}

#else

template <class T>
void copy_without_padding(std::byte* to, const T& value) {
  if constexpr (std::has_unique_object_representations_v<T> || sizeof(T) == alignof(T)) {
    store_as(to, value);
  }
}

#endif

template <class T>
std::uint64_t value_digest(const T& value) {
  // The unused bytes of an `optional` or a `variant` are indeterminate, like padding.
  if constexpr (requires(T& other) { other.has_value(), other.reset(), *other; }) {
    return value.has_value() ? value_digest(*value) + 1 : 0;
  } else if constexpr (requires { value.valueless_by_exception(); }) {
    return visit([](const auto& held) { return value_digest(held); }, value) + value.index();
  } else if constexpr (requires { requires std::is_same_v<T, decltype(std::pair(value))>; }) {
    return value_digest(value.first) * 31 + value_digest(value.second);
  } else {
    std::byte bytes[sizeof(T)] = {};
    copy_without_padding(bytes, value);
    return digest({reinterpret_cast<const char*>(bytes), sizeof(T)});
  }
}

}  // namespace plenum::detail
