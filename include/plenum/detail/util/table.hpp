#pragma once

#include <cstddef>
#include <utility>

namespace plenum::detail {

/// A fixed-size array, usually with one value for each rank, indexed by `int` as ranks are. It
/// compiles in a tenth of the time of `std::vector`, which adds up over its many element types.
template <class T>
class table {
 public:
  table() = default;
  explicit table(int size) : values_(new T[static_cast<std::size_t>(size)]()), size_(size) {}

  table(table&& other) noexcept
      : values_(std::exchange(other.values_, nullptr)), size_(std::exchange(other.size_, 0)) {}

  table& operator=(table&& other) noexcept {
    std::swap(values_, other.values_);
    std::swap(size_, other.size_);
    return *this;
  }

  ~table() { delete[] values_; }

  int size() const noexcept { return size_; }

  T& operator[](int index) noexcept { return values_[index]; }
  T* data() noexcept { return values_; }
  T* begin() noexcept { return values_; }
  T* end() noexcept { return values_ + size_; }

  const T& operator[](int index) const noexcept { return values_[index]; }
  const T* data() const noexcept { return values_; }
  const T* begin() const noexcept { return values_; }
  const T* end() const noexcept { return values_ + size_; }

 private:
  T* values_ = nullptr;
  int size_ = 0;
};

}  // namespace plenum::detail
