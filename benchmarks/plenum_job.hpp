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

/// Makes the call, with an algorithm and on the device a stream.
template <class Comm, class... Stream>
void call_plenum(Comm& comm, const task& next, buffers<float> memory, plenum::algorithm how,
                 const Stream&... stream) {
  const std::span in(memory.in, next.inputs());
  const std::span out(memory.out, next.outputs());
  const std::vector<std::size_t> counts(next.irregular ? static_cast<std::size_t>(next.ranks) : 0,
                                        next.block());
  switch (next.what) {
    case kind::all_reduce: all_reduce(comm, in, out, how, stream...); break;
    case kind::reduce: reduce(comm, in, out, 0, how, stream...); break;
    case kind::broadcast: broadcast(comm, in, out, 0, how, stream...); break;
    case kind::all_gather:
      next.irregular ? all_gather_v(comm, in, out, counts, how, stream...)
                     : all_gather(comm, in, out, how, stream...);
      break;
    case kind::reduce_scatter:
      next.irregular ? reduce_scatter_v(comm, in, out, counts, how, stream...)
                     : reduce_scatter(comm, in, out, how, stream...);
      break;
    case kind::gather:
      next.irregular ? gather_v(comm, in, out, counts, 0, how, stream...)
                     : gather(comm, in, out, 0, how, stream...);
      break;
    case kind::scatter:
      next.irregular ? scatter_v(comm, in, out, counts, 0, how, stream...)
                     : scatter(comm, in, out, 0, how, stream...);
      break;
    case kind::all_to_all:
      next.irregular ? all_to_all_v(comm, in, counts, out, counts, how, stream...)
                     : all_to_all(comm, in, out, how, stream...);
      break;
    case kind::grouped_all_to_all:
      plenum::group([&] {
        for (int peer = 0; peer < next.ranks; ++peer) {
          send(comm, in.subspan(next.start_of_block(peer), next.block()), peer, how, stream...);
          recv(comm, out.subspan(next.start_of_block(peer), next.block()), peer, how, stream...);
        }
      });
      break;
    case kind::send_recv:
      send_recv(comm, in, next.next(), out, next.previous(), how, stream...);
      break;
    case kind::inclusive_scan: inclusive_scan(comm, in, out, how, stream...); break;
    case kind::exclusive_scan: exclusive_scan(comm, in, out, 0, how, stream...); break;
    case kind::barrier: barrier(comm, stream...); break;
    case kind::fused:
      all_reduce(comm, in, out, plenum::before(twice{}),
                 plenum::after(plus_residual{memory.residual}), how, stream...);
      break;
    case kind::after:
    case kind::after_kernel:
      if constexpr (sizeof...(Stream) == 0) {
        throw std::invalid_argument("after is measured only on a GPU");
      } else if (next.what == kind::after) {
        all_reduce(comm, in, out, plenum::after(plus_residual{memory.residual}), how, stream...);
      } else {
        all_reduce(comm, in, out, how, stream...);
        add_residual(memory, next.count, stream...);
      }
      break;
    case kind::group:
      plenum::group([&] {
        for (std::size_t first = 0; first < in.size(); first += next.count) {
          all_reduce(comm, in.subspan(first, next.count), out.subspan(first, next.count), how,
                     stream...);
        }
      });
  }
}

inline plenum::options options_of(const job& given, int rank = 0) {
  plenum::options options;
  options.max_blocks = given.max_blocks;
  if (given.own_hosts) options.host_id = std::to_string(rank);
  return options;
}

}  // namespace bench
