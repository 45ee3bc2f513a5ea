#pragma once

// Random elements of a type that is known at run time, and what operations make of them.

#include <plenum/interop/any_call.hpp>

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <random>
#include <string_view>
#include <vector>

// Every type under one operation and every operation on two types, since all take minutes to
// compile.
#if !defined(PLENUM_INSTANTIATE_IF)
#define PLENUM_INSTANTIATE_IF(type, op, is_scan) ::numbers::is_sampled(type, op, is_scan)
#endif

namespace numbers {

using plenum::data_type;
using plenum::reduce_op;
using bytes = std::vector<std::byte>;
__extension__ using exact = __int128;
__extension__ using modular = unsigned __int128;

constexpr bool is_sampled(data_type type, reduce_op op, bool is_scan) {
  if (is_scan) {
    return op == reduce_op::sum && (type == data_type::int32 || type == data_type::complex64);
  }
  return op == reduce_op::sum || type == data_type::int32 ||
         (type == data_type::float32 && op <= reduce_op::mean) ||
         (type == data_type::uint32 && op == reduce_op::maximum);
}

enum class category { truth, bits, whole, natural, real, complex };

struct format {
  data_type type;
  std::string_view name;
  std::size_t size;
  numbers::category category;
  int exponent_bits = 0;

  bool is_integer() const { return category == category::whole || category == category::natural; }

  bool has(reduce_op op) const {
    const bool is_bitwise = op >= reduce_op::bit_and && op <= reduce_op::bit_xor;
    switch (category) {
      case category::truth: return op != reduce_op::mean;
      case category::bits:
        return is_bitwise || op == reduce_op::minimum || op == reduce_op::maximum;
      case category::real: return !is_bitwise;
      case category::complex: return op <= reduce_op::product || op == reduce_op::mean;
      default: return true;
    }
  }

  /// What is left of a number in an integer of this type.
  exact wrap(exact value) const {
    if (category == category::truth) return value != 0 ? 1 : 0;
    if (exponent_bits != 0) return value;
    const exact range = exact{1} << (8 * size);
    value &= range - 1;
    return category == category::whole && value >= range / 2 ? value - range : value;
  }

  /// Four of the floats add and multiply exactly, in the smallest type too.
  exact draw(std::mt19937_64& random, reduce_op op) const {
    const std::uint64_t bits = random();
    if (category == category::truth || op >= reduce_op::logical_and) return bits % 4 == 0 ? 0 : 1;
    if (category == category::complex) return 1 + bits % 2;
    if (category == category::real) return exact{bits % 2 == 0 ? 1 : -1} * (1 + bits / 2 % 2);
    return wrap(bits);
  }

  exact combine(reduce_op op, exact a, exact b) const {
    switch (op) {
      case reduce_op::sum: return wrap(a + b);
      case reduce_op::mean: return a + b;
      case reduce_op::product:
        return exponent_bits != 0 ? a * b
                                  : wrap(static_cast<std::uint64_t>(static_cast<modular>(a) *
                                                                    static_cast<modular>(b)));
      case reduce_op::minimum: return a < b ? a : b;
      case reduce_op::maximum: return a < b ? b : a;
      case reduce_op::bit_and: return a & b;
      case reduce_op::bit_or: return a | b;
      case reduce_op::bit_xor: return a ^ b;
      case reduce_op::logical_and: return a != 0 && b != 0 ? 1 : 0;
      default: return a != 0 || b != 0 ? 1 : 0;
    }
  }

  /// The elements that stand for `values`, each divided by `divisor`.
  bytes encode(const std::vector<exact>& values, int divisor = 1) const {
    const std::size_t part = category == category::complex ? size / 2 : size;
    bytes all(values.size() * size);
    for (std::byte* next = all.data(); const exact value : values) {
      const std::uint64_t bits = exponent_bits == 0
                                     ? static_cast<std::uint64_t>(value / divisor)
                                     : float_bits(static_cast<double>(value) / divisor, part);
      std::memcpy(next, &bits, part);
      next += size;
    }
    return all;
  }

 private:
  std::uint64_t float_bits(double value, std::size_t width) const {
    if (value == 0) return 0;
    const int mantissa_bits = static_cast<int>(8 * width) - 1 - exponent_bits;
    const int exponent = std::ilogb(value);
    const double fraction = std::ldexp(std::abs(value), -exponent) - 1;
    const auto biased = static_cast<std::uint64_t>(exponent + (1 << (exponent_bits - 1)) - 1);
    return std::uint64_t{value < 0 ? 1U : 0U} << (8 * width - 1) | biased << mantissa_bits |
           static_cast<std::uint64_t>(std::ldexp(fraction, mantissa_bits));
  }
};

inline constexpr format formats[] = {
    {data_type::boolean, "bool", 1, category::truth},
    {data_type::byte, "byte", 1, category::bits},
    {data_type::int8, "int8", 1, category::whole},
    {data_type::uint8, "uint8", 1, category::natural},
    {data_type::int16, "int16", 2, category::whole},
    {data_type::uint16, "uint16", 2, category::natural},
    {data_type::int32, "int32", 4, category::whole},
    {data_type::uint32, "uint32", 4, category::natural},
    {data_type::int64, "int64", 8, category::whole},
    {data_type::uint64, "uint64", 8, category::natural},
    {data_type::fp8_e4m3, "fp8_e4m3", 1, category::real, 4},
    {data_type::fp8_e5m2, "fp8_e5m2", 1, category::real, 5},
    {data_type::float16, "half", 2, category::real, 5},
    {data_type::bfloat16, "bfloat16", 2, category::real, 8},
    {data_type::float32, "float", 4, category::real, 8},
    {data_type::float64, "double", 8, category::real, 11},
    {data_type::complex64, "complex<float>", 8, category::complex, 8},
    {data_type::complex128, "complex<double>", 16, category::complex, 11}};

inline const format& format_of(data_type type) { return formats[static_cast<int>(type)]; }

/// The inputs of all ranks, which any of them can draw.
class inputs {
 public:
  inputs(const format& kind, reduce_op op, int ranks, std::size_t count)
      : kind_(kind), op_(op), all_(static_cast<std::size_t>(ranks), std::vector<exact>(count)) {
    std::mt19937_64 random(count + static_cast<std::size_t>(op));
    for (std::vector<exact>& mine : all_) {
      for (exact& value : mine) value = kind.draw(random, op);
    }
  }

  std::vector<exact>& operator[](int rank) { return all_[static_cast<std::size_t>(rank)]; }
  bytes of(int rank) const { return kind_.encode(all_[static_cast<std::size_t>(rank)]); }

  /// The fold of the first `ranks`, after `initial` if there is one.
  std::vector<exact> fold(int ranks, const exact* initial = nullptr) const {
    std::vector<exact> total = initial != nullptr ? std::vector(all_[0].size(), *initial) : all_[0];
    for (int rank = initial != nullptr ? 0 : 1; rank < ranks; ++rank) {
      for (std::size_t i = 0; i < total.size(); ++i) {
        total[i] = kind_.combine(op_, total[i], all_[static_cast<std::size_t>(rank)][i]);
      }
    }
    return total;
  }

 private:
  format kind_;
  reduce_op op_;
  std::vector<std::vector<exact>> all_;
};

/// So many elements of `size` bytes from the `first` on.
inline bytes slice(const bytes& all, std::size_t size, std::size_t first, std::size_t count) {
  return {all.data() + first * size, all.data() + (first + count) * size};
}

inline bytes operator+(bytes front, const bytes& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

inline bytes poison(std::size_t size) { return bytes(size, std::byte{0xa5}); }

}  // namespace numbers
