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

/// A `Comm` with the collectives as members that take pointers, counts and type codes. Each behaves
/// and blocks like the free function of the same name. A `count` is the number of elements in one
/// block. Where only the root has a buffer, the other ranks' pointers are ignored, and host calls
/// ignore the stream.
template <class Comm>
class with_any_calls : public Comm {
 public:
  using Comm::Comm;

  /// An empty communicator.
  with_any_calls() = default;

  /// Takes over a typed communicator.
  with_any_calls(Comm&& typed) noexcept : Comm(std::move(typed)) {}  // NOLINT(*-explicit-*)

  /// Creates a communicator of the ranks that pass the same `color`; see `communicator::split`.
  with_any_calls split(int color, int key = 0) { return Comm::split(color, key); }

  /// Creates a communicator of the surviving ranks; see `communicator::shrink`.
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
    const any_buffer input{in, count};
    const any_buffer output{out, count};
    return run({exclusive_scan_collective, input, output, type, stream, with, op, 0, init});
  }

  /// Copies the `in` of `root` to every rank's `out`.
  stats broadcast(const void* in, void* out, std::size_t count, data_type type, int root,
                  any_stream stream = {}, const call_options& with = {}) {
    return run({broadcast_collective, {{in, count}}, {{out, count}}, type, stream, with, {}, root});
  }

  /// Concatenates all ranks' `in`, in rank order, into every rank's `out`.
  stats all_gather(const void* in, void* out, std::size_t count, data_type type,
                   any_stream stream = {}, const call_options& with = {}) {
    return run({all_gather_collective, {{in, count}}, {{out, count}}, type, stream, with});
  }

  /// Concatenates all ranks' `in`, in rank order, into the `out` of `root`.
  stats gather(const void* in, void* out, std::size_t count, data_type type, int root,
               any_stream stream = {}, const call_options& with = {}) {
    return run({gather_collective, {{in, count}}, {{out, count}}, type, stream, with, {}, root});
  }

  /// Copies block r of the `in` of `root` to the `out` of rank r.
  stats scatter(const void* in, void* out, std::size_t count, data_type type, int root,
                any_stream stream = {}, const call_options& with = {}) {
    return run({scatter_collective, {{in, count}}, {{out, count}}, type, stream, with, {}, root});
  }

  /// Sends block r of `in` to rank r, and receives block r of `out` from rank r.
  stats all_to_all(const void* in, void* out, std::size_t count, data_type type,
                   any_stream stream = {}, const call_options& with = {}) {
    return run({all_to_all_collective, {{in, count}}, {{out, count}}, type, stream, with});
  }

  /// Gives rank r the reduction of block r of all ranks' `in`, which has `counts[r]` elements.
  stats reduce_scatter_v(const void* in, void* out, const index_list& counts, data_type type,
                         reduce_op op = reduce_op::sum, any_stream stream = {},
                         const call_options& with = {}) {
    const any_buffer input{in, 0, &counts};
    const any_buffer output{out, own_count(counts)};
    return run({reduce_scatter_collective, input, output, type, stream, with, op});
  }

  /// Gathers `counts[r]` elements from the `in` of each rank r into every rank's `out`.
  stats all_gather_v(const void* in, void* out, const index_list& counts, data_type type,
                     any_stream stream = {}, const call_options& with = {}) {
    return run({all_gather_collective,
                {{in, own_count(counts)}},
                {{out, 0, &counts}},
                type,
                stream,
                with});
  }

  /// Sends `count` elements to `root`, whose `out` receives `counts[r]` from each rank r.
  stats gather_v(const void* in, std::size_t count, void* out, const index_list& counts,
                 data_type type, int root, any_stream stream = {}, const call_options& with = {}) {
    return run(
        {gather_collective, {{in, count}}, {{out, 0, &counts}}, type, stream, with, {}, root});
  }

  /// Receives `count` elements from `root`, whose `in` has `counts[r]` for each rank r.
  stats scatter_v(const void* in, const index_list& counts, void* out, std::size_t count,
                  data_type type, int root, any_stream stream = {}, const call_options& with = {}) {
    return run(
        {scatter_collective, {{in, 0, &counts}}, {{out, count}}, type, stream, with, {}, root});
  }

  /// Sends `send_counts[r]` elements to each rank r, and receives `recv_counts[r]` from it.
  stats all_to_all_v(const void* in, const index_list& send_counts, void* out,
                     const index_list& recv_counts, data_type type, any_stream stream = {},
                     const call_options& with = {}) {
    const any_buffer input{in, 0, &send_counts};
    const any_buffer output{out, 0, &recv_counts};
    return run({all_to_all_collective, input, output, type, stream, with});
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

  /// Blocks the calling thread, or on the device the stream, until all ranks have arrived.
  stats barrier(any_stream stream = {}) {
    return run({barrier_collective, {}, {}, data_type::byte, stream, {}});
  }

 private:
  stats run(const any_call& args) { return run_instantiated<Comm>(*this, args); }

  /// This rank's entry. Validation later rejects a list that is too short.
  std::size_t own_count(const index_list& counts) const {
    const auto rank = static_cast<std::size_t>(this->rank());
    return rank < counts.get().size() ? counts.get()[rank] : 0;
  }
};

}  // namespace detail

/// A `device_communicator` that code built by any C++ compiler can create and call, with pointers,
/// counts and type codes. One `.cu` file of the program must include <plenum/instantiate.cuh>.
using any_communicator = detail::with_any_calls<device_communicator>;

/// A `host_communicator` whose calls take pointers, counts and type codes. One file of the program
/// must include <plenum/instantiate.hpp>.
using any_host_communicator = detail::with_any_calls<host_communicator>;

}  // namespace plenum
