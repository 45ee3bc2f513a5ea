#pragma once

#include <plenum/core/options.hpp>
#include <plenum/detail/bootstrap/rendezvous.hpp>
#include <plenum/detail/comm/rank.hpp>
#include <plenum/detail/device/engine.cuh>
#include <plenum/detail/device/gpu_probe.cuh>
#include <plenum/detail/device/hooks.cuh>
#include <plenum/detail/device/kernels/collective.cuh>
#include <plenum/detail/device/kernels/send_recv.cuh>
#include <plenum/detail/device/kernels/table_driven.cuh>
#include <plenum/detail/device/send_recv.cuh>
#include <plenum/detail/shm/island.hpp>
#include <plenum/detail/topology/gpu_topology.hpp>
#include <plenum/detail/util/cuda.cuh>
#include <plenum/memory/device_memory.cuh>
#include <plenum/memory/space.hpp>
#include <plenum/op/cccl_functors.cuh>
#include <plenum/op/hooks.hpp>
#include <plenum/op/operation.hpp>

#include <concepts>
#include <functional>
#include <memory>
#include <span>
#include <type_traits>
#include <utility>

namespace plenum::detail {

/// Host code cannot ask what such a lambda takes or returns; the kernel's compilation will.
template <class Op>
inline constexpr bool is_device_lambda =
#if defined(__NVCC__) && defined(__CUDACC_EXTENDED_LAMBDA__)
    __nv_is_extended_device_lambda_closure_type(Op);
#else
    false;
#endif

template <>
struct backend<device_space> {
  /// Makes this rank's GPU the current one.
  static std::shared_ptr<island> settle(rendezvous& world, peer_table job,
                                        const options& settings) {
    const int device = choose_device(world, settings, job);
    check(cudaSetDevice(device), "select a GPU");
    auto members = std::make_shared<island>(world, std::move(job), settings, allocate_pinned, true);
    members->gpus() = world.all_gather(device);
    return members;
  }

  /// `revise` may replace what the survey found.
  template <class Revise = std::identity>
  static std::shared_ptr<rank_state> join(std::shared_ptr<island> members, rendezvous& world,
                                          Revise revise = {}) {
    const topology machine = verified(revise(probe_topology(world, *members)), world, *members);
    return std::make_shared<device_rank>(std::move(members), world, machine);
  }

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

  template <class Reduction>
  static const void* program() {
    static const kernel_set kernels = kernel_set::of<Reduction>();
    return &kernels;
  }

  template <class Reduction>
  static const void* table_program() {
    static const kernel_set kernels = table_kernels<Reduction>();
    return &kernels;
  }

  /// Returns the launches that it took.
  template <class Map>
  static std::size_t map(const call& request, const Map& each, const map_job& job,
                         stream_handle stream) {
    return launch_map(request, each, job, stream);
  }

  template <class Inward, class Outward>
  static const void* pass_program() {
    static const kernel_set kernels{reinterpret_cast<const void*>(&map_kernel<Inward>),
                                    reinterpret_cast<const void*>(&map_kernel<Outward>)};
    return &kernels;
  }

  template <class Hooked>
  static const void* fused_program() {
    static const kernel_set kernels{nullptr,
                                    reinterpret_cast<const void*>(&two_shot_kernel<Hooked>),
                                    reinterpret_cast<const void*>(&single_launch_kernel<Hooked>),
                                    kernel_set::tile_of<Hooked>()};
    return &kernels;
  }

  template <class Copy>
  static const void* message_program() {
    static const kernel_set kernels{nullptr, reinterpret_cast<const void*>(&message_kernel<Copy>),
                                    nullptr, move_tile_bytes};
    return &kernels;
  }

  static stats carry(std::span<const issued_call> messages) { return carry_on_device(messages); }

  /// A barrier is an all-reduce of nothing.
  template <class Reduction>
  static const void* barrier_program() {
    static const kernel_set kernels{reinterpret_cast<const void*>(&one_shot_kernel<Reduction>),
                                    nullptr, nullptr, 1};
    return &kernels;
  }
};

}  // namespace plenum::detail
