#pragma once

// What all workers share. `sweep.py` starts a worker for each contender and reads its lines.

#include "task.hpp"

#include <plenum/core/config.hpp>

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <sstream>
#include <string>
#include <thread>
#include <vector>

namespace bench {

/// A worker's command line, in this order.
struct job {
  std::string variant;
  int ranks;
  std::string type;
  std::string algorithm;
  int max_blocks;
  int calls;  ///< In one timed burst; 0 chooses by size.
  unsigned patience_s;
  int host_ranks;    ///< How many ranks act as one host, or 0 if they are not told.
  std::string mode;  ///< The only one to measure, or "all".
  std::vector<std::string> collectives;
  std::vector<std::size_t> sizes;

  explicit job(const std::vector<std::string>& words)
      : variant(words.at(0)),
        ranks(std::stoi(words.at(1))),
        type(words.at(2)),
        algorithm(words.at(3)),
        max_blocks(std::stoi(words.at(4))),
        calls(std::stoi(words.at(5))),
        patience_s(static_cast<unsigned>(std::stoul(words.at(6)))),
        host_ranks(std::stoi(words.at(7))),
        mode(words.at(8)) {
    std::istringstream names(words.at(9));
    for (std::string name; std::getline(names, name, ',');) collectives.push_back(name);
    for (std::size_t i = 10; i < words.size(); ++i) sizes.push_back(std::stoull(words[i]));
  }

  /// Empty if the ranks are not told.
  std::string host_of(int rank) const {
    return host_ranks == 0 ? "" : std::to_string(rank / host_ranks);
  }

  bool runs(const char* way) const { return mode == "all" || mode == way; }

  /// Whether host calls are started without blocking, and then awaited.
  bool is_async() const { return mode == "async"; }

  /// A collective at a size.
  struct cell {
    std::string name;
    std::size_t bytes;
    bench::task task;
  };

  std::vector<cell> cells(int rank, std::size_t element_bytes) const {
    std::vector<cell> all;
    for (const std::string& name : collectives) {
      for (const std::size_t bytes : sizes) {
        all.push_back({name, bytes, task::of(name, rank, ranks, bytes / element_bytes)});
      }
    }
    return all;
  }

  /// The elements that a buffer must hold for all cells.
  std::size_t room(std::size_t element_bytes) const {
    std::size_t most = 0;
    for (const cell& next : cells(0, element_bytes)) most = std::max(most, next.task.room());
    return most;
  }

  /// Enough calls to make the cost of timing negligible, within about `budget` bytes.
  int calls_for(std::size_t bytes, std::size_t budget, std::size_t most) const {
    return calls != 0 ? calls : static_cast<int>(std::clamp<std::size_t>(budget / bytes, 8, most));
  }

  /// Prints a result, and gives the next one `patience_s` to arrive before the worker is killed.
  void report(const std::string& name, const char* way, std::size_t bytes, double microseconds,
              std::size_t wrong) const {
    std::printf("result %s %s %zu %.4f %zu\n", name.c_str(), way, bytes, microseconds, wrong);
    std::fflush(stdout);
    alarm(patience_s);
  }
};

/// A worker's `main`.
inline int work(int argc, char** argv, void (*run)(const job&)) {
  try {
    const job given({argv + 1, argv + argc});
    alarm(given.patience_s);
    run(given);
    return 0;
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "%s\n", failure.what());
    return 1;
  }
}

/// A random whole number in [-4, 4), whose sums are exact in any order and any float type.
PLENUM_HOST_DEVICE inline int sample(int rank, std::size_t index) {
  std::uint64_t bits = (index + 1) * 0x9e3779b97f4a7c15U + static_cast<std::uint64_t>(rank);
  bits = (bits ^ (bits >> 29)) * 0xbf58476d1ce4e5b9U;
  return static_cast<int>(bits >> 61) - 4;
}

/// What element `i` of the output must be, where `sample_of(rank, index)` gives the inputs.
PLENUM_EITHER_SIDE
template <class Sample>
PLENUM_HOST_DEVICE auto expected(const task& call, std::size_t i, const Sample& sample_of) {
  const auto [first, last, index] = call.origin_of(i);
  auto total = sample_of(first, index);
  for (int rank = first + 1; rank <= last; ++rank) total = total + sample_of(rank, index);
  if (call.what == kind::fused) total = total + total;
  const bool has_residual =
      call.what == kind::fused || call.what == kind::after || call.what == kind::after_kernel;
  return has_residual ? total + sample_of(call.rank + call.ranks, i) : total;
}

/// A barrier that never sleeps, so that it lets all threads go within a microsecond.
class starting_line {
 public:
  explicit starting_line(int threads) : threads_(static_cast<std::uint64_t>(threads)) {}

  void operator()() {
    const std::uint64_t goal = (arrivals_.fetch_add(1) / threads_ + 1) * threads_;
    while (arrivals_.load() < goal) std::this_thread::yield();
  }

 private:
  std::uint64_t threads_;
  std::atomic<std::uint64_t> arrivals_ = 0;
};

inline double microseconds_since(std::chrono::steady_clock::time_point start) {
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start)
      .count();
}

/// The median time for all ranks to finish `burst`, after two runs that warm up.
template <class Barrier, class Burst>
double median_microseconds(Barrier& all_ranks, const Burst& burst) {
  constexpr int warm_ups = 2;
  constexpr int samples = 9;
  std::vector<double> times;
  for (int run = -warm_ups; run < samples; ++run) {
    all_ranks();
    const auto start = std::chrono::steady_clock::now();
    burst();
    all_ranks();
    if (run >= 0) times.push_back(microseconds_since(start));
  }
  std::sort(times.begin(), times.end());
  return times[samples / 2];
}

}  // namespace bench
