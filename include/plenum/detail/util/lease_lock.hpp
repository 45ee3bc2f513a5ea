#pragma once

#include <plenum/detail/util/deadline.hpp>
#include <plenum/detail/util/spin.hpp>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <thread>

namespace plenum::detail {

/// A spin lock for a call that is quick as a rule, but may block until other threads have made
/// theirs. A thread that has seen one holder for a whole `lease` therefore takes the lock over. So
/// it must protect no data.
class lease_lock {
 public:
  /// Counts the holders, and is odd while there is one.
  using state = std::atomic<std::uint32_t>;

  static constexpr std::chrono::milliseconds lease{20};

  explicit lease_lock(state& shared) noexcept : shared_(shared) {
    for (std::uint32_t seen = shared.load();;) {
      if (seen % 2 != 0 && is_released(seen)) {
        seen = shared.load();
        continue;
      }
      mine_ = (seen + 1) | 1;
      if (shared.compare_exchange_strong(seen, mine_)) return;
    }
  }

  lease_lock(const lease_lock&) = delete;
  lease_lock& operator=(const lease_lock&) = delete;
  ~lease_lock() { shared_.compare_exchange_strong(mine_, mine_ + 1); }

 private:
  /// Waits until `holder` lets go, or its lease is over.
  bool is_released(std::uint32_t holder) const noexcept {
    constexpr int most_spins = 500;
    const deadline end = after(lease);
    for (int spin = 0; shared_.load(std::memory_order_relaxed) == holder; ++spin) {
      if (has_passed(end)) return false;
      spin < most_spins ? relax_cpu() : std::this_thread::yield();
    }
    return true;
  }

  state& shared_;
  std::uint32_t mine_ = 0;
};

}  // namespace plenum::detail
