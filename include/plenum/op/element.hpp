#pragma once

#include <plenum/detail/util/bytes.hpp>
#include <plenum/op/codes.hpp>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

// CUDA's small floats are only declared, so that files which do not use them need not parse them.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
struct __half;
struct __half2;
struct __nv_bfloat16;
struct __nv_bfloat162;
struct __nv_fp8_e4m3;
struct __nv_fp8_e5m2;
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

namespace plenum {

/// Whether copying the bytes of a `T` copies its value. Specialise it as `true` for a type of which
/// that holds although it is not formally trivially copyable.
template <class T>
inline constexpr bool enable_element = std::is_trivially_copyable_v<T>;

template <class First, class Second>
inline constexpr bool enable_element<std::pair<First, Second>> =
    enable_element<First> && enable_element<Second>;

template <>
inline constexpr bool enable_element<__half2> = true;

template <>
inline constexpr bool enable_element<__nv_bfloat162> = true;

/// A type that collectives can carry.
template <class T>
concept element = std::is_object_v<T> && !std::is_array_v<T> && enable_element<std::remove_cv_t<T>>;

namespace detail {

template <class T, class... Candidates>
concept one_of = (std::same_as<T, Candidates> || ...);

template <class T>
concept small_float = one_of<T, __half, __nv_bfloat16, __nv_fp8_e4m3, __nv_fp8_e5m2>;

template <class T>
concept integer = std::integral<T> && !std::same_as<T, bool> && sizeof(T) <= sizeof(std::uint64_t);

/// The complex numbers of the standard library, libcu++ and Thrust, which share a layout.
template <class T>
concept complex_number = one_of<typename T::value_type, float, double> &&
                         sizeof(T) == 2 * sizeof(typename T::value_type) && requires(const T& z) {
                           z.real();
                           z.imag();
                         };

template <class T>
consteval element_code element_code_of() {
  using enum element_code;
  if constexpr (integer<T>) {
    constexpr element_code by_size[][2] = {
        {uint8, int8}, {uint16, int16}, {uint32, int32}, {uint64, int64}};
    return by_size[sizeof(T) == 8 ? 3 : sizeof(T) / 2][std::is_signed_v<T> ? 1 : 0];
  } else if constexpr (complex_number<T>) {
    return sizeof(T) == 2 * sizeof(float) ? complex64 : complex128;
  } else {
    constexpr std::pair<bool, element_code> named[] = {{std::same_as<T, bool>, boolean},
                                                       {std::same_as<T, std::byte>, byte},
                                                       {std::same_as<T, __nv_fp8_e4m3>, fp8_e4m3},
                                                       {std::same_as<T, __nv_fp8_e5m2>, fp8_e5m2},
                                                       {std::same_as<T, __half>, half},
                                                       {std::same_as<T, __half2>, half2},
                                                       {std::same_as<T, __nv_bfloat16>, bfloat16},
                                                       {std::same_as<T, __nv_bfloat162>, bfloat162},
                                                       {std::same_as<T, float>, float32},
                                                       {std::same_as<T, double>, float64},
                                                       {std::same_as<T, long double>, long_double}};
    for (const auto& [matches, code] : named) {
      if (matches) return code;
    }
    return user;
  }
}

}  // namespace detail
}  // namespace plenum
