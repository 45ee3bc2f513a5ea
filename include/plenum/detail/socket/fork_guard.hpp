#pragma once

#include <fcntl.h>
#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

#include <atomic>
#include <bit>
#include <cstdint>
#include <utility>

namespace plenum::detail {

/// Disconnects a socket in every child of `fork`. Otherwise children, such as a data loader's
/// workers, would hold it open and hide their parent's death. Destroy it before closing the socket.
class fork_guard {
 public:
  fork_guard() = default;

  explicit fork_guard(int descriptor) noexcept : descriptor_(descriptor) {
    [[maybe_unused]] static const int installed = pthread_atfork(nullptr, nullptr, disconnect_all);
    if (is_armed()) guarded[descriptor_ / 64] |= bit();
  }

  fork_guard(fork_guard&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}

  fork_guard& operator=(fork_guard&& other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    return *this;
  }

  ~fork_guard() {
    if (is_armed()) guarded[descriptor_ / 64] &= ~bit();
  }

 private:
  static constexpr int words = 4096;

  /// Replaces each socket with an unconnected one. The descriptor must stay in use, because the
  /// child may still run the destructor that closes it.
  static void disconnect_all() noexcept {
    int placeholder = -1;
    for (int word = 0; word < words; ++word) {
      for (std::uint64_t bits = guarded[word]; bits != 0; bits &= bits - 1) {
        if (placeholder < 0) placeholder = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
        dup3(placeholder, 64 * word + std::countr_zero(bits), O_CLOEXEC);
      }
    }
    if (placeholder >= 0) close(placeholder);
  }

  bool is_armed() const noexcept { return descriptor_ >= 0 && descriptor_ < 64 * words; }
  std::uint64_t bit() const noexcept { return std::uint64_t{1} << descriptor_ % 64; }

  static inline std::atomic<std::uint64_t> guarded[words];
  int descriptor_ = -1;
};

}  // namespace plenum::detail
