#pragma once

#include <plenum/detail/net/network.hpp>
#include <plenum/detail/shm/island.hpp>
#include <plenum/memory/region.hpp>

#include <cstddef>
#include <functional>
#include <utility>
#include <vector>

namespace plenum::detail {

/// Provides the memory that a rank's kernels share with its proxy, and holds all of it. The proxy's
/// thread must never be its last owner, because freeing it waits for those kernels.
class proxy_memory {
 public:
  struct gpu_access {
    /// If set, the buffers that the network uses may be on the GPU.
    std::function<region(std::size_t)> allocate;

    /// Runs once on the proxy's thread.
    std::function<void()> prepare_thread;

    /// Whether a kernel sees a network card's writes once it hears that they have ended. Other GPUs
    /// would need a flush, so they receive through host memory.
    bool orders_remote_writes = false;
  };

  /// `allocate_pinned` gives host memory that kernels can reach.
  explicit proxy_memory(island::allocator allocate_pinned, gpu_access gpu = no_gpu())
      : allocate_pinned_(allocate_pinned), gpu_(std::move(gpu)) {}

  /// Zeroed host memory.
  region for_flags(std::size_t bytes) {
    // CUDA would free memory of its own in a reset, while the proxy still polls it.
    region& made = held_.emplace_back(allocate_pinned_(bytes, sharing_scope::host));
    made.descriptor.reset();
    return made;
  }

  /// A buffer that `links` sends from or receives into, and has registered if it can. It is
  /// registered inside `exclusively(change)`.
  template <class Exclusively>
  region for_data(network& links, std::size_t bytes, bool sends, const Exclusively& exclusively) {
    bool is_taken = false;
    const auto offer = [&](const region& made) {
      exclusively([&] { is_taken = links.register_memory(made, network::owner::library); });
      return made;
    };
    if (gpu_.allocate && (sends || gpu_.orders_remote_writes) && links.takes_device_pointers()) {
      region on_gpu = offer(held_.emplace_back(gpu_.allocate(bytes)));
      gpu_bytes_ += bytes;
      if (is_taken) return on_gpu;
    }
    return offer(for_flags(bytes));
  }

  /// The same while no other thread uses `links`.
  region for_data(network& links, std::size_t bytes, bool sends) {
    return for_data(links, bytes, sends, [](const auto& change) { change(); });
  }

  /// Each task calls it on the proxy's thread, before it uses a transport.
  void prepare_thread() {
    if (gpu_.prepare_thread) std::exchange(gpu_.prepare_thread, nullptr)();
  }

  std::size_t gpu_bytes() const noexcept { return gpu_bytes_; }

 private:
  static gpu_access no_gpu() { return {}; }

  island::allocator allocate_pinned_;
  gpu_access gpu_;
  std::vector<region> held_;
  std::size_t gpu_bytes_ = 0;
};

}  // namespace plenum::detail
