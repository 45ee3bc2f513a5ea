#pragma once

#include "job.hpp"

#include <algorithm>
#include <cstddef>
#include <limits>
#include <span>
#include <vector>

namespace bench {

/// Times `call(in, out)` on one rank at every size. `total(n)` sums `n` over the ranks.
template <class Barrier, class Total, class Call>
void sweep_host(const job& given, int rank, Barrier& all_ranks, const Total& total,
                const Call& call) {
  for (const std::size_t bytes : given.sizes) {
    std::vector<float> in(bytes / sizeof(float));
    std::vector<float> out(in.size(), std::numeric_limits<float>::quiet_NaN());
    for (std::size_t i = 0; i < in.size(); ++i) in[i] = static_cast<float>(sample(rank, i));

    const int calls = given.calls_for(bytes, std::size_t{1} << 27, 5000);
    const double time = median_microseconds(all_ranks, [&] {
      for (int i = 0; i < calls; ++i) call(std::span<const float>(in), std::span(out));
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
