#pragma once

#include <plenum/detail/device/engine.cuh>
#include <plenum/detail/shm/ipc_lifetime.hpp>
#include <plenum/detail/shm/window_table.hpp>
#include <plenum/detail/util/cuda.cuh>
#include <plenum/memory/device_memory.cuh>

#include <cuda_runtime.h>

#include <chrono>
#include <cstddef>
#include <memory>
#include <utility>

namespace plenum::detail {

/// A device rank among several processes that all map each other. They use a `buffer` or
/// registered memory in place, and pass other memory through their scratch areas.
class process_device_rank : public device_rank {
 public:
  using device_rank::device_rank;

  region allocate(std::size_t bytes) override {
    return share(allocate_device(device(), bytes, sharing_scope::host),
                 ipc_lifetime::policy().patience);
  }

  std::shared_ptr<std::byte> register_memory(const std::byte* data, std::size_t bytes) override {
    if (bytes != 0) on_device([&] { require_usable_on(device(), data, "registered memory"); });
    // The caller may free it next, so the lease waits longer for the peers to close it.
    const region callers{{std::shared_ptr<void>(), const_cast<std::byte*>(data)}, bytes, device()};
    return share(callers, std::chrono::seconds(2)).memory;
  }

  buffer_handles export_buffers(const call& request) const override {
    return request.reachable ? windows_.export_buffers(request) : buffer_handles{};
  }
  std::byte* resolve_peer(int island_rank, const buffer_handles& theirs,
                          const buffer_handles& mine) const override {
    return windows_.resolve(island_rank, theirs, mine);
  }
  bool resolve(table<rank_buffers>& all) const override { return windows_.resolve(barrier(), all); }

 private:
  region share(region mine, std::chrono::milliseconds patience) {
    if (!workspace().chosen_layout().in_place) return mine;
    const auto settle = [last_call = port().own_end()] {
      const relaxed_capture_scope relaxed;
      ignore(cudaEventSynchronize(last_call.get()));
    };
    try {
      const device_scope scope(device());
      return windows_.add(ipc_lifetime::share(barrier(), island(), mine, {patience, settle}),
                          island_rank());
    } catch (const error& cause) {
      if (cause.code() != errc::unreachable) throw;
      return mine;  // CUDA cannot share it, as all ranks have heard
    }
  }

  window_table windows_;
};

}  // namespace plenum::detail
