#pragma once

#include <plenum/core/options.hpp>
#include <plenum/detail/bootstrap/launcher.hpp>
#include <plenum/detail/bootstrap/rendezvous.hpp>
#include <plenum/detail/shm/island.hpp>
#include <plenum/detail/topology/gpu_choice.hpp>
#include <plenum/detail/topology/gpu_links.hpp>
#include <plenum/detail/topology/gpu_topology.hpp>
#include <plenum/detail/topology/nvml.hpp>
#include <plenum/detail/topology/pci_location.hpp>
#include <plenum/detail/util/cuda.cuh>
#include <plenum/detail/util/table.hpp>

#include <cuda.h>
#include <cuda_runtime.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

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

inline gpu_uuid uuid_of(int device) {
  static const auto get_uuid =
      driver_function<CUresult (*)(gpu_uuid*, CUdevice)>("cuDeviceGetUuid");
  gpu_uuid name{};
  if (get_uuid(&name, device) != CUDA_SUCCESS) throw error(errc::cuda, "CUDA failed to name a GPU");
  return name;
}

/// The GPU's device number in this process, or -1 if it is not visible here.
inline int ordinal_of(const gpu_uuid& gpu) {
  int count = 0;
  check(cudaGetDeviceCount(&count), "count the GPUs");
  while (--count >= 0 && uuid_of(count) != gpu) {
  }
  return count;
}

/// What `device` can do with another GPU, as `gpu_report::ability` bits. CUDA knows best, but only
/// NVML sees a hidden GPU. If neither tells, only `peer_access_works` can.
inline std::uint8_t abilities_with(int device, const gpu_uuid& other) {
  const auto ask = [&, own = uuid_of(device)](nvml::capability what) {
    return nvml::get().supports(what, own, other);
  };
  std::optional<bool> access = ask(nvml::capability::writes);
  std::optional<bool> atomics = ask(nvml::capability::atomics);
  std::optional<bool> nvlink = ask(nvml::capability::nvlink);
  if (const int peer = ordinal_of(other); peer >= 0) {
    int value = 0;
    check(cudaDeviceCanAccessPeer(&value, device, peer), "ask for peer access");
    access = value != 0;
    if (value != 0) {
      check(cudaDeviceGetP2PAttribute(&value, cudaDevP2PAttrNativeAtomicSupported, device, peer),
            "ask for peer atomics");
    }
    atomics = value != 0;
    if (!nvlink) nvlink = atomics;  // PCIe has none.
  }
  return static_cast<std::uint8_t>((access.value_or(true) ? gpu_report::access : 0) |
                                   (atomics.value_or(false) ? gpu_report::atomics : 0) |
                                   (nvlink.value_or(false) ? gpu_report::nvlink : 0) |
                                   (nvlink ? 0 : gpu_report::unsure));
}

inline pci_location location_of(int device) {
  char bus_id[32] = {};
  check(cudaDeviceGetPCIBusId(bus_id, sizeof(bus_id) - 1, device), "locate a GPU");
  return pci_location::of_bus_id(bus_id);
}

/// Lets the current GPU access `peer`. We never disable it, since the application may use it.
inline bool enable_peer_access(int peer) {
  const cudaError_t result = cudaDeviceEnablePeerAccess(peer, 0);
  ignore(result);
  return result == cudaSuccess || result == cudaErrorPeerAccessAlreadyEnabled;
}

/// Adds the links between several GPUs, and enables peer access over those that are to be used.
inline void probe_links(topology& machine, const table<gpu_uuid>& gpus, rendezvous& ranks,
                        const island& members) {
  const int device = members.gpu();
  const peer_table& job = members.peer_table();
  const gpu_uuid& own = gpus[ranks.rank()];
  gpu_report mine{location_of(device), nvml::get().active_nvlinks(own),
                  chosen_peer_limit(members.settings()).value_or(gpu_path::loc)};
  for (std::size_t count = 0, rank = 0; rank < machine.gpus.size(); ++rank) {
    if (std::cmp_not_equal(machine.gpus[rank], rank)) continue;
    if (count == gpu_report::most_gpus) {
      throw_invalid_argument("an island has at most ", count, " GPUs; set options.host_id");
    }
    const gpu_uuid& other = gpus[static_cast<int>(rank)];
    mine.with[count++] = other == own ? 0 : abilities_with(device, other);
  }
  const table<gpu_report> reports = ranks.all_gather(mine);
  const gpu_links links(machine.gpus, reports);
  links.apply(machine, job.members());
  machine.description = links.describe(static_cast<std::size_t>(ranks.rank()), job.members());

  // Mapping another process's memory enables access by itself. Enabling it here would create a
  // context on the peer's GPU.
  bool is_enabled = true;
  for (int peer = 0; peer < gpus.size(); ++peer) {
    if (gpus[peer] != own && job.in_my_process(job.member(peer)) &&
        machine.writes_gpu_of(ranks.rank(), peer)) {
      is_enabled = enable_peer_access(ordinal_of(gpus[peer])) && is_enabled;
    }
  }
  if (!ranks.all_agree(is_enabled)) machine.deny_peer_access("CUDA does not enable peer access");
}

/// Finds out what the GPUs of an island can do together. This rank's GPU must be the current one.
inline topology probe_topology(rendezvous& ranks, const island& members) {
  const int device = members.gpu();
  const peer_table& job = members.peer_table();
  const table<gpu_uuid> gpus = ranks.all_gather(uuid_of(device));

  topology machine;
  for (int island_rank = 0; island_rank < gpus.size(); ++island_rank) {
    const auto first_like = [&](const auto& property) {
      int first = 0;
      while (property(first) != property(island_rank)) ++first;
      return first;
    };
    machine.gpus.push_back(first_like([&](int other) { return gpus[other]; }));
    if (!job.island_is_one_process()) {
      machine.processes.push_back(
          first_like([&](int other) { return job.info(job.member(other)).where.process; }));
    }
  }
  machine.resident_stripes = static_cast<unsigned>(
      std::ranges::min(ranks.all_gather(attribute_of(device, cudaDevAttrMultiProcessorCount))));
  machine.whole_job = job.one_island();
  machine.mps = ranks.all_agree(attribute_or(0, device, cudaDevAttrMpsEnabled) != 0);
  if (!machine.one_gpu()) probe_links(machine, gpus, ranks, members);
  if (!ranks.all_agree(chosen_peer_limit(members.settings()).has_value())) {
    machine.deny_peer_access("options.peer_access or PLENUM_PEER_ACCESS is off");
  }
  if (const auto card = machine.whole_job ? std::nullopt : nearest_card(location_of(device))) {
    machine.description += concat("the nearest network card to this rank's GPU is ", card->second,
                                  ", by ", name_path(card->first), "\n");
  }
  return machine;
}

/// Adds what ranks of other islands share with this one. All ranks of the job call it together.
/// Returns whether this rank's kernels may wait for their peers. Any other rank on its GPU must be
/// a thread of its island, with which it launches together, or a process that MPS runs beside it.
inline bool probe_other_islands(topology& machine, rendezvous& world, const island& members) {
  const peer_table& job = members.peer_table();
  const table<gpu_uuid> gpus = world.all_gather(uuid_of(members.gpu()));
  bool kernels_wait = true;
  for (const int member : job.members()) {
    unsigned others = 0;
    for (int peer = 0; peer < job.size(); ++peer) {
      const bool shares_gpu = peer != member && gpus[peer] == gpus[member];
      const bool shares_process = job.info(peer).where.process == job.info(member).where.process;
      const bool runs_beside = shares_process ? job.in_my_island(peer) : machine.mps;
      if (member == job.rank() && shares_gpu && !runs_beside) kernels_wait = false;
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

}  // namespace plenum::detail
