#pragma once

#include <plenum/channel/channel.hpp>
#include <plenum/channel/detail/space_traits.cuh>
#include <plenum/channel/detail/window.hpp>
#include <plenum/detail/device/kernels/team.cuh>
#include <plenum/detail/protocol/ll_buffer.hpp>
#include <plenum/detail/protocol/one_shot.hpp>
#include <plenum/detail/protocol/stripe.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/memory/device_memory.cuh>
#include <plenum/op/cccl_functors.cuh>
#include <plenum/op/functors.hpp>
#include <plenum/op/operation.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

namespace plenum {
namespace detail {

/// Device code may not name `reduction_of`, even to ask for its type.
template <class T, class Op>
struct reduction_type {
  static constexpr bool built_in = built_in_operation<canonical_t<T, Op>>;
  using type = decltype(reduction_of<T>(std::declval<const canonical_t<T, Op>&>()));
};

}  // namespace detail

template <element T>
class all_reduce_channel;

/// Reduces the items of a block's threads with those of the same block and thread on all other
/// ranks, from within a kernel. It is the view of an `all_reduce_channel`, to pass by value.
///
/// All threads of a one-dimensional block make each call. Blocks with the same index wait for each
/// other, so they must be running on all ranks at once. The result is the left fold in rank order.
template <class T>
class block_all_reduce {
 public:
  /// A view of no channel.
  block_all_reduce() = default;

  /// Replaces each of the thread's `items` with its reduction over all ranks. False if the
  /// communicator has failed. `op` is any operation that a collective takes.
  template <std::size_t Count, class Op = detail::sum_op>
  [[nodiscard]] __device__ bool operator()(T (&items)[Count], const Op& op = {}) const {
    return reduce<Count>(items, op);
  }

  /// Replaces one `item` with its reduction over all ranks.
  template <class Op = detail::sum_op>
  [[nodiscard]] __device__ bool operator()(T& item, const Op& op = {}) const {
    return reduce<1>(&item, op);
  }

 private:
  friend all_reduce_channel<T>;

  template <std::size_t Count, class Op>
  __device__ bool reduce(T* items, const Op& op) const {
    using reduction = typename detail::reduction_type<T, Op>::type;
    static_assert(!std::is_same_v<reduction, detail::no_reduction>,
                  "plenum: the operation does not fit the element type");
    if constexpr (detail::reduction_type<T, Op>::built_in) {
      return exchange<Count * sizeof(T)>(reinterpret_cast<std::byte*>(items), reduction{});
    } else {
      return exchange<Count * sizeof(T)>(reinterpret_cast<std::byte*>(items),
                                         detail::plain_reduction<T, Op>{op});
    }
  }

  template <std::size_t Count, class Op>
  __device__ bool reduce(T* items, const detail::commutative_op<Op>& declared) const {
    return reduce<Count>(items, declared.op);
  }

  template <std::size_t Bytes, class Reduction>
  __device__ bool exchange(std::byte* items, const Reduction& reduction) const {
    using namespace detail;
    constexpr std::size_t components = Bytes / sizeof(typename Reduction::element);
    constexpr pack_shape shape = pack_shape::of(sizeof(typename Reduction::element));
    constexpr auto packs = static_cast<unsigned>(ceil_div(components, shape.elements));

    const unsigned block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    const unsigned stride = packs * blockDim.x;
    block_team team(context_, {block, island_.shape.stripes, states_ + block});
    if (block >= island_.shape.stripes || stride * shape.packets > island_.shape.data_packets ||
        blockDim.y * blockDim.z != 1) {
      team.report_misuse(misuse::no_room);
      return false;
    }

    const block_team::claimed last = team.claim();
    bool ok = last.ok;
    stripe my_stripe(team, island_, last.step);
    my_stripe.advance();
    const one_shot_job job{items, items, components};
    PLENUM_UNROLL
    for (unsigned i = 0; i < packs; ++i) {
      if (ok) {
        thread_pack<block_team, Reduction>(job, i, reduction).send(my_stripe, place(i), stride);
      }
    }
    PLENUM_UNROLL
    for (unsigned i = 0; i < packs; ++i) {
      ok = ok && thread_pack<block_team, Reduction>(job, i, reduction)
                     .collect(my_stripe, place(i), stride, island_.ranks, reduction, items);
    }
    ok = block_team::all(ok);
    team.release(ok, my_stripe.step());
    return ok;
  }

  __device__ static unsigned place(unsigned pack) { return pack * blockDim.x + threadIdx.x; }

  detail::kernel_context context_;
  detail::island_view island_;
  detail::stripe_state* states_ = nullptr;
};

/// Owns the memory through which `block_all_reduce` works.
template <element T>
class all_reduce_channel {
 public:
  /// An empty channel.
  all_reduce_channel() = default;

  /// Makes a channel for kernels of up to `blocks` blocks, each of which reduces up to `items`
  /// items in a call, counted over all its threads. All ranks of `comm` construct it together, as
  /// they would a `channel`. They must all map each other's memory.
  template <class... Transports>
  all_reduce_channel(communicator<device_space, Transports...>& comm, int blocks,
                     std::size_t items) {
    using namespace detail;
    constexpr std::size_t most_bytes = 64 * kibibyte;
    rank_state& rank = *access::state(comm);
    if (!rank.island().peer_table().one_island()) {
      throw_invalid_argument(
          "block_all_reduce needs ranks that all map each other; split the communicator by host");
    }
    check_lines("blocks", blocks);
    if (items == 0 || items > most_bytes / sizeof(T)) {
      throw_invalid_argument("a block reduces from 1 to ", most_bytes / sizeof(T),
                             " of these items, not ", items);
    }
    // In the worst case, each item takes a pack of its own.
    const std::size_t packets = items * pack_shape::of(sizeof(T)).packets;
    const ll_shape shape{static_cast<unsigned>(blocks),
                         static_cast<unsigned>(round_up(packets, ll_shape::flag_packets))};
    const std::size_t words = shape.bytes(comm.size()) / sizeof(packet);
    if (words >> 32 != 0) {
      throw_invalid_argument("so many blocks, items and ranks need over 32 GiB; pass fewer");
    }

    memory_ = make_window(comm, {sign_channel<T>(items, concat(blocks, " blocks")),
                                 0,
                                 words,
                                 std::vector<packet>(shape.stripes),
                                 {}});
    table<packet*> ll_buffers(comm.size());
    for (int peer = 0; peer < comm.size(); ++peer) ll_buffers[peer] = memory_->words_of(peer);
    ll_buffers_ = copy_to_device(comm.device(),
                                 std::as_bytes(std::span(ll_buffers.begin(), ll_buffers.end())));
    rank.barrier().barrier();
    view_.context_ = space_traits<device_space>::context_of(rank);
    view_.island_ = {comm.rank(), comm.size(), 0, shape, start_of<packet*>(ll_buffers_)};
    view_.states_ = reinterpret_cast<stripe_state*>(memory_->view().own);
  }

  /// Leaves `other` empty.
  all_reduce_channel(all_reduce_channel&& other) noexcept = default;

  /// Leaves `other` empty.
  all_reduce_channel& operator=(all_reduce_channel&& other) noexcept = default;

  /// The object to pass to a kernel.
  const block_all_reduce<T>& view() const {
    if (!memory_) {
      detail::throw_invalid_argument("the channel is empty; make one from a communicator");
    }
    return view_;
  }

 private:
  std::shared_ptr<const detail::one_sided_window> memory_;
  region ll_buffers_;
  block_all_reduce<T> view_;
};

}  // namespace plenum
