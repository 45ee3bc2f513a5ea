#pragma once

#include <plenum/communicator/communicator.hpp>
#include <plenum/core/error.hpp>
#include <plenum/memory/region.hpp>
#include <plenum/memory/space.hpp>
#include <plenum/op/element.hpp>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <utility>

namespace plenum {

/// Elements in `Space` that the ranks of an island use in place, also between processes. It may
/// outlive the communicator.
template <element T, memory_space Space>
class buffer {
 public:
  /// The type of an element.
  using value_type = T;

  /// Where the elements live.
  using space_type = Space;

  /// An empty buffer.
  buffer() = default;

  /// `size` elements whose bytes are zero. All ranks of `comm` make their buffers in one order, and
  /// may wait for each other here; the sizes may differ.
  template <class... Transports>
  buffer(communicator<Space, Transports...>& comm, std::size_t size) : size_(size) {
    if (size > static_cast<std::size_t>(std::numeric_limits<std::ptrdiff_t>::max()) / sizeof(T)) {
      detail::refuse("a buffer of ", size, " elements of ", sizeof(T),
                     " bytes exceeds the address space");
    }
    detail::access::state(comm)->catch_up();
    memory_ = detail::access::state(comm)->allocate(size * sizeof(T));
  }

  /// Leaves `other` empty.
  buffer(buffer&& other) noexcept
      : memory_(std::move(other.memory_)), size_(std::exchange(other.size_, 0)) {}

  /// Leaves `other` empty.
  buffer& operator=(buffer&& other) noexcept {
    memory_ = std::move(other.memory_);
    size_ = std::exchange(other.size_, 0);
    return *this;
  }

  /// The first element.
  T* data() noexcept { return detail::start_of<T>(memory_); }
  /// The first element.
  const T* data() const noexcept { return detail::start_of<T>(memory_); }

  /// The number of elements.
  std::size_t size() const noexcept { return size_; }

  /// Whether there are no elements.
  bool empty() const noexcept { return size_ == 0; }

  // clang-format off
  /// The start of a host buffer.
  T* begin() noexcept requires std::same_as<Space, host_space> { return data(); }
  /// The start of a host buffer.
  const T* begin() const noexcept requires std::same_as<Space, host_space> { return data(); }
  /// The end of a host buffer.
  T* end() noexcept requires std::same_as<Space, host_space> { return data() + size_; }
  /// The end of a host buffer.
  const T* end() const noexcept requires std::same_as<Space, host_space> { return data() + size_; }
  /// An element of a host buffer.
  T& operator[](std::size_t i) noexcept requires std::same_as<Space, host_space> { return data()[i]; }
  /// An element of a host buffer.
  const T& operator[](std::size_t i) const noexcept requires std::same_as<Space, host_space> { return data()[i]; }
  // clang-format on

 private:
  region memory_;
  std::size_t size_ = 0;
};

}  // namespace plenum
