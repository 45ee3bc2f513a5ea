#pragma once

#include <new>
#include <utility>

namespace plenum::detail {

/// Keeps things for good, because a stream may still be using them.
template <class... Things>
void leak(Things... things) noexcept {
  // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks, bugprone-unused-raii)
  (static_cast<void>(new (std::nothrow) Things(std::move(things))), ...);
}

}  // namespace plenum::detail
