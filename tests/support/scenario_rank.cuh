#pragma once

// What a rank has for one scenario of a job that runs many: see scenario_job.cuh.

#include "support/gpu.cuh"
#include "support/processes.hpp"

#include <plenum/detail/util/deadline.hpp>

#include <cuda_runtime.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <random>
#include <span>
#include <stdexcept>
#include <string_view>
#include <vector>

namespace scenarios {

using plenum::detail::concat;
using rig::cuda;
using rig::expect;

using values = std::vector<int>;
using device_ints = std::span<int>;

/// The number of elements in so many KiB.
constexpr std::size_t kib(std::size_t size) { return size * 1024 / sizeof(int); }

/// The random input number `id` of `rank`, which every rank can work out.
inline values drawn(int rank, int id, std::size_t count) {
  std::minstd_rand random(rig::seed() + static_cast<unsigned>(1 + rank + 64 * id));
  values all(count);
  for (int& value : all) value = static_cast<int>(random() % 2'000'001) - 1'000'000;
  return all;
}

inline values plus(values all, int term) {
  for (int& value : all) value += term;
  return all;
}

inline values plus(values all, const values& terms) {
  std::ranges::transform(all, terms, all.begin(), std::plus<>());
  return all;
}

inline values slice(const values& all, std::size_t first, std::size_t count) {
  return {all.data() + first, all.data() + first + count};
}

inline void append(values& all, const values& more) {
  all.insert(all.end(), more.begin(), more.end());
}

inline bool is_under_mps() {
  int enabled = 0;
  cuda(cudaDeviceGetAttribute(&enabled, cudaDevAttrMpsEnabled, 0));
  return enabled != 0;
}

/// How far the ranks have got in one scenario. It is in shared memory, and starts zeroed.
struct progress {
  std::atomic<int> arrivals;
  std::atomic<bool> has_failed;
};

/// Thrown on the ranks that only wait for one whose check has failed.
struct peer_failed : std::runtime_error {
  peer_failed() : std::runtime_error("another rank failed") {}
};

/// A rank's streams and memory. It allocates, and launches its own kernel, when it is constructed,
/// because either could later wait for a kernel that waits for a peer.
class rank_base {
 public:
  rank_base(int own_rank, int ranks, bool in_one_process)
      : rank(own_rank), size(ranks), shares_process(in_one_process) {
    void* block = nullptr;
    cuda(cudaMalloc(&block, capacity * sizeof(int)));
    memory_ = {static_cast<int*>(block), cudaFree};
    add({}, 0, stream);
    cuda(cudaStreamSynchronize(stream));
  }

  /// Poisons all memory, and hands it out anew.
  void begin(progress& shared) {
    progress_ = &shared;
    meetings_ = 0;
    used_ = 0;
    cuda(cudaMemsetAsync(memory_.get(), poison & 0xff, capacity * sizeof(int), stream));
    cuda(cudaStreamSynchronize(stream));
  }

  int left() const { return (rank + size - 1) % size; }
  int right() const { return (rank + 1) % size; }
  bool is_even() const { return rank % 2 == 0; }

  /// Ranks 0 and 1 are partners, as are 2 and 3. The last of an odd number has none.
  int partner() const { return rank ^ 1; }
  bool has_partner() const { return partner() < size; }

  /// Poisoned memory, followed by a guard.
  device_ints output(std::size_t count) {
    const device_ints taken(memory_.get() + used_, count);
    used_ += (count / guard + 2) * guard;
    expect(used_ <= capacity, "the scenario fits its memory");
    return taken;
  }

  /// Memory that holds this rank's input number `id`. It waits for `stream`.
  device_ints input(int id, std::size_t count) {
    const device_ints taken = output(count);
    copy(taken.data(), drawn(rank, id, count).data(), count);
    return taken;
  }

  /// The sum of all ranks' inputs number `id`.
  values sum(int id, std::size_t count) const {
    values total(count);
    for (int from = 0; from < size; ++from) total = plus(std::move(total), drawn(from, id, count));
    return total;
  }

  /// Throws unless a whole `input` or `output` holds `wanted`, and its guard is intact.
  void check(device_ints buffer, values wanted, std::string_view what) const {
    expect(buffer.size() == wanted.size(), "a reference of the buffer's length");
    wanted.resize(wanted.size() + guard, poison);
    values got(wanted.size());
    copy(got.data(), buffer.data(), got.size());
    const auto [is, should_be] = std::ranges::mismatch(got, wanted);
    if (is == got.end()) return;
    throw std::runtime_error(concat(what, ": element ", is - got.begin(), " of ", buffer.size(),
                                    " is ", *is, *is == poison ? " (poison)" : "", ", not ",
                                    *should_be));
  }

  /// Adds `term` to every element, in the order of `where`.
  static void add(device_ints buffer, int term, cudaStream_t where, long long cycles = 0) {
    rig::add_late<<<1, 256, 0, where>>>(buffer.data(), buffer.size(), term, cycles);
    cuda(cudaGetLastError());
  }

  /// Keeps `where` busy for some tens of milliseconds.
  static void delay(cudaStream_t where) { add({}, 0, where, 50'000'000); }

  /// What `enqueue` puts on `stream`. Only ranks that share a process have to upload a graph.
  rig::graph capture(const std::function<void()>& enqueue) const {
    if (shares_process) return rig::capture(stream, enqueue);
    cuda(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
    enqueue();
    return rig::end_capture(stream);
  }

  void replay(const rig::graph& graph) const { cuda(cudaGraphLaunch(graph.get(), stream)); }

  /// A barrier of the ranks' threads, apart from plenum.
  void meet() {
    const int all = ++meetings_ * size;
    ++progress_->arrivals;
    plenum::detail::poll_until(plenum::detail::after(std::chrono::seconds(60)),
                               [&] { return progress_->arrivals >= all || progress_->has_failed; });
    if (progress_->arrivals < all) throw peer_failed();
  }

  /// Runs `calls` on one rank after another, from `first` on. So it finishes only if they return
  /// before the later ranks have made theirs.
  void in_turn(const std::function<void()>& calls, int first = 0) {
    for (int turn = 0; turn < size; ++turn) {
      if (rank == (first + turn) % size) calls();
      meet();
    }
  }

  int rank;
  int size;
  bool shares_process;

 private:
  static constexpr std::size_t capacity = kib(96 * std::size_t{1024});
  static constexpr std::size_t guard = 64;
  static constexpr int poison = 0x5a5a5a5a;

  void copy(int* to, const int* from, std::size_t count) const {
    cuda(cudaMemcpyAsync(to, from, count * sizeof(int), cudaMemcpyDefault, stream));
    cuda(cudaStreamSynchronize(stream));
  }

  plenum::detail::unique_stream streams_[2] = {plenum::detail::make_stream(),
                                               plenum::detail::make_stream()};
  std::shared_ptr<int> memory_;
  std::size_t used_ = 0;
  progress* progress_ = nullptr;
  int meetings_ = 0;

 public:
  cudaStream_t stream = streams_[0].get();
  cudaStream_t other_stream = streams_[1].get();
};

}  // namespace scenarios
