#pragma once

namespace plenum::detail {

inline void relax_cpu() noexcept {
#if defined(__x86_64__)
  asm volatile("pause");
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

}  // namespace plenum::detail
