#pragma once

#include <plenum/detail/device/kernels/kernel_log.cuh>
#include <plenum/detail/shm/island.hpp>
#include <plenum/detail/trace/timeline.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/detail/util/cuda.cuh>
#include <plenum/detail/util/table.hpp>
#include <plenum/memory/device_memory.cuh>

#include <cuda_runtime.h>

#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>

namespace plenum::detail {

template <class Word>
__global__ void clock_kernel(Word* now) {
  *now = device_now();
}

/// Owns a rank's `kernel_log`. On destruction it adds the log's entries to the rank's timeline.
class kernel_timeline {
 public:
  static std::shared_ptr<kernel_log> start(island& members) {
    if (members.error_state().timeline() == nullptr) return nullptr;
    const auto owner = std::make_shared<kernel_timeline>(members);
    return {owner, start_of<kernel_log>(owner->log_)};
  }

  explicit kernel_timeline(island& members)
      : members_(members),
        timeline_(*members.error_state().timeline()),
        log_(allocate_device(members.gpu(),
                             sizeof(kernel_log) + timeline_.capacity() * sizeof(entry))),
        first_(compare_clocks()) {
    const kernel_log empty{0, timeline_.capacity()};
    transfer(log_.memory.get(), &empty, sizeof(empty));
  }

  kernel_timeline(const kernel_timeline&) = delete;
  kernel_timeline& operator=(const kernel_timeline&) = delete;

  ~kernel_timeline() {
    try {
      collect();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): CUDA may be gone.
    }
  }

 private:
  using entry = kernel_log::entry;

  struct instant {
    std::int64_t host;
    std::uint64_t device;
  };

  static void transfer(void* to, const void* from, std::size_t bytes) {
    run_on_temporary_stream([&](cudaStream_t stream) {
      check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream), "copy a trace");
    });
  }

  /// Reads both clocks at about the same instant: the midpoint of the shortest of several launches.
  instant compare_clocks() const {
    auto* const now = start_of<std::uint64_t>(reading_);
    std::int64_t shortest = std::numeric_limits<std::int64_t>::max();
    instant best{};
    run_on_temporary_stream([&](cudaStream_t stream) {
      for (int round = 0; round < 16; ++round) {
        const std::int64_t before = timeline::now();
        clock_kernel<<<1, 1, 0, stream>>>(now);
        check(cudaStreamSynchronize(stream), "read the GPU's clock");
        const std::int64_t elapsed = timeline::now() - before;
        if (elapsed < shortest) best = {before + (shortest = elapsed) / 2, *now};
      }
    });
    return best;
  }

  void collect() const {
    const device_scope scope(members_.gpu());
    const instant last = compare_clocks();
    const double rate = static_cast<double>(last.host - first_.host) /
                        static_cast<double>(last.device - first_.device);
    const auto on_host = [&](std::uint64_t time) {
      return first_.host +
             static_cast<std::int64_t>(rate * static_cast<double>(time - first_.device));
    };

    kernel_log head{};
    transfer(&head, log_.memory.get(), sizeof(head));
    const std::size_t kept = lesser(head.count, head.capacity);
    table<entry> entries(static_cast<int>(kept));
    transfer(entries.begin(), log_.memory.get() + sizeof(head), kept * sizeof(entry));
    for (const entry& next : entries) {
      timeline_.add(
          {next.what, next.awaited < 0 ? -1 : members_.peer_table().rank_named(next.awaited),
           next.amount, on_host(next.begin), on_host(next.end), timeline::first_warp + next.warp});
    }
    if (kept != 0) timeline_.drop(head.count - kept, on_host(entries[entries.size() - 1].end));
  }

  island& members_;
  timeline& timeline_;
  region reading_ = allocate_pinned(sizeof(std::uint64_t), sharing_scope::process);
  region log_;
  instant first_;
};

}  // namespace plenum::detail
