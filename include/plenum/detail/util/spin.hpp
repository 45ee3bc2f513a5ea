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

/// A spin lock around CUDA calls that take under a microsecond. The ranks of a process make them at
/// the same moment, and would otherwise sleep on the driver's own lock for much longer.
///
/// It protects no data, so a thread that has spun for a while proceeds without it.
class driver_spin_lock {
 public:
  driver_spin_lock() noexcept {
    constexpr int most_spins = 500;
    for (int spin = 0; spin < most_spins && !mine_; ++spin) {
      mine_ = !taken.load(std::memory_order_relaxed) &&
              !taken.exchange(true, std::memory_order_relaxed);
      if (!mine_) relax_cpu();
    }
  }
  driver_spin_lock(const driver_spin_lock&) = delete;
  driver_spin_lock& operator=(const driver_spin_lock&) = delete;
  ~driver_spin_lock() {
    if (mine_) taken.store(false, std::memory_order_relaxed);
  }

 private:
  static inline std::atomic<bool> taken = false;
  bool mine_ = false;
};

}  // namespace plenum::detail
