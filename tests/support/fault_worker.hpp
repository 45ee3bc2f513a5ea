#pragma once

#include "support/fault_scenario.hpp"
#include "support/job.hpp"
#include "support/rig.hpp"
#include "support/transports.hpp"
#include "transport/conformance.hpp"

#if defined(__CUDACC__)
#include "support/gpu.cuh"
#endif

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <source_location>
#include <span>
#include <vector>

namespace faults {

using plenum::detail::concat;
using rig::expect;

using communicator = rig::communicator_of<rig::space>;

/// Makes one rank's calls on random numbers, and throws if one succeeds with a wrong result.
class worker {
 public:
  worker(communicator& joined, std::size_t most)
      : mine_{joined},
        room_(most * static_cast<std::size_t>(joined.size())),
        memory_(conformance::plain_memory(joined, 2 * room_ * sizeof(int))) {}

  /// `difference` is how this rank's call differs from the others', if it is a mismatch.
  void run(call subject, std::size_t count, std::uint64_t round, kind difference = kind::idle) {
    if (difference == kind::collective) subject = subject == call::scan ? call::reduce : call::scan;
    if (difference == kind::count) count += 1;
    const int root = (static_cast<int>(round % 64) + (difference == kind::root ? 1 : 0)) % size();
    examine(subject, count, root, round, [&](std::span<int> in, std::span<int> out) {
      issue(subject, in, out, root, difference);
    });
  }

#if defined(__CUDACC__)
  /// Captures the call, and returns a function that replays the graph for a given round.
  std::function<void(std::uint64_t)> capture(call subject, std::size_t count) {
    const std::shared_ptr<CUstream_st> stream = plenum::detail::make_stream();
    mine_.stream = stream.get();
    const auto both = buffers_of(subject, count);
    const rig::graph graph =
        rig::capture(stream.get(), [&] { issue(subject, both[0], both[1], 0, kind::idle); });
    return [=, this](std::uint64_t round) {
      examine(subject, count, 0, round, [&](std::span<int> /*in*/, std::span<int> /*out*/) {
        rig::cuda(cudaGraphLaunch(graph.get(), stream.get()));
      });
    };
  }
#endif

 private:
  int rank() const { return mine_.comm.rank(); }
  int size() const { return mine_.comm.size(); }

  std::array<std::span<int>, 2> buffers_of(call subject, std::size_t count) const {
    const bool splits_both = subject == call::all_to_all || subject == call::all_to_all_v;
    const bool splits_in =
        splits_both || subject == call::scatter || subject == call::reduce_scatter;
    const bool splits_out = splits_both || subject == call::gather || subject == call::all_gather;
    const std::size_t whole = static_cast<std::size_t>(size()) * count;
    int* const start = plenum::detail::start_of<int>(memory_);
    return {std::span(start, splits_in ? whole : count),
            std::span(start + room_, splits_out ? whole : count)};
  }

  void examine(call subject, std::size_t count, int root, std::uint64_t round,
               const std::function<void(std::span<int>, std::span<int>)>& make_call) {
    const auto [in, out] = buffers_of(subject, count);
    std::vector<int> values(in.size());
    for (std::size_t i = 0; i < in.size(); ++i) values[i] = input(rank(), i, round);
    rig::transfer(in.data(), values.data(), in.size_bytes());
    values.assign(out.size(), -1);
    rig::transfer(out.data(), values.data(), out.size_bytes());

    make_call(in, out);
#if defined(__CUDACC__)
    mine_.comm.synchronize(mine_.stream);
#endif
    if ((subject == call::reduce || subject == call::gather) && rank() != root) return;
    rig::transfer(values.data(), out.data(), out.size_bytes());
    for (std::size_t i = 0; i < out.size(); ++i) {
      if (values[i] == result(subject, count, i, root, round)) continue;
      expect(false, concat("no wrong result as a success, in round ", round));
    }
  }

  static int input(int rank, std::size_t index, std::uint64_t round) {
    return static_cast<int>(conformance::random_bits(rank, index, round) % 1000);
  }

  void issue(call subject, std::span<int> in, std::span<int> out, int root, kind difference) {
    if (difference == kind::element) {
      CALL(mine_, all_reduce, std::span(reinterpret_cast<float*>(out.data()), out.size()));
      return;
    }
    if (difference == kind::operation) {
      return static_cast<void>(CALL(mine_, all_reduce, in, out, plenum::bit_or));
    }
    switch (subject) {
      case call::all_reduce: CALL(mine_, all_reduce, in, out); break;
      case call::reduce: CALL(mine_, reduce, in, out, root); break;
      case call::broadcast: CALL(mine_, broadcast, in, out, root); break;
      case call::gather: CALL(mine_, gather, in, out, root); break;
      case call::scatter: CALL(mine_, scatter, in, out, root); break;
      case call::all_gather: CALL(mine_, all_gather, in, out); break;
      case call::reduce_scatter: CALL(mine_, reduce_scatter, in, out); break;
      case call::all_to_all: CALL(mine_, all_to_all, in, out); break;
      case call::scan: CALL(mine_, inclusive_scan, in, out); break;
      case call::exclusive_scan: CALL(mine_, exclusive_scan, in, out, 7); break;
      case call::barrier: CALL(mine_, barrier, std::source_location::current()); break;
      case call::all_to_all_v: {
        const auto ranks = static_cast<std::size_t>(size());
        const std::vector counts(ranks, in.size() / ranks);
        CALL(mine_, all_to_all_v, in, counts, out, counts);
        break;
      }
      case call::send_recv:
        CALL(mine_, send_recv, in, (rank() + 1) % size(), out, (rank() + size() - 1) % size());
    }
  }

  int result(call subject, std::size_t count, std::size_t i, int root, std::uint64_t round) const {
    const auto sum = [&](int ranks, std::size_t index) {
      int total = 0;
      for (int next = 0; next < ranks; ++next) total += input(next, index, round);
      return total;
    };
    const std::size_t in_my_block = static_cast<std::size_t>(rank()) * count + i % count;
    const auto owner = static_cast<int>(i / count);
    switch (subject) {
      case call::all_reduce:
      case call::reduce: return sum(size(), i);
      case call::broadcast: return input(root, i, round);
      case call::gather:
      case call::all_gather: return input(owner, i % count, round);
      case call::scatter: return input(root, in_my_block, round);
      case call::reduce_scatter: return sum(size(), in_my_block);
      case call::all_to_all_v:
      case call::all_to_all: return input(owner, in_my_block, round);
      case call::scan: return sum(rank() + 1, i);
      case call::exclusive_scan: return 7 + sum(rank(), i);
      case call::barrier: return -1;
      default: return input((rank() + size() - 1) % size(), i, round);
    }
  }

  struct {
    communicator& comm;
    CUstream_st* stream = reinterpret_cast<CUstream_st*>(2);  // NOLINT: the thread's own
  } mine_;
  std::size_t room_;
  plenum::region memory_;
};

}  // namespace faults
