#pragma once

#include <new>
#include <utility>

namespace plenum::detail {

/// Never destroys its arguments. For resources that a stream or MPI may still be using.
template <class... Things>
void leak(Things... things) noexcept {
  // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks, bugprone-unused-raii)
  (static_cast<void>(new (std::nothrow) Things(std::move(things))), ...);
}

}  // namespace plenum::detail
