#pragma once

#include <plenum/bootstrap/rendezvous.hpp>
#include <plenum/communicator/island.hpp>
#include <plenum/communicator/topology.hpp>
#include <plenum/core/cuda.cuh>
#include <plenum/core/options.hpp>
#include <plenum/core/table.hpp>
#include <plenum/memory/device_memory.cuh>

#include <cuda_runtime.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace plenum::detail {

/// The GPU that `rank` runs on.
inline int choose_device(const options& settings, int rank) {
  int count = 0;
  check(cudaGetDeviceCount(&count), "find a GPU (a host communicator needs none)");
  if (settings.devices.empty()) return rank % count;
  const int device = settings.devices[static_cast<std::size_t>(rank)];
  if (device < 0 || device >= count) {
    refuse("options.devices gives rank ", rank, " GPU ", device,
           ", but this process sees GPUs 0 to ", count - 1);
  }
  return device;
}

/// Lets the current GPU reach `peer`. It is never turned off again: the application shares it.
inline bool enable_peer_access(int device, int peer) {
  int possible = 0;
  check(cudaDeviceCanAccessPeer(&possible, device, peer), "ask for peer access");
  if (possible == 0) return false;
  const cudaError_t result = cudaDeviceEnablePeerAccess(peer, 0);
  ignore(result);
  return result == cudaSuccess || result == cudaErrorPeerAccessAlreadyEnabled;
}

/// Finds out what the GPUs of an island can do together. `device` is current.
inline topology survey(rendezvous& ranks, int device, const options& settings) {
  struct card {
    int device;
    int multiprocessors;
  } mine{device, 0};
  check(cudaDeviceGetAttribute(&mine.multiprocessors, cudaDevAttrMultiProcessorCount, device),
        "count multiprocessors");
  const table<card> cards = ranks.all_gather(mine);

  topology machine;
  int multiprocessors = mine.multiprocessors;
  bool access = settings.peer_access;
  bool atomics = true;
  for (const card& theirs : cards) {
    int first = 0;
    while (cards[first].device != theirs.device) ++first;
    machine.gpus.push_back(first);
    multiprocessors = std::min(multiprocessors, theirs.multiprocessors);
    if (&cards[first] != &theirs || theirs.device == device || !access) continue;

    access = enable_peer_access(device, theirs.device);
    int native = 0;
    check(cudaDeviceGetP2PAttribute(&native, cudaDevP2PAttrNativeAtomicSupported, device,
                                    theirs.device),
          "ask for peer atomics");
    atomics = atomics && native != 0;
  }
  machine.resident_lanes = static_cast<unsigned>(multiprocessors);
  machine.peer_access = ranks.all_agree(access);
  machine.peer_atomics = ranks.all_agree(atomics);
  return machine;
}

template <class Word>
__global__ void copy_words_kernel(Word* to, const Word* from) {
  to[threadIdx.x] = from[threadIdx.x];
}

/// Whether kernels really move data between all GPUs. Under some IOMMU settings, peer access is
/// granted and then loses it. Each rank writes a pattern to every peer, reads it back, and checks
/// what the peers wrote to it.
inline bool peer_access_works(rendezvous& ranks, island& members, int device) {
  constexpr int words = 256;
  const int size = ranks.size();
  const int rank = ranks.rank();
  const auto pattern = [](int writer, int i) {
    return static_cast<unsigned>(writer * words + i + 1) * 2654435761U;
  };

  // A row for each writer, a row for each read-back, and the row to send.
  table<unsigned> rows((2 * size + 1) * words);
  const std::size_t bytes = static_cast<std::size_t>(rows.size()) * sizeof(unsigned);
  const table<region> areas = members.share(ranks, allocate_device(device, bytes));
  const auto row = [&](int owner, std::ptrdiff_t index) {
    return start_of<unsigned>(areas[owner]) + index * words;
  };
  unsigned* const to_send = row(rank, size + size);

  for (int i = 0; i < words; ++i) rows[i] = pattern(rank, i);
  run_aside([&](cudaStream_t stream) {
    check(
        cudaMemcpyAsync(to_send, rows.begin(), words * sizeof(unsigned), cudaMemcpyDefault, stream),
        "test peer access");
    for (int peer = 0; peer < size; ++peer) {
      copy_words_kernel<<<1, words, 0, stream>>>(row(peer, rank), to_send);
      copy_words_kernel<<<1, words, 0, stream>>>(row(rank, size + peer), row(peer, rank));
    }
  });
  ranks.barrier();
  run_aside([&](cudaStream_t stream) {
    check(cudaMemcpyAsync(rows.begin(), row(rank, 0), bytes, cudaMemcpyDefault, stream),
          "test peer access");
  });

  bool intact = true;
  for (int i = 0; i < size * words; ++i) {
    intact = intact && rows[i] == pattern(i / words, i % words) &&
             rows[size * words + i] == pattern(rank, i % words);
  }
  return ranks.all_agree(intact);
}

}  // namespace plenum::detail
