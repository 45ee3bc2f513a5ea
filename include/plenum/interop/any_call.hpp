#pragma once

#include <plenum/core/algorithm.hpp>
#include <plenum/core/config.hpp>
#include <plenum/core/stats.hpp>
#include <plenum/core/stream.hpp>
#include <plenum/detail/call/signature.hpp>
#include <plenum/detail/enqueue/arguments.hpp>
#include <plenum/detail/util/call_site.hpp>
#include <plenum/memory/index_list.hpp>

#include <cstddef>
#include <optional>

namespace plenum {

/// A built-in element type, as a run-time value. New values are only ever added at the end.
enum class data_type {
  boolean,
  byte,
  int8,
  uint8,
  int16,
  uint16,
  int32,
  uint32,
  int64,
  uint64,
  fp8_e4m3,
  fp8_e5m2,
  float16,
  bfloat16,
  float32,
  float64,
  complex64,
  complex128,
};

// g++ takes these names to shadow the functors'.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wshadow"

/// A built-in operation, as a run-time value. New values are only ever added at the end.
enum class reduce_op {
  sum,
  product,
  minimum,
  maximum,
  mean,
  bit_and,
  bit_or,
  bit_xor,
  logical_and,
  logical_or,
};

#pragma GCC diagnostic pop

/// The options of a call on an `any_communicator`. A call ignores those that do not apply to it.
/// New fields are only ever added at the end.
struct call_options {
  /// Whether to combine the ranks' values strictly in rank order, as `plenum::reproducible` does.
  bool reproducible = false;

  /// The algorithm to use; by default plenum chooses.
  plenum::algorithm algorithm = plenum::algorithm::automatic;

  /// The most thread blocks for each rank; 0 leaves it to the communicator.
  int max_blocks = 0;

  /// The tag of a message, which must be the same at both ends.
  int tag = 0;

  /// Where the blocks of a `_v` call start.
  std::optional<plenum::offsets> offsets = {};
};

namespace detail {

/// A stream argument. It resolves the default stream as the caller's file was compiled to, and
/// records the call site.
struct any_stream {
  template <stream_like Stream, bool PerThread = PLENUM_PER_THREAD_STREAM>
  any_stream(const Stream& stream, call_site where = call_site::here())  // NOLINT(*-explicit-*)
      : handle(resolve_stream<PerThread>(stream)), site(where) {}

  /// For a stream that is written as `0`.
  template <bool PerThread = PLENUM_PER_THREAD_STREAM>
  any_stream(stream_handle stream, call_site where = call_site::here())  // NOLINT(*-explicit-*)
      : handle(resolve_stream<PerThread>(stream)), site(where) {}

  /// The default stream.
  template <bool PerThread = PLENUM_PER_THREAD_STREAM>
  any_stream() : handle(resolve_stream<PerThread>(nullptr)) {}

  stream_handle handle;
  call_site site;
};

/// One buffer of an `any_call`.
struct any_buffer {
  const void* data = nullptr;
  std::size_t count = 0;               ///< The elements in one block.
  const index_list* counts = nullptr;  ///< Replaces `count` if blocks differ in length.
  int peer = -1;                       ///< The other end of a message.
};

/// The arguments of a call on an `any_communicator`.
struct any_call {
  const detail::collective& collective;
  std::optional<any_buffer> input;
  std::optional<any_buffer> output;
  data_type type;
  any_stream stream;
  const call_options& options;
  reduce_op op = reduce_op::sum;
  int root = 0;
  const void* initial = nullptr;
  bool accepts_overlap = false;
};

/// Defined by <plenum/instantiate.cuh> and <plenum/instantiate.hpp>.
template <class Comm>
stats run_instantiated(Comm& comm, const any_call& args);

}  // namespace detail
}  // namespace plenum
