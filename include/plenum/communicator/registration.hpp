#pragma once

#include <plenum/detail/comm/access.hpp>

#include <cstddef>
#include <memory>
#include <utility>

namespace plenum {

/// Lets a communicator's other processes use some memory in place, for as long as it lives. It may
/// outlive the communicator, but not the memory.
class registration {
 public:
  /// Registers nothing.
  registration() = default;

  /// Leaves `other` empty.
  registration(registration&& other) noexcept = default;

  /// Leaves `other` empty.
  registration& operator=(registration&& other) noexcept = default;

 private:
  friend detail::access;

  explicit registration(std::shared_ptr<std::byte> hold) : hold_(std::move(hold)) {}

  std::shared_ptr<std::byte> hold_;
};

}  // namespace plenum
