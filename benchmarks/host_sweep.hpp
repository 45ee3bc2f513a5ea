#pragma once

#include "job.hpp"

#include <algorithm>
#include <cstddef>
#include <limits>
#include <span>
#include <vector>

namespace bench {

inline std::vector<float> plain_vector(std::size_t count) { return std::vector<float>(count); }

/// Times `call(in, out)` on one rank at every size. `total(n)` sums `n` over the ranks, and
/// `allocate(n)` gives so many floats.
template <class Barrier, class Total, class Allocate, class Call>
void sweep_host(const job& given, int rank, Barrier& all_ranks, const Total& total,
                const Allocate& allocate, const Call& call) {
  for (const std::size_t bytes : given.sizes) {
    auto in = allocate(bytes / sizeof(float));
    auto out = allocate(in.size());
    std::ranges::fill(out, std::numeric_limits<float>::quiet_NaN());
    for (std::size_t i = 0; i < in.size(); ++i) in[i] = static_cast<float>(sample(rank, i));

    const int calls = given.calls_for(bytes, std::size_t{1} << 27, given.own_hosts ? 1000 : 5000);
    const double time = median_microseconds(all_ranks, [&] {
      for (int i = 0; i < calls; ++i) call(std::span<const float>(in), std::span<float>(out));
    });

    std::size_t wrong = 0;
    for (std::size_t i = 0; i < out.size(); ++i) {
      int expected = 0;
      for (int peer = 0; peer < given.ranks; ++peer) expected += sample(peer, i);
      wrong += out[i] == static_cast<float>(expected) ? 0U : 1U;
    }
    wrong = total(wrong);
    if (rank == 0) given.report("blocking", bytes, time / calls, wrong);
  }
}

}  // namespace bench
