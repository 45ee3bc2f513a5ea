#pragma once

#include <plenum/detail/call/call.hpp>
#include <plenum/detail/call/device_counts.hpp>
#include <plenum/detail/net/algorithms/select.hpp>
#include <plenum/experts/detail/combine.hpp>
#include <plenum/experts/detail/dispatch.hpp>
#include <plenum/experts/detail/memory.hpp>
#include <plenum/op/reduction.hpp>

#include <algorithm>
#include <cstddef>
#include <memory>
#include <optional>
#include <string_view>

// A dispatch or a combine is an ordinary collective, whose passes do the work inside the island. In
// a job of one island the collective is a barrier. Otherwise it also moves the outboxes, as an
// all-to-all whose counts the passes have written. So no pass waits for a peer.

namespace plenum::detail {

constexpr collective expert_collective(std::string_view name, bool has_far_peers) {
  return {name,
          {.splits_input = has_far_peers, .splits_output = has_far_peers},
          has_far_peers ? island_work::device_counts : island_work::none,
          counted_between_islands,
          "an exchange"};
}

template <bool HasFarPeers>
inline constexpr collective dispatch_collective = expert_collective("dispatch", HasFarPeers);
inline const collective_name<dispatch_collective<false>> near_dispatch_name;
inline const collective_name<dispatch_collective<true>> far_dispatch_name;

template <bool HasFarPeers>
inline constexpr collective combine_collective = expert_collective("combine", HasFarPeers);
inline const collective_name<combine_collective<false>> near_combine_name;
inline const collective_name<combine_collective<true>> far_combine_name;

inline constexpr collective make_exchange_collective{
    .name = "expert_exchange", .work = island_work::none, .digested = "options"};
inline const collective_name<make_exchange_collective> make_exchange_name;

/// Takes the place of a reduction in such a call.
template <class Space, class Pass>
struct expert_call {
  device_counts counts;  ///< Must be first: the network engines read it at this address.
  Pass work;
  std::shared_ptr<const expert_memory> memory;  ///< A call that runs later keeps it alive.

  /// Completes a call whose options have been applied.
  template <const collective& Near, const collective& Far>
  static expert_call decorate(call& made, const Pass& work, expert_view::lengths far,
                              const std::shared_ptr<const expert_memory>& memory) {
    static const passes all{run, entry_points<Space>::template block_pass_kernels<Pass>()};
    const expert_view& at = memory->view;
    at.has_far_peers ? made.set_collective<Far>() : made.set_collective<Near>();
    entry_points<Space>::template bind<island_work::none, idle_reduction>(made);
    made.signature.root = memory->digest;
    made.passes = &all;
    if (at.has_far_peers) made.buffers = {at.outbox, at.inbox};
    made.input_bytes = at.outbox_bytes;
    made.output_bytes = at.inbox_bytes;
    constexpr auto width = sizeof(std::size_t);
    return {{far.sent, far.received, 1, at.outbox_bytes, at.inbox_bytes, width, width, false},
            work,
            memory};
  }

 private:
  /// The blocks for a step whose items only the GPU knows. Blocks without any still take time, so
  /// this assumes even routing, but leaves a rank that sends nothing enough to receive.
  static std::size_t blocks_for(std::size_t expected) {
    return std::clamp<std::size_t>(expected, 256, 8192);
  }

  static std::size_t run(const call& call, pass when, stream_handle stream) {
    using steps = typename Pass::step;
    Pass next = static_cast<const expert_call*>(call.reduction)->work;
    const expert_shape& shape = next.at.shape;
    std::size_t launches = 0;
    const auto take = [&](steps which, std::optional<std::size_t> blocks = {}) {
      next.now = which;
      launches += entry_points<Space>::run(call, next, stream, blocks);
    };
    if constexpr (requires { steps::route; }) {
      if (when == pass::prologue) {
        take(steps::route);
        if (next.at.has_far_peers) take(steps::lay_out_outbox);
        take(steps::send);
      } else {
        take(steps::lay_out_rows);
        take(steps::unpack, blocks_for(next.count * lesser(shape.ranks, shape.top_k)));
      }
    } else if (when == pass::prologue) {
      take(steps::send, blocks_for(next.count * shape.top_k));
    } else {
      take(steps::sum, next.count + 1);
    }
    return launches;
  }
};

}  // namespace plenum::detail
