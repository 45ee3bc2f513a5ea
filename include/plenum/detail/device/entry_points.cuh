#pragma once

#include <plenum/detail/call/call.hpp>
#include <plenum/detail/device/kernel.cuh>
#include <plenum/detail/device/kernel_list.hpp>
#include <plenum/detail/device/kernels/all_to_all_v.cuh>
#include <plenum/detail/device/kernels/block.cuh>
#include <plenum/detail/device/kernels/collective.cuh>
#include <plenum/detail/device/kernels/elementwise.cuh>
#include <plenum/detail/device/kernels/net.cuh>
#include <plenum/detail/device/kernels/send_recv.cuh>
#include <plenum/detail/device/kernels/single_launch.cuh>
#include <plenum/detail/device/kernels/table_driven.cuh>
#include <plenum/memory/space.hpp>
#include <plenum/op/cccl_functors.cuh>
#include <plenum/op/hooks.hpp>
#include <plenum/op/operation.hpp>

#include <algorithm>
#include <array>
#include <climits>
#include <concepts>
#include <cstddef>
#include <optional>
#include <type_traits>

namespace plenum::detail {

/// The kernels of one call, for code that does not know the call's types. Only those that its
/// `island_work` needs are set.
struct kernel_table {
  using reduction = erased_argument;

  kernel<kernel_context, one_shot_job, reduction> one_shot = {};
  kernel<kernel_context, uniform_job, reduction, rank_table> two_shot = {};
  kernel<single_launch_context, std::size_t, bool, reduction, rank_table> single_launch = {};

  kernel<kernel_context, one_shot_job, reduction, work_table> table_one_shot = {};
  kernel<kernel_context, table_params, reduction, work_table> table_two_shot = {};
  kernel<single_launch_context, table_params, reduction, all_ranks_work_table> table_single_launch =
      {};

  kernel<kernel_context, ring_job, reduction> ring = {};
  kernel<kernel_context, table_params, erased_argument, rank_table> device_counts = {};
  kernel<kernel_context, message_launch> messages = {};
  kernel<kernel_context, net_launch, reduction> net = {};  ///< Between islands, if the call folds.

  /// Kernels that typed code launches itself. They stand here so that they are loaded with the
  /// rest.
  const void* others[2] = {};

  std::size_t tile_bytes = 0;  ///< What a warp moves at a time.

  template <island_work Work, class Reduction, class Fold>
  static kernel_table of() {
    kernel_table made;
    if constexpr (Work == island_work::none) {
      made.one_shot = &one_shot_kernel<Reduction>;  // a barrier is an all-reduce of nothing
    } else if constexpr (Work == island_work::uniform) {
      made.one_shot = &one_shot_kernel<fitting_packets<Reduction>>;
      made.two_shot = &two_shot_kernel<Reduction>;
      if constexpr (!has_epilogue<Reduction>) made.single_launch = &single_launch_kernel<Reduction>;
      made.tile_bytes = tile_bytes_of<Reduction>();
    } else if constexpr (Work == island_work::table) {
      made.table_one_shot = &table_one_shot_kernel<fitting_packets<Reduction>>;
      made.table_two_shot = &table_two_shot_kernel<Reduction>;
      if constexpr (!has_epilogue<Reduction>) {
        made.table_single_launch = &table_single_launch_kernel<Reduction>;
      }
      made.tile_bytes = tile_bytes_of<Reduction>();
    } else if constexpr (Work == island_work::device_counts) {
      made.device_counts = &all_to_all_v_kernel<Reduction>;
    } else {
      made.messages = &message_kernel<Reduction>;
    }
    constexpr bool follows_pattern = Work == island_work::uniform || Work == island_work::table;
    if constexpr (follows_pattern && !prefix<Reduction> && !hooked<Reduction>) {
      constexpr auto shape = reduction_shape::of<Reduction>();
      if constexpr (ring_job::carries(shape.element_bytes, shape.accumulator_bytes)) {
        made.ring = &ring_kernel<Reduction>;
      }
    }
    if constexpr (!std::is_void_v<Fold>) made.net = &net_kernel<Fold>;
    return made;
  }

  template <class... Kernels>
  static kernel_table of_others(const Kernels&... kernels) {
    return {.others = {kernels.address()...}};
  }

  /// The kernels that a job of several islands can launch, or one of a single island. The rest of
  /// the list is null.
  std::array<const void*, 11> addresses(bool spans_islands) const {
    if (spans_islands) return {net.address(), messages.address(), others[0], others[1]};
    return {one_shot.address(),
            two_shot.address(),
            single_launch.address(),
            table_one_shot.address(),
            table_two_shot.address(),
            table_single_launch.address(),
            ring.address(),
            device_counts.address(),
            messages.address(),
            others[0],
            others[1]};
  }

 private:
  /// Elements that are too large for packets still need a one-shot kernel, for empty calls.
  template <class Reduction>
  using fitting_packets =
      std::conditional_t<pack_shape::of(sizeof(typename Reduction::element)).fits(), Reduction,
                         idle_reduction>;

  template <class Reduction>
  static constexpr std::size_t tile_bytes_of() {
    using shape = tile_shape<Reduction>;
    if (std::is_same_v<Reduction, byte_copy>) return move_tile_bytes;
    if (sums_tiles<Reduction>) return sizeof(scaled_tile);
    return (shape::vectorised ? shape::tile : warp_threads) * shape::element_bytes;
  }
};

/// The blocks for a pass of `request` that could use `wanted` of them.
inline unsigned pass_blocks(const call& request, std::size_t wanted) {
  const int limit = request.signature.max_blocks;
  return static_cast<unsigned>(
      std::clamp<std::size_t>(wanted, 1, static_cast<std::size_t>(limit == 0 ? INT_MAX : limit)));
}

/// Host code cannot ask what a `__device__` lambda takes or returns. Compiling the kernel checks
/// it.
template <class Op>
inline constexpr bool is_device_lambda =
#if defined(__NVCC__) && defined(__CUDACC_EXTENDED_LAMBDA__)
    __nv_is_extended_device_lambda_closure_type(Op);
#else
    false;
#endif

template <>
struct entry_points<device_space> {
  template <class Op, class T>
  static consteval bool can_run() {
    static_assert(
        !std::is_pointer_v<canonical_t<T, Op>>,
        "plenum: a pointer to a host function cannot run on the device; pass a functor whose "
        "call operator is __device__");
    static_assert(!std::same_as<T, long double>,
                  "plenum: the device has no long double; use double");
    if constexpr (is_device_lambda<canonical_t<T, Op>>) {
      return true;
    } else {
      return operation<Op, T>;
    }
  }

  template <class Hook, class T>
  static consteval bool may_take_index() {
    if constexpr (is_device_lambda<Hook>) {
      return true;
    } else {
      return takes_index<Hook, T>;
    }
  }

  /// `Fold` is the reduction for partial folds, if the call may need any.
  template <island_work Work, class Reduction, class Fold = void>
  static void bind(call& request) {
    request.kernels = &listed_kernels<&kernel_table::of<Work, Reduction, Fold>>::get();
  }

  /// Returns how many kernels it has launched.
  template <class Map>
  static std::size_t map(const call& request, const Map& each, const map_job& job,
                         stream_handle stream) {
    const unsigned blocks =
        pass_blocks(request, ceil_div(job.count, std::size_t{local_threads} * map_depth));
    kernel_of<Map>().launch({blocks, local_threads, stream}, each, job);
    return 1;
  }

  template <class Inward, class Outward>
  static const kernel_table* pass_kernels() {
    return &listed_kernels<&map_kernels<Inward, Outward>>::get();
  }

  /// Launches a `block_pass`, and returns how many kernels that has taken. With `blocks` the
  /// pass is not asked for its items, which only the GPU may know.
  template <class Pass>
  static std::size_t run(const call& request, const Pass& pass, stream_handle stream,
                         std::optional<std::size_t> blocks = {}) {
    const std::size_t items = blocks ? *blocks : pass.items();
    if (items == 0) return 0;
    kernel_for<Pass>().launch(
        {pass_blocks(request, items), Pass::threads, stream, 0, request.may_start_early}, pass);
    return 1;
  }

  template <class... Passes>
  static const kernel_table* block_pass_kernels() {
    return &listed_kernels<&table_for<Passes...>>::get();
  }

  template <island_work Work, class Fused, bool MaySpanIslands = false>
  static const kernel_table* fused_kernels() {
    using fold = std::conditional_t<MaySpanIslands, Fused, void>;
    return &listed_kernels<&kernel_table::of<Work, Fused, fold>>::get();
  }

 private:
  template <class Inward, class Outward>
  static kernel_table map_kernels() {
    return kernel_table::of_others(kernel_of<Inward>(), kernel_of<Outward>());
  }

  template <class Map>
  static const kernel<Map, map_job>& kernel_of() {
    static const kernel<Map, map_job> mapper(&map_kernel<Map>);
    return mapper;
  }

  template <class... Passes>
  static kernel_table table_for() {
    return kernel_table::of_others(kernel_for<Passes>()...);
  }

  template <class Pass>
  static const kernel<Pass>& kernel_for() {
    static const kernel<Pass> runner(&block_pass_kernel<Pass>);
    return runner;
  }
};

}  // namespace plenum::detail
