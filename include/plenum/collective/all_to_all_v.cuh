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
  static_assert(sizeof(buffer_element_t<Counts>) <= 8, "plenum: counts have at most 64 bits");
  if (std::size(counts) != static_cast<std::size_t>(rank.size())) {
    throw_invalid_argument("the ", role, " has ", std::size(counts), " for ", rank.size(),
                           " ranks; pass one for each");
  }
  require_usable_on(rank.device(), data_of(counts), role);
}

}  // namespace detail

/// Sends `send_counts[r]` elements of `in` to each rank r, where the counts are integers in device
/// memory, as in the dispatch of a mixture of experts. The blocks of `in` are contiguous. The call
/// packs the received blocks at the start of `out`, and writes their lengths to `recv_counts`. If
/// they do not fit, the communicator fails with `invalid_usage`. The four buffers must not overlap.
///
/// It never waits for the GPU, and can be captured. See `all_reduce` for the result and errors.
template <class... Transports, class In, detail::on_device SendCounts, class Out,
          detail::on_device ReceiveCounts, class... Arguments,
          bool PerThread = PLENUM_PER_THREAD_STREAM>
stats all_to_all_v(communicator<device_space, Transports...>& comm, In&& in,
                   SendCounts&& send_counts, Out&& out, ReceiveCounts&& recv_counts,
                   const Arguments&... arguments) {
  using namespace detail;
  if constexpr (check_buffer_types<device_space, In, Out>()) {
    using value = buffer_element_t<Out>;
    using send_count = buffer_element_t<SendCounts>;
    const rank_handle& rank = access::handle(comm);
    check_device_counts("list of send counts", send_counts, rank);
    check_device_counts("list of receive counts", recv_counts, rank);
    if (rank.island_size() == rank.size() && rank.size() > most_device_count_ranks) {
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
    entry_points<device_space>::bind<island_work::device_counts, device_counts>(*made);
    detail::arguments<device_counts_collective, false, device_space,
                      Arguments...>::template apply<PerThread>(*made, rank, arguments...);
    check_buffers(*made,
                  {.input = input.size(), .output = output.size(), .alignment = alignof(value)},
                  rank.size());
    const device_counts counts{sent.data(),
                               received.data(),
                               sizeof(value),
                               made->input_bytes,
                               made->output_bytes,
                               sizeof(send_count),
                               sizeof(buffer_element_t<ReceiveCounts>),
                               std::is_signed_v<send_count>};
    require_apart({{"output", output}, {"input", input}, {"receive counts", received}});
    require_apart({{"output", output}, {"send counts", sent}, {"receive counts", received}});
    made->extras = {std::as_bytes(sent), {std::as_bytes(received)}};
    return submit<false>(rank, made, counts, owned.owner());
  }
  return {};
}

}  // namespace plenum
