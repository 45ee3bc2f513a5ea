#pragma once

#include <plenum/collective/all_to_all.hpp>
#include <plenum/detail/device/entry_points.cuh>
#include <plenum/detail/device/kernels/all_to_all_v.cuh>
#include <plenum/detail/enqueue/make_call.hpp>
#include <plenum/detail/util/cuda.cuh>
#include <plenum/memory/device_memory.cuh>

#include <cuda_runtime.h>

#include <cstddef>
#include <iterator>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace plenum {

namespace detail {

inline constexpr collective device_counts_collective{
    .name = "all_to_all_v with device counts",
    .pattern = {.splits_input = true, .splits_output = true},
    .work = island_work::device_counts};
inline const collective_name<device_counts_collective> device_counts_name;

template <class Counts>
void check_device_counts(std::string_view role, Counts& counts, const rank_handle& rank) {
  static_assert(integer<std::remove_const_t<buffer_element_t<Counts>>>,
                "plenum: counts are integers");
  if (std::size(counts) != static_cast<std::size_t>(rank.size())) {
    throw_invalid_argument("the ", role, " has ", std::size(counts), " for ", rank.size(),
                           " ranks; pass one for each");
  }
  require_usable_on(rank.device(), data_of(counts), role);
}

/// Between islands the host moves the data, so it must first fetch the counts from the GPU.
template <bool PerThread, class Comm, class In, class Out, class SendCount, class ReceiveCount,
          class... Arguments>
stats all_to_all_v_by_host(Comm& comm, In& in, Out& out,
                           const device_counts<SendCount, ReceiveCount>& counts, call& call,
                           const Arguments&... given) {
  const rank_handle& rank = access::handle(comm);
  rank.prepare(call);
  if (call.signature.captured || group_queue::current() != nullptr) {
    throw_invalid_argument(
        "between islands, all_to_all_v with device counts waits for its stream, so it can be "
        "neither captured nor grouped");
  }
  const device_scope scope(rank.device());
  const auto copy = [&](void* to, const void* from, std::size_t bytes) {
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, call.stream), "copy counts");
    comm.synchronize(call.stream);
  };
  const auto ranks = static_cast<std::size_t>(rank.size());
  std::vector<SendCount> given_counts(ranks);
  copy(given_counts.data(), counts.sent, ranks * sizeof(SendCount));
  const std::vector<std::size_t> sent = index_list(given_counts).copy();
  std::vector<std::size_t> received(ranks);
  all_to_all(comm.host(), sent, received);
  const std::vector<ReceiveCount> results(received.begin(), received.end());
  copy(counts.received, results.data(), ranks * sizeof(ReceiveCount));
  try {
    return make_call<all_to_all_collective, true, PerThread>(
        comm, in, out, {.send_counts = sent, .receive_counts = received}, nothing{}, given...);
  } catch (const error& cause) {
    // The peers have already been told these counts.
    rank.fail(
        {errc::invalid_usage, concat("rank ", rank.rank(), ": ", cause.what()), {rank.rank()}});
  }
}

}  // namespace detail

/// Sends `send_counts[r]` elements of `in` to each rank r, where the counts are integers in device
/// memory, as in the dispatch of a mixture of experts. The blocks of `in` are contiguous. The call
/// packs the received blocks at the start of `out`, and writes their lengths to `recv_counts`. If
/// they do not fit, the communicator fails with `invalid_usage`. The four buffers must not overlap.
///
/// Within an island it never waits for the GPU, and can be captured. Between islands it waits for
/// its stream, and can be neither captured nor grouped. See `all_reduce` for the result and errors.
template <class... Transports, class In, detail::on_device SendCounts, class Out,
          detail::on_device ReceiveCounts, class... Arguments,
          bool PerThread = PLENUM_PER_THREAD_STREAM>
stats all_to_all_v(communicator<device_space, Transports...>& comm, In&& in,
                   SendCounts&& send_counts, Out&& out, ReceiveCounts&& recv_counts,
                   const Arguments&... arguments) {
  using namespace detail;
  if constexpr (check_buffer_types<device_space, In, Out>()) {
    using value = buffer_element_t<Out>;
    using counts_type = device_counts<std::remove_const_t<buffer_element_t<SendCounts>>,
                                      buffer_element_t<ReceiveCounts>>;
    const rank_handle& rank = access::handle(comm);
    check_device_counts("list of send counts", send_counts, rank);
    check_device_counts("list of receive counts", recv_counts, rank);
    if (rank.island_size() > most_device_count_ranks) {
      throw_invalid_argument("device counts serve up to ", most_device_count_ranks,
                             " ranks an island; pass host counts");
    }

    temporaries owned(false);
    const auto [input, output] = owned.elements_of(std::forward<In>(in), std::forward<Out>(out));
    const auto sent = owned.elements_of(std::forward<SendCounts>(send_counts));
    const auto received = owned.elements_of(std::forward<ReceiveCounts>(recv_counts));

    call made[1];
    sign_types<value>(made->signature);
    made->buffers = {reinterpret_cast<const std::byte*>(input.data()),
                     reinterpret_cast<std::byte*>(output.data())};
    entry_points<device_space>::bind<island_work::device_counts, counts_type>(*made);
    detail::arguments<device_counts_collective, false, device_space,
                      Arguments...>::template apply<PerThread>(*made, rank, arguments...);
    check_buffers(*made,
                  {.input = input.size(), .output = output.size(), .alignment = alignof(value)},
                  rank.size());
    const counts_type counts{sent.data(), received.data(), sizeof(value), made->input_bytes,
                             made->output_bytes};
    const auto overlaps = [](const auto& a, const auto& b) {
      return overlap(a.data(), a.size_bytes(), b.data(), b.size_bytes());
    };
    if (overlaps(output, input) || overlaps(output, sent) || overlaps(output, received) ||
        overlaps(received, sent) || overlaps(received, input)) {
      throw_invalid_argument(
          "the buffers or the counts of all_to_all_v overlap; pass four that lie apart");
    }
    if constexpr (is_multi_process<Transports...>) {
      if (rank.island_size() != rank.size()) {
        return all_to_all_v_by_host<PerThread>(comm, input, output, counts, *made, arguments...);
      }
    }
    return submit<false>(rank, made, counts, owned.owner());
  }
  return {};
}

}  // namespace plenum
