#pragma once

#include <plenum/core/options.hpp>
#include <plenum/detail/bootstrap/launcher.hpp>
#include <plenum/detail/bootstrap/rendezvous.hpp>
#include <plenum/detail/device/kernel.cuh>
#include <plenum/detail/device/kernel_loader.cuh>
#include <plenum/detail/shm/ipc_lifetime.hpp>
#include <plenum/detail/shm/island.hpp>
#include <plenum/detail/topology/gpu_choice.hpp>
#include <plenum/detail/topology/gpu_topology.hpp>
#include <plenum/detail/topology/peer_table.hpp>
#include <plenum/detail/util/cuda.cuh>
#include <plenum/detail/util/table.hpp>
#include <plenum/memory/device_memory.cuh>

#include <cuda.h>
#include <cuda_runtime.h>

#include <algorithm>
#include <cstddef>

namespace plenum::detail {

/// Chooses this rank's GPU. All ranks of `world` call it together.
inline int choose_device(rendezvous& world, const options& settings, const peer_table& job) {
  int count = 0;
  check(cudaGetDeviceCount(&count), "find a GPU (a host communicator needs none)");
  const int rank = job.rank();
  gpu_request mine{job.info(rank).where.host};
  if (settings.devices.empty()) {
    check(cudaGetDevice(&mine.selected), "name the current GPU");
    // `make_local` puts rank r on GPU r, and ignores the launcher that started the process.
    if (world.is_on_callers_thread()) mine.launchers_local_rank = launchers_local_rank();
  } else {
    mine.selected = settings.devices[static_cast<std::size_t>(rank) % settings.devices.size()];
  }
  if (mine.selected < 0 || mine.selected >= count) {
    throw_invalid_argument("options.devices gives rank ", rank, " GPU ", mine.selected,
                           ", but this process sees GPUs 0 to ", count - 1);
  }
  const table<gpu_request> all = world.all_gather(mine);
  return settings.devices.empty() ? default_gpu(all, rank, count) : mine.selected;
}

inline int attribute_of(int device, cudaDeviceAttr which) {
  int value = 0;
  check(cudaDeviceGetAttribute(&value, which, device), "describe a GPU");
  return value;
}

/// Identifies a GPU or a MIG instance to all processes, which may number their devices differently.
struct gpu_uuid {
  char uuid[sizeof(CUuuid)];

  static gpu_uuid of(int device) {
    static const auto get_uuid =
        driver_function<CUresult (*)(gpu_uuid*, CUdevice)>("cuDeviceGetUuid");
    gpu_uuid name{};
    if (get_uuid(&name, device) != CUDA_SUCCESS) {
      throw error(errc::cuda, "CUDA failed to name a GPU");
    }
    return name;
  }

  /// The GPU's device number in this process, or -1 if it is not visible here.
  int ordinal() const {
    int count = 0;
    check(cudaGetDeviceCount(&count), "count the GPUs");
    while (--count >= 0 && of(count) != *this) {
    }
    return count;
  }

  friend bool operator==(const gpu_uuid&, const gpu_uuid&) = default;
};

/// What the current GPU can do with another's memory.
struct gpu_link {
  bool access = true;
  bool atomics = false;

  static gpu_link between(int device, int peer) {
    if (peer < 0) return {};  // not visible here, so only `peer_access_works` can tell
    int possible = 0;
    check(cudaDeviceCanAccessPeer(&possible, device, peer), "ask for peer access");
    if (possible == 0) return {false};
    int native = 0;
    check(cudaDeviceGetP2PAttribute(&native, cudaDevP2PAttrNativeAtomicSupported, device, peer),
          "ask for peer atomics");
    return {true, native != 0};
  }
};

/// Lets the current GPU access `peer`. We never disable it, since the application may use it.
inline bool enable_peer_access(int peer) {
  const cudaError_t result = cudaDeviceEnablePeerAccess(peer, 0);
  ignore(result);
  return result == cudaSuccess || result == cudaErrorPeerAccessAlreadyEnabled;
}

/// Finds out what the GPUs of an island can do together. This rank's GPU must be the current one.
inline topology probe_topology(rendezvous& ranks, const island& members) {
  const int device = members.gpu();
  const peer_table& job = members.peer_table();
  struct info {
    gpu_uuid gpu;
    int multiprocessors;
  };
  const info mine{gpu_uuid::of(device), attribute_of(device, cudaDevAttrMultiProcessorCount)};
  const table<info> infos = ranks.all_gather(mine);

  topology machine;
  int multiprocessors = mine.multiprocessors;
  bool access = members.settings().peer_access;
  bool atomics = true;
  for (int island_rank = 0; island_rank < infos.size(); ++island_rank) {
    const auto first_like = [&](const auto& property) {
      int first = 0;
      while (property(first) != property(island_rank)) ++first;
      return first;
    };
    machine.gpus.push_back(first_like([&](int other) { return infos[other].gpu; }));
    if (!job.island_is_one_process()) {
      machine.processes.push_back(
          first_like([&](int other) { return job.info(job.member(other)).where.process; }));
    }
    multiprocessors = std::min(multiprocessors, infos[island_rank].multiprocessors);
    if (infos[island_rank].gpu == mine.gpu || !access) continue;

    // Mapping another process's memory enables access by itself. Enabling it here would create a
    // context on the peer's GPU.
    const int peer = infos[island_rank].gpu.ordinal();
    const gpu_link link = gpu_link::between(device, peer);
    access =
        link.access && (!job.in_my_process(job.member(island_rank)) || enable_peer_access(peer));
    atomics = atomics && link.atomics;
  }
  machine.resident_stripes = static_cast<unsigned>(multiprocessors);
  machine.whole_job = job.one_island();
  machine.mps = ranks.all_agree(attribute_of(device, cudaDevAttrMpsEnabled) != 0);
  machine.peer_access = ranks.all_agree(access);
  machine.peer_atomics = ranks.all_agree(atomics);
  machine.no_access_reason = ranks.all_agree(members.settings().peer_access)
                                 ? "the GPUs have no peer access"
                                 : "options.peer_access is off";
  return machine;
}

/// Adds what ranks of other islands share with this one. All ranks of the job call it together.
/// Returns whether this rank's kernels may wait for their peers: all other ranks on its GPU must be
/// in other processes, and MPS must run those side by side.
inline bool probe_other_islands(topology& machine, rendezvous& world, const island& members) {
  const peer_table& job = members.peer_table();
  const table<gpu_uuid> gpus = world.all_gather(gpu_uuid::of(members.gpu()));
  bool kernels_wait = true;
  for (const int member : job.members()) {
    unsigned others = 0;
    for (int peer = 0; peer < job.size(); ++peer) {
      const bool shares_gpu = peer != member && gpus[peer] == gpus[member];
      const bool shares_process = job.info(peer).where.process == job.info(member).where.process;
      if (member == job.rank() && shares_gpu && (shares_process || !machine.mps)) {
        kernels_wait = false;
      }
      if (job.in_my_island(peer)) continue;
      others += shares_gpu ? 1 : 0;
      machine.process_spans_islands = machine.process_spans_islands || shares_process;
    }
    machine.other_ranks_on_gpu = std::max(machine.other_ranks_on_gpu, others);
  }
  machine.hosts_record =
      !world.all_agree(choose_host_wait(machine, members.settings().launch) != host_wait::island);
  return kernels_wait;
}

template <class Word>
__global__ void copy_words_kernel(Word* to, const Word* from) {
  to[threadIdx.x] = from[threadIdx.x];
}

/// Whether kernels really move data between all GPUs. Under some IOMMU settings peer access is
/// granted, but the data is lost. Each rank writes a pattern to every peer, reads it back, and
/// checks what the peers wrote to it.
inline bool peer_access_works(rendezvous& ranks, const island& members) {
  constexpr int words = 256;
  const int size = ranks.size();
  const int rank = ranks.rank();
  const auto pattern = [](int writer, int i) {
    return static_cast<unsigned>(writer * words + i + 1) * 2654435761U;
  };

  // A row for each writer, a row for each read-back, and the row to send.
  table<unsigned> rows((2 * size + 1) * words);
  const std::size_t bytes = static_cast<std::size_t>(rows.size()) * sizeof(unsigned);
  const table<region> areas = ipc_lifetime::share(
      ranks, members, allocate_device(members.gpu(), bytes, members.users()), {});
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
      copy.launch({1, words, stream}, row(peer, rank), to_send);
      copy.launch({1, words, stream}, row(rank, size + peer), row(peer, rank));
    }
  });
  ranks.barrier();
  run_on_temporary_stream([&](cudaStream_t stream) {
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

/// Returns `machine`, with peer access turned off if a test shows that it does not work.
inline topology verify_peer_access(topology machine, rendezvous& ranks, const island& members) {
  if (!machine.peer_access || (machine.one_gpu() && machine.one_process())) return machine;
  try {
    machine.peer_access = peer_access_works(ranks, members);
    machine.no_access_reason = "a test pattern did not arrive over peer access";
  } catch (const error& cause) {
    if (cause.code() != errc::unreachable) throw;
    machine.peer_access = false;
    machine.no_access_reason = cause.what();
  }
  return machine;
}

}  // namespace plenum::detail
