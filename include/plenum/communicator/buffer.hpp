#pragma once

#include <plenum/communicator/communicator.hpp>
#include <plenum/core/error.hpp>
#include <plenum/detail/util/fork.hpp>
#include <plenum/memory/region.hpp>
#include <plenum/memory/space.hpp>
#include <plenum/op/element.hpp>

#include <concepts>
#include <cstddef>
#include <limits>
#include <optional>
#include <utility>

namespace plenum {

/// An owning array in `Space` that calls use in place, without staging, even between the processes
/// of an island (the ranks that can map each other's memory). Between GPUs that needs NVLink. It
/// may outlive the communicator. If it is shared with other processes, a child of `fork` does not
/// inherit the elements, and accessing them throws `invalid_usage`.
template <element T, memory_space Space>
class buffer {
 public:
  /// The type of an element.
  using value_type = T;

  /// Where the elements live.
  using space_type = Space;

  /// An empty buffer.
  buffer() = default;

  /// Allocates `size` zeroed elements. A rank creates a device buffer alone, as with
  /// `communicator::register_memory`. All ranks of `comm` must create their host buffers in the
  /// same order, and may block for each other here. The sizes may differ.
  template <class... Transports>
  buffer(communicator<Space, Transports...>& comm, std::size_t size) : size_(size) {
    if (size > static_cast<std::size_t>(std::numeric_limits<std::ptrdiff_t>::max()) / sizeof(T)) {
      detail::throw_invalid_argument("a buffer of ", size, " elements of ", sizeof(T),
                                     " bytes exceeds the address space");
    }
    const detail::rank_handle& rank = detail::access::handle(comm);
    memory_ = rank.allocate(size * sizeof(T));
    if (std::same_as<Space, device_space> || !rank.island_is_one_process()) {
      memory_.memory = detail::kept_from_children(std::move(memory_.memory));
      owner_.emplace();
    }
  }

  /// Takes over the elements of `other`, which becomes empty.
  buffer(buffer&& other) noexcept { *this = std::move(other); }

  /// Releases this buffer's elements and takes over those of `other`, which becomes empty.
  buffer& operator=(buffer&& other) noexcept {
    memory_ = std::move(other.memory_);
    size_ = std::exchange(other.size_, 0);
    owner_ = std::exchange(other.owner_, std::nullopt);
    return *this;
  }

  /// A pointer to the first element.
  T* data() { return start(); }
  /// A pointer to the first element.
  const T* data() const { return start(); }

  /// The number of elements.
  std::size_t size() const noexcept { return size_; }

  /// Whether there are no elements.
  bool empty() const noexcept { return size_ == 0; }

  // clang-format off
  /// The start of a host buffer.
  T* begin() requires std::same_as<Space, host_space> { return data(); }
  /// The start of a host buffer.
  const T* begin() const requires std::same_as<Space, host_space> { return data(); }
  /// The end of a host buffer.
  T* end() requires std::same_as<Space, host_space> { return data() + size_; }
  /// The end of a host buffer.
  const T* end() const requires std::same_as<Space, host_space> { return data() + size_; }
  /// An element of a host buffer.
  T& operator[](std::size_t i) requires std::same_as<Space, host_space> { return data()[i]; }
  /// An element of a host buffer.
  const T& operator[](std::size_t i) const requires std::same_as<Space, host_space> { return data()[i]; }
  // clang-format on

 private:
  T* start() const {
    if (owner_) owner_->require_current("buffer");
    return detail::start_of<T>(memory_);
  }

  region memory_;
  std::size_t size_ = 0;
  std::optional<detail::owning_process> owner_;  ///< Empty if children inherit the elements.
};

}  // namespace plenum
