#pragma once

#include <plenum/core/stats.hpp>
#include <plenum/core/stream.hpp>
#include <plenum/detail/call/collective.hpp>
#include <plenum/detail/call/extents.hpp>
#include <plenum/detail/call/signature.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/detail/util/call_site.hpp>
#include <plenum/op/reduction.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace plenum::detail {

class rank_state;
struct call;
struct host_program;
struct kernel_table;

/// A call, and the rank that made it.
struct issued_call {
  rank_state* rank;
  const detail::call* call;
};

/// Calls that run together: one collective on each of some ranks of a communicator, or any number
/// of their messages. The calls of one rank are adjacent.
using call_batch = std::span<const issued_call>;

/// The calls of the first rank in a batch.
inline call_batch first_ranks_calls(call_batch calls) {
  std::size_t count = 0;
  while (count < calls.size() && calls[count].rank == calls.front().rank) ++count;
  return calls.first(count);
}

/// Calls `visit` with the calls of each rank in turn.
template <class Visit>
void for_each_rank(call_batch calls, const Visit& visit) {
  while (!calls.empty()) {
    const call_batch mine = first_ranks_calls(calls);
    visit(mine);
    calls = calls.subspan(mine.size());
  }
}

enum class pass { prologue, epilogue };

/// Where a call's passes run.
enum class pass_place : std::uint8_t {
  apart,          ///< On the host, or in kernels of their own.
  while_staging,  ///< In the call's kernel, as it copies between the caller's buffers and scratch.
  around,         ///< In the call's kernel, before and after its other work.
};

/// Steps that a rank runs on its own memory before and after its part in a call: the user's
/// `before`, `after`, `wire` and `after_rows`, or the packing of several small calls into one.
struct passes {
  /// Returns how many kernels it has launched.
  std::size_t (*run)(const call&, pass, stream_handle) = nullptr;
  const kernel_table* kernels = nullptr;
  const passes* inner = nullptr;  ///< Others that `run` includes.

  /// Kernels for the whole call that run the passes too, or null.
  const kernel_table* fused_kernels = nullptr;
  pass_place in_island = pass_place::while_staging;  ///< Where they do so, in a job of one island.

  /// If this is set, those take another reduction than the call's. It builds that one, and gives it
  /// the hooks of each rank, or with `is_only` those of one.
  void (*add_hooks)(std::byte* reduction, int island_rank, bool is_only, const call&) = nullptr;

  /// The largest such reduction, which must fit a kernel's parameters.
  static constexpr std::size_t most_fused_bytes = 3 * kibibyte;
};

/// The code of a call with `island_work::own_algorithm`.
struct own_algorithm {
  /// Runs before the call, and may make calls of its own.
  void (*set_up)(call_batch) = nullptr;

  /// Runs or enqueues the call once the island has agreed on it. `in_place` has the buffers of all
  /// ranks of the island, or is null if this rank cannot reach them all.
  stats (*perform)(const issued_call&, const rank_buffers* in_place, stream_handle) = nullptr;
};

/// The buffers of a call beside its input and output, such as a weight and a residual.
struct extra_buffers {
  std::span<const std::byte> read = {};
  std::span<const std::byte> written[2] = {};
};

/// A call with its types erased. The code that depends on them is behind `program` or `kernels`.
struct call {
  const detail::collective* collective = nullptr;
  detail::signature signature;
  rank_buffers buffers;
  extra_buffers extras;
  call_site site;
  std::size_t input_bytes = 0;
  std::size_t output_bytes = 0;
  std::size_t used_input_bytes = 0;       ///< Up to the end of the last block that is sent.
  const peer_extents* extents = nullptr;  ///< In a `_v` call, an entry for each rank.

  reduction_shape shape;
  const void* reduction = nullptr;        ///< The object that the entry points take.
  const host_program* program = nullptr;  ///< The entry points of a host call.
  const kernel_table* kernels = nullptr;  ///< The entry points of a device call.
  const detail::own_algorithm* own_algorithm = nullptr;

  const detail::passes* passes = nullptr;
  pass_place passes_run = pass_place::apart;
  rank_buffers callers;  ///< The buffers as they were, if `passes` have replaced them.
  std::span<const std::byte> callers_input;  ///< `reads()`, if there are `passes`.
  std::span<std::byte> callers_output;       ///< `writes()`, if there are `passes`.
  call_batch fused_from;            ///< The small calls that have been packed into this one.
  std::uint32_t fusion_digest = 0;  ///< Of the calls that this rank could pack with this one.

  int peer = nobody;       ///< The other end of a message.
  bool has_input = true;   ///< False if only the root has one, and this rank is not the root.
  bool has_output = true;  ///< Likewise.
  bool sends = false;
  bool is_async = false;
  bool accepts_overlap = false;   ///< Whether buffers may overlap in any way, as under NCCL.
  bool needs_input_copy = false;  ///< Whether the input would be overwritten while it is read.

  /// For a receive with `resize`: gives `container` so many elements, and returns their address.
  std::byte* (*resize)(void* container, std::size_t count) = nullptr;
  void* container = nullptr;

  stream_handle stream = nullptr;
  std::uint64_t stream_id = 0;      ///< CUDA's id of the stream, or of the capture if there is one.
  bool reachable = true;            ///< Whether peers could use the buffers in place.
  bool may_start_early = false;     ///< Whether the kernels support programmatic dependent launch.
  bool is_noted_by_kernel = false;  ///< Whether it enters the flight record only as it starts.
  /// If a group has moved the call to a side stream: how many such streams run side by side.
  unsigned concurrent_streams = 0;

  template <const detail::collective& Collective>
  void set_collective() {
    collective = &Collective;
    signature.collective = id_of<Collective>;
  }

  /// A part is what the reduction takes as one element, such as half of a complex number. A call
  /// that only moves data has parts of one byte.
  std::size_t part_bytes() const { return shape.element_bytes; }
  std::size_t parts() const { return signature.bytes() / part_bytes(); }

  /// The most parts that this rank sends to, or receives from, any one of so many `ranks`.
  std::size_t longest_block(int ranks) const {
    if (extents == nullptr) return parts();
    std::size_t longest = 0;
    for (const auto& [given, taken] : std::span(extents, static_cast<std::size_t>(ranks))) {
      longest = std::max({longest, given.length, taken.length});
    }
    return longest;
  }

  /// The caller's input, and the part of its output that the call may write.
  std::span<const std::byte> reads() const {
    if (!has_input) return {};
    return passes != nullptr ? callers_input : std::span(buffers.input, input_bytes);
  }
  std::span<const std::byte> writes() const {
    if (!has_output) return {};
    if (passes != nullptr) return callers_output;
    const bool is_host_root_in_place = program != nullptr && signature.pattern().from_root &&
                                       has_input && buffers.input == buffers.output;
    return {buffers.output, is_host_root_in_place ? 0 : output_bytes};
  }

  /// The same with the `extras`.
  std::array<std::span<const std::byte>, 2> all_reads() const { return {reads(), extras.read}; }
  std::array<std::span<const std::byte>, 3> all_writes() const {
    return {writes(), extras.written[0], extras.written[1]};
  }

  island_work work() const { return signature.collective.work; }
  bool is_message() const { return work() == island_work::message; }
  bool is_table_driven() const { return work() == island_work::table; }

  /// Whether it is impossible for one kernel to do the work of several ranks.
  bool needs_own_kernel() const {
    return signature.algorithm == algorithm::packets || work() == island_work::device_counts ||
           work() == island_work::own_algorithm;
  }

  std::size_t run_pass(pass which, stream_handle where = nullptr) const {
    return has_passes_apart() ? passes->run(*this, which, where) : 0;
  }
  bool has_passes_apart() const { return passes != nullptr && passes_run == pass_place::apart; }

  const kernel_table* launched_kernels() const {
    return passes_run == pass_place::apart ? kernels : passes->fused_kernels;
  }
};

/// How a memory space turns the types of a call into its entry points.
template <class Space>
struct entry_points {
  static_assert(sizeof(Space) == 0,
                "plenum: device communicators are made and called from files that nvcc compiles; "
                "include <plenum/plenum.cuh>");
};

}  // namespace plenum::detail
