#pragma once

#include <atomic>

namespace plenum::detail {

inline void relax_cpu() noexcept {
#if defined(__x86_64__)
  asm volatile("pause");
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

/// A turn at the CUDA driver, for calls that take a fraction of a microsecond. The ranks of a
/// process make them at the same moment, and would sleep on the driver's lock for many times as
/// long.
///
/// It guards nothing, so a thread that has spun for a while goes ahead without a turn.
class driver_turn {
 public:
  driver_turn() noexcept {
    constexpr int patience = 500;
    for (int spin = 0; spin < patience && !mine_; ++spin) {
      mine_ = !taken.load(std::memory_order_relaxed) &&
              !taken.exchange(true, std::memory_order_relaxed);
      if (!mine_) relax_cpu();
    }
  }
  driver_turn(const driver_turn&) = delete;
  driver_turn& operator=(const driver_turn&) = delete;
  ~driver_turn() {
    if (mine_) taken.store(false, std::memory_order_relaxed);
  }

 private:
  static inline std::atomic<bool> taken = false;
  bool mine_ = false;
};

}  // namespace plenum::detail
