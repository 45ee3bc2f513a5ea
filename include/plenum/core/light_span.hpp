#pragma once

#include <cstddef>
#include <iterator>
#include <span>
#include <type_traits>

namespace plenum::detail {

/// As much of `std::span` as the library needs for its own types. Checking the concepts behind that
/// one slows each of the user's files anew for each type.
template <class T>
class light_span {
 public:
  constexpr light_span() = default;
  constexpr light_span(T* data, std::size_t size) noexcept : data_(data), size_(size) {}

  // NOLINTBEGIN(*-explicit-*)
  template <class Values>
    requires requires(Values& values) {
      std::size(values);
      requires std::is_convertible_v<std::remove_reference_t<decltype(*std::data(values))>(*)[],
                                     T(*)[]>;
    }
  constexpr light_span(Values& values) noexcept
      : data_(std::data(values)), size_(static_cast<std::size_t>(std::size(values))) {}
  // NOLINTEND(*-explicit-*)

  constexpr T* data() const noexcept { return data_; }
  constexpr std::size_t size() const noexcept { return size_; }
  constexpr std::size_t size_bytes() const noexcept { return size_ * sizeof(T); }
  constexpr bool empty() const noexcept { return size_ == 0; }

  constexpr T& operator[](std::size_t index) const noexcept { return data_[index]; }
  constexpr T& front() const noexcept { return *data_; }
  constexpr T& back() const noexcept { return data_[size_ - 1]; }
  constexpr T* begin() const noexcept { return data_; }
  constexpr T* end() const noexcept { return data_ + size_; }

  constexpr light_span first(std::size_t count) const noexcept { return {data_, count}; }
  constexpr light_span subspan(std::size_t offset) const noexcept {
    return {data_ + offset, size_ - offset};
  }

 private:
  T* data_ = nullptr;
  std::size_t size_ = 0;
};

/// `std::as_bytes` or `std::as_writable_bytes`, with no `std::span<T>` on the way.
template <class T>
auto raw_bytes(T* values, std::size_t count = 1) noexcept {
  using byte = std::conditional_t<std::is_const_v<T>, const std::byte, std::byte>;
  return std::span<byte>(reinterpret_cast<byte*>(values), count * sizeof(T));
}

}  // namespace plenum::detail
