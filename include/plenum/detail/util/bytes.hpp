#pragma once

#include <plenum/core/config.hpp>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <type_traits>

namespace plenum::detail {

inline constexpr std::size_t kibibyte = 1024;
inline constexpr std::size_t mebibyte = 1024 * kibibyte;
inline constexpr std::size_t cache_line = 64;

PLENUM_HOST_DEVICE constexpr std::size_t ceil_div(std::size_t value, std::size_t divisor) {
  return (value + divisor - 1) / divisor;
}

PLENUM_HOST_DEVICE constexpr std::size_t round_up(std::size_t value, std::size_t multiple) {
  return ceil_div(value, multiple) * multiple;
}

/// Replaces `std::min`, which kernels cannot call.
PLENUM_HOST_DEVICE constexpr std::size_t lesser(std::size_t a, std::size_t b) {
  return b < a ? b : a;
}

/// The fewest elements of `size` bytes that fill whole words of `word` bytes, a power of two.
PLENUM_HOST_DEVICE constexpr std::size_t elements_to_fill(std::size_t word, std::size_t size) {
  const std::size_t lowest_bit = size & (~size + 1);
  return word / lesser(word, lowest_bit);
}

PLENUM_HOST_DEVICE inline std::uintptr_t address_of(const void* pointer) {
  return reinterpret_cast<std::uintptr_t>(pointer);
}

inline bool overlap(const void* a, std::size_t a_bytes, const void* b, std::size_t b_bytes) {
  return a_bytes != 0 && b_bytes != 0 && address_of(a) < address_of(b) + b_bytes &&
         address_of(b) < address_of(a) + a_bytes;
}

/// The bytes of `count` values, which are writable unless the values are `const`.
template <class T>
auto raw_bytes(T* values, std::size_t count = 1) noexcept {
  using byte = std::conditional_t<std::is_const_v<T>, const std::byte, std::byte>;
  return std::span<byte>(reinterpret_cast<byte*>(values), count * sizeof(T));
}

template <std::size_t Bytes>
using unsigned_of = std::conditional_t<
    Bytes == 1, std::uint8_t,
    std::conditional_t<Bytes == 2, std::uint16_t,
                       std::conditional_t<Bytes == 4, std::uint32_t, std::uint64_t>>>;

/// Reads the bytes of a variable as a `T`. Elements need no default constructor, and may have been
/// written as another type of the same layout.
PLENUM_EITHER_SIDE
template <class T>
PLENUM_HOST_DEVICE T load_as(const void* from) {
  if constexpr (std::is_trivial_v<T> && std::is_default_constructible_v<T>) {
    T value;
    std::memcpy(&value, from, sizeof(T));
    return value;
  } else {
    alignas(T) std::byte copy[sizeof(T)];
    std::memcpy(copy, from, sizeof(T));
    return *reinterpret_cast<const T*>(copy);
  }
}

/// Writes the bytes of `value`, without its assignment operator.
template <class T>
PLENUM_HOST_DEVICE void store_as(void* to, const T& value) {
  std::memcpy(to, static_cast<const void*>(&value), sizeof(T));
}

/// A `T` as the widest words that its alignment allows. Otherwise nvcc copies it byte by byte.
template <class T>
struct alignas(T) [[gnu::may_alias]] words_of {
  using word = unsigned_of<alignof(T)>;
  word words[sizeof(T) / sizeof(word)];
};

/// `load_as` for an element of a buffer.
template <class T>
PLENUM_HOST_DEVICE T read_element(const std::byte* from) {
#if defined(__CUDA_ARCH__)
  const words_of<T> copy = *reinterpret_cast<const words_of<T>*>(from);
  return load_as<T>(&copy);
#else
  return load_as<T>(from);
#endif
}

/// `store_as` for an element of a buffer.
template <class T>
PLENUM_HOST_DEVICE void write_element(std::byte* to, const T& value) {
#if defined(__CUDA_ARCH__)
  *reinterpret_cast<words_of<T>*>(to) = load_as<words_of<T>>(&value);
#else
  store_as(to, value);
#endif
}

/// `Count` values of `T`, never constructed or assigned, only read and written as bytes.
template <class T, std::size_t Count, std::size_t Alignment = alignof(T)>
struct raw_array {
  static constexpr std::size_t alignment = Alignment < alignof(T) ? alignof(T) : Alignment;

  // Kept as words, because nvcc would give every byte a register of its own.
  using word = unsigned_of<lesser(alignment, sizeof(std::uint32_t))>;
  alignas(alignment) word words[ceil_div(Count * sizeof(T), sizeof(word))];

  PLENUM_HOST_DEVICE std::byte* bytes() { return reinterpret_cast<std::byte*>(words); }
  PLENUM_HOST_DEVICE T get(std::size_t i) const {
    return load_as<T>(reinterpret_cast<const std::byte*>(words) + i * sizeof(T));
  }
  PLENUM_HOST_DEVICE void set(std::size_t i, const T& value) {
    store_as(bytes() + i * sizeof(T), value);
  }
};

}  // namespace plenum::detail
