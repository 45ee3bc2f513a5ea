#pragma once

// For code that knows its types only at run time, or that nvcc does not compile.

#include <plenum/core/stats.hpp>
#include <plenum/detail/call/signature.hpp>
#include <plenum/interop/any_call.hpp>
#include <plenum/memory/index_list.hpp>
#include <plenum/plenum.hpp>

#include <cstddef>
#include <utility>
#include <vector>

namespace plenum {
namespace detail {

extern template void access::join(device_communicator&, rendezvous&, const options&);

/// A `Comm` with the collectives as members, which take pointers and codes. Each means what the
/// function of its name does. A `count` is that of one block, in elements. Only the root's pointer
/// is read where only the root has a buffer, and on the host no stream is.
template <class Comm>
class with_any_calls : public Comm {
 public:
  using Comm::Comm;

  /// An empty communicator.
  with_any_calls() = default;

  /// Takes over a typed communicator.
  with_any_calls(Comm&& typed) noexcept : Comm(std::move(typed)) {}  // NOLINT(*-explicit-*)

  /// As that of a typed communicator.
  with_any_calls split(int color, int key = 0) { return Comm::split(color, key); }

  /// As that of a typed communicator.
  [[nodiscard]] with_any_calls shrink(const std::vector<int>& without = {}) {
    return Comm::shrink(without);
  }

  /// Reduces `in` over all ranks into every rank's `out`.
  stats all_reduce(const void* in, void* out, std::size_t count, data_type type,
                   reduce_op op = reduce_op::sum, any_stream stream = {},
                   const call_options& with = {}) {
    return run({all_reduce_collective, {{in, count}}, {{out, count}}, type, stream, with, op});
  }

  /// Reduces `in` over all ranks into the `out` of `root`.
  stats reduce(const void* in, void* out, std::size_t count, data_type type, reduce_op op, int root,
               any_stream stream = {}, const call_options& with = {}) {
    return run({reduce_collective, {{in, count}}, {{out, count}}, type, stream, with, op, root});
  }

  /// Gives rank r the reduction of block r of all ranks' `in`.
  stats reduce_scatter(const void* in, void* out, std::size_t count, data_type type,
                       reduce_op op = reduce_op::sum, any_stream stream = {},
                       const call_options& with = {}) {
    return run({reduce_scatter_collective, {{in, count}}, {{out, count}}, type, stream, with, op});
  }

  /// Gives rank r the reduction of `in` over ranks 0 to r.
  stats inclusive_scan(const void* in, void* out, std::size_t count, data_type type,
                       reduce_op op = reduce_op::sum, any_stream stream = {},
                       const call_options& with = {}) {
    return run({inclusive_scan_collective, {{in, count}}, {{out, count}}, type, stream, with, op});
  }

  /// Gives rank r the reduction of `init`, one element in host memory, and the `in` of the ranks
  /// before it.
  stats exclusive_scan(const void* in, void* out, std::size_t count, data_type type,
                       const void* init, reduce_op op = reduce_op::sum, any_stream stream = {},
                       const call_options& with = {}) {
    return run({exclusive_scan_collective,
                {{in, count}},
                {{out, count}},
                type,
                stream,
                with,
                op,
                0,
                init});
  }

  /// Copies the `in` of `root` to every rank's `out`.
  stats broadcast(const void* in, void* out, std::size_t count, data_type type, int root,
                  any_stream stream = {}, const call_options& with = {}) {
    return run({broadcast_collective, {{in, count}}, {{out, count}}, type, stream, with, {}, root});
  }

  /// Lays every rank's `in` side by side in every rank's `out`.
  stats all_gather(const void* in, void* out, std::size_t count, data_type type,
                   any_stream stream = {}, const call_options& with = {}) {
    return run({all_gather_collective, {{in, count}}, {{out, count}}, type, stream, with});
  }

  /// Lays every rank's `in` side by side in the `out` of `root`.
  stats gather(const void* in, void* out, std::size_t count, data_type type, int root,
               any_stream stream = {}, const call_options& with = {}) {
    return run({gather_collective, {{in, count}}, {{out, count}}, type, stream, with, {}, root});
  }

  /// Gives rank r block r of the `in` of `root`.
  stats scatter(const void* in, void* out, std::size_t count, data_type type, int root,
                any_stream stream = {}, const call_options& with = {}) {
    return run({scatter_collective, {{in, count}}, {{out, count}}, type, stream, with, {}, root});
  }

  /// Copies block r of `in` to this rank's block of the `out` of rank r.
  stats all_to_all(const void* in, void* out, std::size_t count, data_type type,
                   any_stream stream = {}, const call_options& with = {}) {
    return run({all_to_all_collective, {{in, count}}, {{out, count}}, type, stream, with});
  }

  /// `reduce_scatter` where block r has `counts[r]` elements.
  stats reduce_scatter_v(const void* in, void* out, const index_list& counts, data_type type,
                         reduce_op op = reduce_op::sum, any_stream stream = {},
                         const call_options& with = {}) {
    return run({reduce_scatter_collective,
                {{in, 0, &counts}},
                {{out, own(counts)}},
                type,
                stream,
                with,
                op});
  }

  /// `all_gather` where rank r gives `counts[r]` elements.
  stats all_gather_v(const void* in, void* out, const index_list& counts, data_type type,
                     any_stream stream = {}, const call_options& with = {}) {
    return run(
        {all_gather_collective, {{in, own(counts)}}, {{out, 0, &counts}}, type, stream, with});
  }

  /// `gather` where this rank gives `count` elements, and the root expects `counts`.
  stats gather_v(const void* in, std::size_t count, void* out, const index_list& counts,
                 data_type type, int root, any_stream stream = {}, const call_options& with = {}) {
    return run(
        {gather_collective, {{in, count}}, {{out, 0, &counts}}, type, stream, with, {}, root});
  }

  /// `scatter` where the root gives `counts`, and this rank expects `count` elements.
  stats scatter_v(const void* in, const index_list& counts, void* out, std::size_t count,
                  data_type type, int root, any_stream stream = {}, const call_options& with = {}) {
    return run(
        {scatter_collective, {{in, 0, &counts}}, {{out, count}}, type, stream, with, {}, root});
  }

  /// `all_to_all` where each pair of ranks has a count of its own.
  stats all_to_all_v(const void* in, const index_list& send_counts, void* out,
                     const index_list& recv_counts, data_type type, any_stream stream = {},
                     const call_options& with = {}) {
    return run({all_to_all_collective,
                {{in, 0, &send_counts}},
                {{out, 0, &recv_counts}},
                type,
                stream,
                with});
  }

  /// Sends `in` to `peer`.
  stats send(const void* in, std::size_t count, data_type type, int peer, any_stream stream = {},
             const call_options& with = {}) {
    return run({message_collective, {{in, count, nullptr, peer}}, {}, type, stream, with});
  }

  /// Receives into `out` the next message from `peer`.
  stats recv(void* out, std::size_t count, data_type type, int peer, any_stream stream = {},
             const call_options& with = {}) {
    return run({message_collective, {}, {{out, count, nullptr, peer}}, type, stream, with});
  }

  /// Sends `in` to `to` while it receives `out` from `from`.
  stats send_recv(const void* in, std::size_t send_count, int to, void* out, std::size_t recv_count,
                  int from, data_type type, any_stream stream = {}, const call_options& with = {}) {
    const any_buffer sent{in, send_count, nullptr, to};
    const any_buffer received{out, recv_count, nullptr, from};
    return run({message_collective, sent, received, type, stream, with});
  }

  /// Holds every rank, or on the device its stream, until all have arrived.
  stats barrier(any_stream stream = {}) {
    return run({barrier_collective, {}, {}, data_type::byte, stream, {}});
  }

 private:
  stats run(const any_call& request) { return run_instantiated<Comm>(*this, request); }

  /// A list that is too short is refused later.
  std::size_t own(const index_list& counts) const {
    const auto rank = static_cast<std::size_t>(this->rank());
    return rank < counts.get().size() ? counts.get()[rank] : 0;
  }
};

}  // namespace detail

/// A `device_communicator` that any compiler can make and call, with pointers, counts and codes.
/// One `.cu` file of the program includes <plenum/instantiate.cuh>.
using any_communicator = detail::with_any_calls<device_communicator>;

/// The same for host memory. One file of the program includes <plenum/instantiate.hpp>.
using any_host_communicator = detail::with_any_calls<host_communicator>;

}  // namespace plenum
