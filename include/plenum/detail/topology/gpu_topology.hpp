#pragma once

#include <plenum/detail/protocol/ll_buffer.hpp>
#include <plenum/detail/topology/tuning.hpp>
#include <plenum/detail/topology/tuning_file.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/detail/util/table.hpp>

#include <algorithm>
#include <cstddef>
#include <string>
#include <vector>

namespace plenum::detail {

/// The GPUs of an island. All its ranks hold the same value. It is plain data, so that tests can
/// describe machines that they do not have.
struct topology {
  std::vector<int> gpus;          ///< For each rank, the lowest rank on the same GPU.
  unsigned resident_stripes = 0;  ///< How many blocks the smallest GPU can run at once.
  bool peer_access = true;   ///< Whether every rank may load and store every other's GPU memory.
  bool peer_atomics = true;  ///< Whether those loads and stores can be atomic.
  std::vector<int> processes = {};  ///< Like `gpus`, for processes. Empty if there is one.
  bool mps = false;                 ///< Whether the kernels of several processes run side by side.
  bool whole_job = true;            ///< If false, the island's kernels are only barriers.
  std::string no_access_reason = {};  ///< Why there is no peer access.

  bool one_process() const { return processes.empty(); }

  /// Whether each rank is a process of its own, and all are time-sliced on one GPU.
  bool time_sliced() const {
    return one_gpu() && !mps && !one_process() &&
           std::equal(processes.begin() + 1, processes.end(), processes.begin(),
                      [](int next, int last) { return next == last + 1; });
  }

  bool one_gpu() const {
    return std::all_of(gpus.begin(), gpus.end(), [](int gpu) { return gpu == 0; });
  }

  /// The ranks that share both the GPU and the process of `rank`, including `rank`.
  std::vector<int> colocated_ranks(int rank) const {
    std::vector<int> colocated;
    const auto mine = static_cast<std::size_t>(rank);
    for (std::size_t other = 0; other < gpus.size(); ++other) {
      if (gpus[other] == gpus[mine] && (one_process() || processes[other] == processes[mine])) {
        colocated.push_back(static_cast<int>(other));
      }
    }
    return colocated;
  }

  /// What slows the kernels of these ranks down, as the end of a sentence.
  std::string slowdown_reason() const {
    std::string text;
    if (!peer_access) {
      text = ", through pinned host memory: " + no_access_reason;
    } else if (!peer_atomics) {
      text =
          ", with flags in pinned host memory: the GPUs lack peer atomics, or are hidden from each "
          "other's processes";
    }
    for (std::size_t rank = 0; rank < processes.size() && !mps; ++rank) {
      if (processes[rank] != processes[static_cast<std::size_t>(gpus[rank])]) {
        return text + "; processes share a GPU without MPS, so each step costs a time slice";
      }
    }
    return text;
  }

  /// The most ranks on any one GPU.
  unsigned most_ranks_per_gpu() const {
    table<unsigned> ranks_on(static_cast<int>(gpus.size()));
    unsigned most = 0;
    for (const int gpu : gpus) most = std::max(most, ++ranks_on[gpu]);
    return most;
  }
};

enum class memory_kind { nowhere, device, pinned_host };

/// Where an island keeps its shared memory, and how many blocks its kernels may use.
struct layout {
  static constexpr std::size_t ll_budget = 8 * mebibyte;
  static constexpr std::size_t pair_budget = 4 * mebibyte;

  /// Enough to fill the links of a GPU, and few enough to leave it room for other kernels.
  static constexpr unsigned link_stripes = 32;

  memory_kind ll_buffer = memory_kind::device;
  memory_kind scratch = memory_kind::nowhere;
  bool in_place = true;          ///< Whether ranks may ever use each other's buffers.
  bool always_in_place = false;  ///< Whether they may do so without registration.
  unsigned resident_blocks = 0;  ///< Each rank's share of the blocks that can run at once.
  ll_shape shape;
  ll_shape pair_shape;  ///< Of a rank's two LL buffers for messages with each peer.
  tuning tuned{};

  static layout of(const topology& machine, const tuning_file& file = {}) {
    const int ranks = static_cast<int>(machine.gpus.size());
    const bool local = machine.one_gpu() && machine.peer_access;
    const unsigned fair_share =
        std::max(1U, machine.resident_stripes / machine.most_ranks_per_gpu());

    layout chosen;
    // Without peer atomics, only host memory keeps LL packets atomic and flags ordered.
    if (!machine.peer_access || !machine.peer_atomics) chosen.ll_buffer = memory_kind::pinned_host;
    chosen.always_in_place = machine.whole_job && local && machine.one_process();
    chosen.resident_blocks = fair_share;
    if (machine.whole_job && !chosen.always_in_place) {
      chosen.scratch = machine.peer_access ? memory_kind::device : memory_kind::pinned_host;
    }
    chosen.in_place = machine.peer_access;
    chosen.shape = ll_shape::fitting(
        ll_budget, local ? fair_share : std::min(fair_share, link_stripes), ranks, 1024);
    if (machine.whole_job) {
      const std::size_t each = pair_budget / 2 / machine.gpus.size();
      const std::size_t stripes = each / ll_shape{1, ll_shape::least_data_packets}.bytes(2);
      chosen.pair_shape = ll_shape::fitting(
          each, static_cast<unsigned>(std::clamp<std::size_t>(stripes, 1, chosen.shape.stripes)), 2,
          1024);
    }
    chosen.tuned = file.for_island(local ? fabric::shared_gpu : fabric::gpu_links, ranks);
    return chosen;
  }
};

}  // namespace plenum::detail
