#pragma once

#include <plenum/communicator/device_rank.cuh>
#include <plenum/communicator/lease.hpp>
#include <plenum/communicator/registry.hpp>
#include <plenum/core/cuda.cuh>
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
    return share(allocate_device(device(), bytes, audience::host), lease::terms().patience);
  }

  std::shared_ptr<std::byte> enrol(const std::byte* data, std::size_t bytes) override {
    if (bytes != 0) on_device([&] { require_usable_on(device(), data, "registered memory"); });
    // The caller may free it next, so the lease waits longer for the peers to close it.
    const region callers{{std::shared_ptr<void>(), const_cast<std::byte*>(data)}, bytes, device()};
    return share(callers, std::chrono::seconds(2)).memory;
  }

  loan lend(const call& request) const override {
    return request.reachable ? registry_.lend(request) : loan{};
  }
  std::byte* borrow_from(int seat, const loan& theirs, const loan& mine) const override {
    return registry_.borrow(seat, theirs, mine);
  }
  bool borrow(table<rank_buffers>& all) const override {
    return registry_.borrow(meeting_place(), all);
  }

 private:
  region share(region mine, std::chrono::milliseconds patience) {
    if (!workspace().chosen_layout().in_place) return mine;
    const auto settle = [last_call = port().own_end()] {
      const relaxed_capture_scope relaxed;
      ignore(cudaEventSynchronize(last_call.get()));
    };
    try {
      const device_scope scope(device());
      return registry_.add(lease::share(meeting_place(), island(), mine, {patience, settle}),
                           seat());
    } catch (const error& cause) {
      if (cause.code() != errc::unreachable) throw;
      return mine;  // CUDA cannot share it, as all ranks have heard
    }
  }

  registry registry_;
};

}  // namespace plenum::detail
