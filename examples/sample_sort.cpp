// Sorts numbers that are spread over host ranks, with no GPU and no CUDA.

#include "ranks.hpp"

#include <plenum/plenum.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iostream>
#include <random>
#include <vector>

namespace {

using keys = std::vector<std::uint64_t>;

/// Chooses the keys at which one rank's share of the sorted keys ends and the next begins.
keys choose_splitters(plenum::host_communicator& comm, const keys& sorted) {
  constexpr std::size_t samples = 64;
  const auto ranks = static_cast<std::size_t>(comm.size());
  keys mine(samples);
  for (std::size_t i = 0; i < samples; ++i) mine[i] = sorted[i * sorted.size() / samples];
  keys all(ranks * samples);
  plenum::all_gather(comm, mine, all);
  std::ranges::sort(all);
  keys splitters;
  for (std::size_t rank = 1; rank < ranks; ++rank) splitters.push_back(all[rank * samples]);
  return splitters;
}

keys sort(plenum::host_communicator& comm, keys mine) {
  std::ranges::sort(mine);
  std::vector<std::size_t> sent;
  auto rest = mine.begin();
  for (const std::uint64_t splitter : choose_splitters(comm, mine)) {
    const auto end = std::lower_bound(rest, mine.end(), splitter);
    sent.push_back(static_cast<std::size_t>(end - rest));
    rest = end;
  }
  sent.push_back(static_cast<std::size_t>(mine.end() - rest));

  keys share;
  plenum::all_to_all_v(comm, mine, sent, plenum::resize(share));
  std::ranges::sort(share);
  return share;
}

bool sort_and_check(plenum::host_communicator& comm) {
  keys mine(100'000);
  std::ranges::generate(mine, std::mt19937_64(static_cast<unsigned>(comm.rank())));
  const keys share = sort(comm, mine);

  // In a sorted range, each key is the greatest so far.
  keys greatest(share.size());
  plenum::inclusive_scan_range(comm, share.begin(), share.end(), greatest.begin(), plenum::maximum);
  const auto checksum = [&](const keys& part) {
    return plenum::reduce_range(comm, part.begin(), part.end(), std::uint64_t{0});
  };
  const bool same_keys = checksum(mine) == checksum(share);
  const bool right =
      plenum::all_reduce_value(comm, same_keys && greatest == share, plenum::logical_and);
  if (comm.rank() == 0) {
    std::cout << comm.size() << " ranks sorted " << mine.size() << " keys each, "
              << (right ? "rightly\n" : "wrongly\n");
  }
  return right;
}

}  // namespace

int main() { return run_ranks(sort_and_check); }
