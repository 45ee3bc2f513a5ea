#pragma once

#include <plenum/detail/comm/access.hpp>

#include <cstddef>
#include <memory>
#include <utility>

namespace plenum {

/// The result of `communicator::register_memory`. While it lives, the island's other processes can
/// use the memory in place. It may outlive the communicator, but not the memory.
///
/// Ending it waits for the rank's last call, and then up to 2 s for those processes to close their
/// mappings, which they do in the background. The memory may then be freed.
class registration {
 public:
  /// Registers nothing.
  registration() = default;

  /// Takes over the registration of `other`, which becomes empty.
  registration(registration&& other) noexcept = default;

  /// Ends this registration and takes over that of `other`, which becomes empty.
  registration& operator=(registration&& other) noexcept = default;

 private:
  friend detail::access;

  explicit registration(std::shared_ptr<std::byte> hold) : hold_(std::move(hold)) {}

  std::shared_ptr<std::byte> hold_;
};

}  // namespace plenum
