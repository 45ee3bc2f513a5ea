#pragma once

#include <plenum/core/options.hpp>
#include <plenum/detail/protocol/fifo_shape.hpp>
#include <plenum/detail/protocol/ll_buffer.hpp>
#include <plenum/detail/protocol/ring.hpp>
#include <plenum/detail/protocol/staging.hpp>
#include <plenum/detail/topology/tuning.hpp>
#include <plenum/detail/topology/tuning_file.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/detail/util/table.hpp>

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <string>
#include <utility>
#include <vector>

namespace plenum::detail {

/// A place in the ring of an island.
struct ring_place {
  int rank;
  bool is_direct;  ///< Whether the rank before it writes its GPU memory, and not host memory.
};

/// The GPUs of an island. All its ranks hold the same value, but for the `description`. It is plain
/// data, so that tests can describe machines that they do not have.
struct topology {
  std::vector<int> gpus;          ///< For each rank, the lowest rank on the same GPU.
  unsigned resident_stripes = 0;  ///< How many blocks the smallest GPU can run at once.
  bool peer_access = true;   ///< Whether every rank may load and store every other's GPU memory.
  bool peer_atomics = true;  ///< Whether those loads and stores can be atomic.
  std::vector<int> processes = {};  ///< Like `gpus`, for processes. Empty if there is one.
  bool mps = false;                 ///< Whether the kernels of several processes run side by side.
  bool whole_job = true;            ///< Whether there is no other island.
  std::string no_access_reason = {};  ///< Why there is no peer access.

  // What ranks of other islands share with those of this one.
  unsigned other_ranks_on_gpu = 0;  ///< The most on any of the `gpus`.
  bool process_spans_islands = false;

  /// Whether some island's hosts compare its calls. All ranks then number their collectives as they
  /// issue them, and not as kernels start them, so that a diagnosis can match the numbers.
  bool hosts_record = false;

  gpu_path farthest = gpu_path::nvl;  ///< Between any two of several GPUs.
  unsigned nvlinks = 0;               ///< The fewest that a GPU has; 0 if unknown.
  std::vector<ring_place> ring = {};  ///< Empty unless GPUs share PCIe links.
  std::string description = {};       ///< Lines for `describe()`.

  static constexpr std::size_t most_ring_ranks = ring_job::most_ranks;

  void deny_peer_access(std::string reason) {
    peer_access = false;
    no_access_reason = std::move(reason);
    for (ring_place& next : ring) next.is_direct = false;
  }

  /// Whether the kernels of rank `from` store to the GPU memory of rank `to`.
  bool writes_gpu_of(int from, int to) const {
    if (peer_access) return true;
    const auto place = std::ranges::find(ring, to, &ring_place::rank);
    if (place == ring.end() || !place->is_direct) return false;
    return std::prev(place == ring.begin() ? ring.end() : place)->rank == from;
  }

  fabric between() const {
    if (!peer_access) return fabric::host_memory;
    if (one_gpu()) return fabric::shared_gpu;
    return farthest <= gpu_path::nvl ? fabric::gpu_links : fabric::pcie;
  }

  bool one_process() const { return processes.empty(); }

  bool process_per_rank() const {
    return !one_process() && std::equal(processes.begin() + 1, processes.end(), processes.begin(),
                                        [](int next, int last) { return next == last + 1; });
  }

  /// Whether each rank is a process of its own, and all are time-sliced on one GPU.
  bool time_sliced() const { return one_gpu() && !mps && process_per_rank(); }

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
          "other's processes and from NVML";
    }
    for (const char* before = "; large calls go round the ring "; const ring_place& next : ring) {
      text += concat(std::exchange(before, " "), next.rank);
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
    return most + other_ranks_on_gpu;
  }
};

/// Whom a rank's host thread waits for before it launches a call.
enum class host_wait {
  island,   ///< All ranks, whose calls it then compares.
  process,  ///< The ranks of its own process, or a message's peer. Kernels compare collectives.
  none,     ///< Nobody. The kernels compare the calls.
};

/// Ranks of one process wait for each other by default. Otherwise one could call `cudaFree`, which
/// waits for all kernels, while a kernel of another waits for the call that it has yet to make.
inline host_wait choose_host_wait(const topology& machine, launch asked) {
  const bool is_independent = asked == launch::independent || (asked == independent_on_own_gpus &&
                                                               machine.most_ranks_per_gpu() == 1);
  const bool is_single = machine.gpus.size() == 1;
  const bool has_own_process =
      (is_single || machine.process_per_rank()) && !machine.process_spans_islands;
  if (!(is_single && machine.whole_job) && (is_independent || has_own_process)) {
    return host_wait::none;
  }
  return machine.one_process() ? host_wait::island : host_wait::process;
}

enum class memory_kind { nowhere, device, pinned_host };

/// Where an island keeps its shared memory, and how many blocks its kernels may use.
struct layout {
  static constexpr std::size_t ll_budget = 8 * mebibyte;

  // For a rank's FIFOs from all its peers: if they buffer sends, and if they need not.
  static constexpr std::size_t fifo_budget = 24 * mebibyte;
  static constexpr std::size_t small_fifo_budget = 4 * mebibyte;
  /// For the FIFOs and the staging buffer together, so that with the rest a rank stays in 64 MiB.
  static constexpr std::size_t buffer_budget = 56 * mebibyte;

  host_wait waits_for = host_wait::island;
  memory_kind ll_buffer = memory_kind::device;
  memory_kind scratch = memory_kind::nowhere;
  bool in_place = true;     ///< Whether ranks may ever use each other's buffers.
  bool reads_peers = true;  ///< Whether calls do. Over PCIe, reading is far slower than writing.
  bool always_in_place = false;  ///< Whether they may do so without registration.
  unsigned resident_blocks = 0;  ///< Each rank's share of the blocks that can run at once.
  ll_shape shape;
  staging_shape staging;
  fifo_shape fifo;
  tuning tuned{};
  std::vector<ring_place> ring;  ///< Empty if no call takes the ring protocol.

  /// Whether the host has compared a call, and has found all ranks' buffers, before its launch.
  bool host_compares() const { return waits_for == host_wait::island; }

  static layout of(const topology& machine, const options& settings = {},
                   const tuning_file& file = {}) {
    const int ranks = static_cast<int>(machine.gpus.size());
    const bool local = machine.one_gpu() && machine.peer_access;
    const unsigned fair_share =
        std::max(1U, machine.resident_stripes / machine.most_ranks_per_gpu());

    layout chosen;
    chosen.waits_for = choose_host_wait(machine, settings.launch);
    // Without peer atomics, only host memory keeps LL packets atomic and flags ordered.
    if (!machine.peer_access || !machine.peer_atomics) chosen.ll_buffer = memory_kind::pinned_host;
    chosen.always_in_place = machine.whole_job && local && chosen.host_compares();
    chosen.resident_blocks = fair_share;
    if (!chosen.always_in_place) {
      chosen.scratch = machine.peer_access ? memory_kind::device : memory_kind::pinned_host;
    }
    chosen.in_place = machine.peer_access;
    chosen.reads_peers = machine.between() <= fabric::gpu_links;
    if (machine.whole_job) chosen.ring = machine.ring;

    tuning usual = tuning_for(machine.between(), ranks);
    if (usual.between == fabric::gpu_links && machine.nvlinks != 0) {
      usual.blocks = blocks_for_nvlinks(machine.nvlinks);
    }
    if (!machine.whole_job) usual.blocks = std::max(usual.blocks, network_blocks);
    const std::size_t blocks = std::max(file.for_island(usual, ranks).blocks,
                                        static_cast<std::size_t>(settings.min_blocks));
    chosen.shape = ll_shape::fitting(ll_budget, static_cast<unsigned>(lesser(fair_share, blocks)),
                                     ranks, 1024);
    const bool has_scratch = chosen.scratch != memory_kind::nowhere;
    if (has_scratch) {
      chosen.staging = staging_shape::fitting(settings.scratch_bytes, ranks, chosen.shape.stripes);
    }
    if (ranks > 1) {
      const std::size_t peers = machine.gpus.size() - 1;
      const std::size_t spare = buffer_budget - lesser(buffer_budget, settings.scratch_bytes);
      chosen.fifo = chosen.waits_for == host_wait::none
                        ? fifo_shape::buffering(lesser(fifo_budget, spare) / peers)
                        : fifo_shape::within(small_fifo_budget / peers, has_scratch);
    }
    if (chosen.ll_buffer == memory_kind::pinned_host) {
      usual.packet_limit = tuning_for(fabric::host_memory, ranks).packet_limit;
    } else if (!chosen.host_compares()) {
      usual = for_staging(usual,
                          sizeof(std::uint32_t) * chosen.shape.stripes * chosen.shape.data_packets);
    }
    chosen.tuned = file.for_island(usual, ranks);
    return chosen;
  }
};

}  // namespace plenum::detail
