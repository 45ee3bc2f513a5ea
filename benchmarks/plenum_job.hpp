#pragma once

#include "job.hpp"

#include <plenum/core.hpp>

#include <cstddef>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace bench {

inline plenum::algorithm algorithm_of(const job& given) {
  using enum plenum::algorithm;
  for (const auto forced :
       {packets, direct, recursive_doubling, halving_doubling, ring, tree, pairwise}) {
    if (given.algorithm == to_string(forced)) return forced;
  }
  return automatic;
}

struct twice {
  PLENUM_HOST_DEVICE float operator()(float x) const { return 2 * x; }
};

struct plus_residual {
  const float* residual;
  PLENUM_HOST_DEVICE float operator()(float x, std::size_t i) const { return x + residual[i]; }
};

inline void finish(const plenum::stats& /*done*/) {}
inline void finish(const plenum::request& started) { started.wait(); }

template <class Comm>
void exchange_halo(Comm& comm, const task& next, std::span<const float> in, std::span<float> out) {
  if constexpr (std::same_as<typename Comm::space_type, plenum::device_space>) {
    throw std::invalid_argument("halo is measured only on the host");
  } else {
    const std::size_t half = in.size() / 2;
    const plenum::request all[] = {
        recv(comm, out.first(half), next.previous(), plenum::tag{0}, plenum::async),
        recv(comm, out.subspan(half), next.next(), plenum::tag{1}, plenum::async),
        send(comm, in.first(half), next.next(), plenum::tag{0}, plenum::async),
        send(comm, in.subspan(half), next.previous(), plenum::tag{1}, plenum::async)};
    wait_all(all);
  }
}

template <class Comm, class... Options>
void call_group(Comm& comm, const task& next, std::span<const float> in, std::span<float> out,
                const Options&... options) {
  const plenum::group_scope scope;
  for (int peer = 0; next.what == kind::grouped_all_to_all && peer < next.ranks; ++peer) {
    send(comm, in.subspan(next.start_of_block(peer), next.block()), peer, options...);
    recv(comm, out.subspan(next.start_of_block(peer), next.block()), peer, options...);
  }
  for (std::size_t first = 0; next.what == kind::group && first < in.size(); first += next.count) {
    all_reduce(comm, in.subspan(first, next.count), out.subspan(first, next.count), options...);
  }
}

/// Makes the call, with an algorithm. The options are a stream on the device, and may be `async` on
/// the host. A group of `async` calls would only add requests, so groups go without.
template <class Comm, class... Options>
void call_plenum(Comm& comm, const task& next, buffers<float> memory, plenum::algorithm how,
                 const Options&... options) {
  const std::span in(memory.in, next.inputs());
  const std::span out(memory.out, next.outputs());
  const std::vector<std::size_t> counts(next.irregular ? static_cast<std::size_t>(next.ranks) : 0,
                                        next.block());
  switch (next.what) {
    case kind::all_reduce: finish(all_reduce(comm, in, out, how, options...)); break;
    case kind::reduce: finish(reduce(comm, in, out, 0, how, options...)); break;
    case kind::broadcast: finish(broadcast(comm, in, out, 0, how, options...)); break;
    case kind::all_gather:
      finish(next.irregular ? all_gather_v(comm, in, out, counts, how, options...)
                            : all_gather(comm, in, out, how, options...));
      break;
    case kind::reduce_scatter:
      finish(next.irregular ? reduce_scatter_v(comm, in, out, counts, how, options...)
                            : reduce_scatter(comm, in, out, how, options...));
      break;
    case kind::gather:
      finish(next.irregular ? gather_v(comm, in, out, counts, 0, how, options...)
                            : gather(comm, in, out, 0, how, options...));
      break;
    case kind::scatter:
      finish(next.irregular ? scatter_v(comm, in, out, counts, 0, how, options...)
                            : scatter(comm, in, out, 0, how, options...));
      break;
    case kind::all_to_all:
      finish(next.irregular ? all_to_all_v(comm, in, counts, out, counts, how, options...)
                            : all_to_all(comm, in, out, how, options...));
      break;
    case kind::grouped_all_to_all:
    case kind::group:
      if constexpr (std::same_as<typename Comm::space_type, plenum::device_space>) {
        call_group(comm, next, in, out, how, options...);
      } else {
        call_group(comm, next, in, out, how);
      }
      break;
    case kind::send_recv:
      finish(send_recv(comm, in, next.next(), out, next.previous(), how, options...));
      break;
    case kind::halo: exchange_halo(comm, next, in, out); break;
    case kind::inclusive_scan: finish(inclusive_scan(comm, in, out, how, options...)); break;
    case kind::exclusive_scan: finish(exclusive_scan(comm, in, out, 0, how, options...)); break;
    case kind::barrier: finish(barrier(comm, options...)); break;
    case kind::fused:
      finish(all_reduce(comm, in, out, plenum::before(twice{}),
                        plenum::after(plus_residual{memory.residual}), how, options...));
      break;
    case kind::after:
    case kind::after_kernel:
      if constexpr (std::same_as<typename Comm::space_type, plenum::host_space>) {
        throw std::invalid_argument("after is measured only on a GPU");
      } else if (next.what == kind::after) {
        all_reduce(comm, in, out, plenum::after(plus_residual{memory.residual}), how, options...);
      } else {
        all_reduce(comm, in, out, how, options...);
        add_residual(memory, next.count, options...);
      }
      break;
  }
}

/// `call_plenum` on the host, in the job's mode.
template <class Comm>
auto host_caller(Comm& comm, const job& given) {
  return [&comm, how = algorithm_of(given), is_async = given.is_async()](const task& next,
                                                                         buffers<float> memory) {
    is_async ? call_plenum(comm, next, memory, how, plenum::async)
             : call_plenum(comm, next, memory, how);
  };
}

inline plenum::options options_of(const job& given, int rank = 0) {
  plenum::options options;
  options.max_blocks = given.max_blocks;
  options.host_id = given.host_of(rank);
  return options;
}

}  // namespace bench
