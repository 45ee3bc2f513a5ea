#pragma once

#include <plenum/detail/device/kernels/copy.cuh>
#include <plenum/detail/device/kernels/reduce_copy.cuh>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/op/hooks.hpp>
#include <plenum/op/reduction.hpp>

#include <concepts>
#include <cstddef>
#include <type_traits>

// The copies of a staged call whose hooks are fused. They are the `staged_copies` of the two-shot
// protocol.

namespace plenum::detail {

/// Copies what `Access` finds at element `at` of `from` to `to`, through `hook`. The element at
/// `from` has the index `first` in the call.
template <class Access, class Hook>
__device__ void map_at(std::byte* to, const std::byte* from, std::size_t at, std::size_t first,
                       const Hook& hook) {
  constexpr std::size_t size = sizeof(typename Access::values) / Access::count;
  auto values = Access::unpack(Access::load(from + at * size));
  PLENUM_UNROLL
  for (std::size_t i = 0; i < Access::count; ++i) {
    values.set(i, device_apply(hook, values.get(i), first + at + Access::place(i)));
  }
  Access::store(to + at * size, values);
}

/// Makes the copies with one block, and passes each element through `hook`.
template <class T, class Copies, class Hook>
__device__ void map_copies(const Copies& copies, const Hook& hook) {
  using usual = tile_shape<plain_reduction<T, sum_op>>;
  // With one source, a usual tile would keep too few loads in flight.
  using shape = std::conditional_t<usual::doubles, doubled_shape<usual>, usual>;
  const std::size_t warps = blockDim.x / warp_threads;
  std::size_t tile = threadIdx.x / warp_threads;
  PLENUM_NO_UNROLL
  for (int which = 0; which < copies.sources(); ++which) {
    const segment part = copies.part(which);
    const std::byte* const from = copies.source(which);
    std::byte* const to = copies.destination(which);
    std::size_t tiles = 0;
    if constexpr (shape::vectorised) {
      if ((address_of(from) | address_of(to)) % vector_bytes == 0) {
        tiles = part.length / shape::tile;
      }
      PLENUM_NO_UNROLL
      for (; tile < tiles; tile += warps) {
        map_at<aligned_access<T, shape>>(to, from, tile * shape::tile, part.offset, hook);
      }
      tile -= tiles;
    }
    PLENUM_NO_UNROLL
    for (std::size_t at = tiles * shape::tile + threadIdx.x; at < part.length; at += blockDim.x) {
      map_at<element_access<T>>(to, from, at, part.offset, hook);
    }
  }
}

/// Makes the copies with one block, with `before` on the way in and `after` on the way out.
template <hooked Reduction, class Copies>
__device__ void move_own_elements(const Reduction& reduction, const Copies& copies) {
  using element = typename Reduction::element;
  const auto& own = reduction.own_hooks();
  constexpr bool has_before = !std::same_as<decltype(own.before), unchanged>;
  constexpr bool has_after = !std::same_as<decltype(own.after), unchanged>;
  if constexpr (has_before) map_copies<element>(copies.only(true), own.before);
  if constexpr (has_after) map_copies<element>(copies.only(false), own.after);
  if constexpr (!has_before || !has_after) device_move(copies.only(!has_before), 0, 1);
}

}  // namespace plenum::detail
