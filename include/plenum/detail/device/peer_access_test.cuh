#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/bootstrap/rendezvous.hpp>
#include <plenum/detail/device/kernel.cuh>
#include <plenum/detail/device/kernel_loader.cuh>
#include <plenum/detail/shm/ipc_lifetime.hpp>
#include <plenum/detail/shm/island.hpp>
#include <plenum/detail/topology/gpu_topology.hpp>
#include <plenum/detail/util/cuda.cuh>
#include <plenum/detail/util/deadline.hpp>
#include <plenum/detail/util/leak.hpp>
#include <plenum/detail/util/stopwatch.hpp>
#include <plenum/detail/util/table.hpp>
#include <plenum/memory/device_memory.cuh>

#include <cuda_runtime.h>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <utility>

namespace plenum::detail {

template <class Word>
__global__ void copy_words_kernel(Word* to, const Word* from) {
  to[threadIdx.x] = from[threadIdx.x];
}

/// Whether kernels really move data between the GPUs that `machine` connects. Under some IOMMU
/// settings peer access is granted, but the data is lost. Each rank writes a pattern to those
/// peers, reads it back, and checks what they have written to it.
inline bool peer_access_works(const topology& machine, rendezvous& ranks, island& members) {
  constexpr int words = 256;
  const int size = ranks.size();
  const int rank = ranks.rank();
  const auto pattern = [](int writer, int i) {
    return static_cast<unsigned>(writer * words + i + 1) * 2654435761U;
  };
  const auto is_target = [&](int peer) { return machine.writes_gpu_of(rank, peer); };

  // A row for each writer, a row for each read-back, and the row to send.
  table<unsigned> rows((2 * size + 1) * words);
  const std::size_t bytes = static_cast<std::size_t>(rows.size()) * sizeof(unsigned);
  table<region> areas = ipc_lifetime::share(
      ranks, members, allocate_device(members.gpu(), bytes, members.users()), {}, is_target);
  const auto row = [&](int owner, std::ptrdiff_t index) {
    return start_of<unsigned>(areas[owner]) + index * words;
  };
  unsigned* const to_send = row(rank, size + size);

  for (int i = 0; i < words; ++i) rows[i] = pattern(rank, i);
  run_on_temporary_stream([&](cudaStream_t stream) {
    check(
        cudaMemcpyAsync(to_send, rows.begin(), words * sizeof(unsigned), cudaMemcpyDefault, stream),
        "test peer access");
    const kernel copy(&copy_words_kernel<unsigned>);
    kernel_loader::load_one(copy.address());
    for (int peer = 0; peer < size; ++peer) {
      if (!is_target(peer)) continue;
      copy.launch({1, words, stream}, row(peer, rank), to_send);
      copy.launch({1, words, stream}, row(rank, size + peer), row(peer, rank));
    }
    // PCIe's access control can make such kernels hang, and then freeing their memory would too.
    const auto has_ended = [&] {
      const cudaError_t state = cudaStreamQuery(stream);
      ignore(state);
      return state != cudaErrorNotReady;
    };
    const auto limit =
        std::min<stopwatch::seconds>(members.error_state().timeout(), std::chrono::seconds(60));
    if (poll_until(after(limit), has_ended)) return;
    leak(std::move(areas), members.shared_from_this());
    const int me = members.peer_table().rank();
    throw error(errc::timeout,
                concat("rank ", me, " waited ", name_duration(limit),
                       " for a test of peer access; turn off ACS and the IOMMU, or set "
                       "PLENUM_PEER_ACCESS=0"),
                {me});
  });
  ranks.barrier();
  run_on_temporary_stream([&](cudaStream_t stream) {
    check(cudaMemcpyAsync(rows.begin(), row(rank, 0), bytes, cudaMemcpyDefault, stream),
          "test peer access");
  });

  bool intact = true;
  for (int i = 0; i < size * words; ++i) {
    const int peer = i / words;
    intact = intact &&
             (!machine.writes_gpu_of(peer, rank) || rows[i] == pattern(peer, i % words)) &&
             (!is_target(peer) || rows[size * words + i] == pattern(rank, i % words));
  }
  return ranks.all_agree(intact);
}

/// Returns `machine`, with peer access turned off if a test shows that it does not work.
inline topology verify_peer_access(topology machine, rendezvous& ranks, island& members) {
  const bool has_some =
      machine.peer_access || std::ranges::any_of(machine.ring, &ring_place::is_direct);
  if (!has_some || (machine.one_gpu() && machine.one_process())) return machine;
  try {
    if (!peer_access_works(machine, ranks, members)) {
      machine.deny_peer_access(
          "a test pattern did not arrive over peer access; turn off ACS and the IOMMU");
    }
  } catch (const error& cause) {
    if (cause.code() != errc::unreachable) throw;
    machine.deny_peer_access(concat(
        cause.what(), "; let each process open all GPUs, which --gpus-per-task, for one, forbids"));
  }
  return machine;
}

}  // namespace plenum::detail
