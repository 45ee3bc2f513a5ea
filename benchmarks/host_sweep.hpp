#pragma once

#include "job.hpp"

#include <algorithm>
#include <cstddef>
#include <limits>
#include <vector>

namespace bench {

inline std::vector<float> plain_vector(std::size_t count) { return std::vector<float>(count); }

/// Times `call(task, buffers)` on one rank for each collective and size. `total(n)` sums `n` over
/// the ranks, and `allocate(n)` gives so many floats.
template <class Barrier, class Total, class Allocate, class Call>
void sweep_host(const job& given, int rank, Barrier& all_ranks, const Total& total,
                const Allocate& allocate, const Call& call) {
  for (const auto& [name, bytes, next] : given.cells(rank, sizeof(float))) {
    auto in = allocate(next.room());
    auto out = allocate(in.size());
    std::vector<float> residual(next.what == kind::fused ? in.size() : 0);
    std::ranges::fill(out, std::numeric_limits<float>::quiet_NaN());
    for (std::size_t i = 0; i < in.size(); ++i) in[i] = static_cast<float>(sample(rank, i));
    for (std::size_t i = 0; i < residual.size(); ++i) {
      residual[i] = static_cast<float>(sample(rank + given.ranks, i));
    }

    const int calls = given.calls_for(in.size() * sizeof(float), std::size_t{1} << 27,
                                      given.host_ranks != 0 ? 1000 : 5000);
    const double time = median_microseconds(all_ranks, [&, &work = next] {
      for (int i = 0; i < calls; ++i) {
        call(work, buffers<float>{in.data(), out.data(), residual.data()});
      }
    });

    std::size_t wrong = 0;
    for (std::size_t i = 0; i < next.results(); ++i) {
      wrong += out[i] == static_cast<float>(expected(next, i, sample)) ? 0U : 1U;
    }
    wrong = total(wrong);
    if (rank == 0) {
      given.report(name, given.is_async() ? "async" : "blocking", bytes, time / calls, wrong);
    }
  }
}

}  // namespace bench
