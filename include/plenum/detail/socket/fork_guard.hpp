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

/// Keeps a socket from the children of `fork`. A data loader's workers would otherwise hold it
/// open, and hide the death of their parent. It must end before the socket is closed.
class fork_guard {
 public:
  fork_guard() = default;

  explicit fork_guard(int descriptor) noexcept : descriptor_(descriptor) {
    [[maybe_unused]] static const int installed = pthread_atfork(nullptr, nullptr, cut_all);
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

  /// Each number stays taken, since the child may yet run the destructor that closes it.
  static void cut_all() noexcept {
    int stump = -1;
    for (int word = 0; word < words; ++word) {
      for (std::uint64_t bits = guarded[word]; bits != 0; bits &= bits - 1) {
        if (stump < 0) stump = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
        dup3(stump, 64 * word + std::countr_zero(bits), O_CLOEXEC);
      }
    }
    if (stump >= 0) close(stump);
  }

  bool is_armed() const noexcept { return descriptor_ >= 0 && descriptor_ < 64 * words; }
  std::uint64_t bit() const noexcept { return std::uint64_t{1} << descriptor_ % 64; }

  static inline std::atomic<std::uint64_t> guarded[words];
  int descriptor_ = -1;
};

}  // namespace plenum::detail
