#pragma once

#include <plenum/core/stats.hpp>
#include <plenum/core/stream.hpp>
#include <plenum/detail/call/extents.hpp>
#include <plenum/detail/call/signature.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/detail/util/call_site.hpp>
#include <plenum/op/reduction.hpp>

#include <cstddef>
#include <cstdint>
#include <span>

namespace plenum::detail {

class rank_state;
struct call;

/// A call, and the rank that made it.
struct issued_call {
  rank_state* rank;
  const detail::call* call;
};

/// The calls of the first rank among `calls`, which stand together.
inline std::span<const issued_call> first_ranks_calls(std::span<const issued_call> calls) {
  std::size_t count = 0;
  while (count < calls.size() && calls[count].rank == calls.front().rank) ++count;
  return calls.first(count);
}

enum class pass { before, after };

/// What a rank does on its own, before and after its part in a call.
struct passes {
  /// Returns the launches that it took.
  std::size_t (*run)(const call&, pass, stream_handle) = nullptr;
  const void* program = nullptr;

  /// If not null, does both within an all-reduce, once `enlist` has entered every rank's hooks in
  /// the reduction that it takes.
  const void* fused_program = nullptr;
  void (*enlist)(std::byte* reduction, int rank, const call&) = nullptr;

  static constexpr std::size_t most_fused_bytes = 3 * kibibyte;
};

/// How a call runs that brings its own algorithm.
struct own_algorithm {
  /// Comes first, and may make calls of its own.
  void (*set_up)(std::span<const issued_call>) = nullptr;

  /// Runs or enqueues it once the island has agreed. `exported` has all ranks' buffers, or is null.
  stats (*perform)(const issued_call&, const rank_buffers* exported, stream_handle) = nullptr;
};

/// A call with its types erased. All that depends on them is behind `program`.
struct call {
  detail::signature signature;
  rank_buffers buffers;
  call_site site;
  std::size_t input_bytes = 0;
  std::size_t output_bytes = 0;
  std::size_t used_input_bytes = 0;       ///< Up to the end of the last block that is sent.
  const peer_extents* extents = nullptr;  ///< One for each rank, if the call is irregular.

  const detail::passes* passes = nullptr;
  rank_buffers callers;  ///< If there are passes, the buffers as they were passed.
  std::span<const issued_call> fused_from;  ///< The calls that this one stands for.
  std::uint32_t offer = 0;  ///< A digest of the calls that could be bundled with it.

  int peer = nobody;  ///< Of a message.
  bool sends = false;
  bool is_async = false;
  bool accepts_overlap = false;   ///< Whether buffers may overlap in any way, as under NCCL.
  bool needs_input_copy = false;  ///< Whether its input would be overwritten while it is read.

  /// Carries messages at once. It is named here so that only programs with messages compile it.
  stats (*carry)(std::span<const issued_call>) = nullptr;

  const detail::own_algorithm* own_algorithm = nullptr;

  reduction_shape shape;
  const void* reduction = nullptr;
  const void* program = nullptr;  ///< The space's entry points for that reduction.
  const void* fold = nullptr;     ///< One more, if the communicator may leave the process.
  stream_handle stream = nullptr;
  std::uint64_t stream_id = 0;   ///< Of the capture, if the call is captured.
  bool reachable = true;         ///< Whether peers can use the buffers in place.
  bool may_start_early = false;  ///< Whether its kernels wait for their predecessors themselves.

  /// A part is an element of the reduction, such as half a complex number.
  std::size_t part_bytes() const { return shape.element_bytes; }
  std::size_t parts() const { return signature.bytes() / part_bytes(); }

  std::size_t run_pass(pass when, stream_handle where = nullptr) const {
    return passes == nullptr ? 0 : passes->run(*this, when, where);
  }

  /// Whether no other rank's kernel can do its work.
  bool needs_own_kernel() const {
    return signature.algorithm == algorithm::packets ||
           signature.collective == collective_code::dispatch || own_algorithm != nullptr;
  }

  bool is_message() const { return signature.collective == collective_code::message; }

  /// Whether its slices come as a list, and not by an all-reduce's formula.
  bool is_table_driven() const { return signature.collective > collective_code::all_reduce; }
};

}  // namespace plenum::detail
