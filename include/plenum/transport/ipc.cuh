#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/bootstrap/identity.hpp>
#include <plenum/detail/util/cuda.cuh>
#include <plenum/detail/util/text.hpp>
#include <plenum/memory/device_memory.cuh>
#include <plenum/memory/region.hpp>
#include <plenum/transport/detail/ipc_cache.hpp>
#include <plenum/transport/ipc.hpp>

#include <cuda.h>
#include <cuda_runtime.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

namespace plenum::detail {

/// `transport::ipc` for ranks with a GPU, which is current.
class device_ipc : public transport::ipc {
 public:
  struct handle {
    ipc::handle pages;
    bool pinned = false;
    bool on_gpu = false;

    // CUDA shares whole allocations.
    cudaIpcMemHandle_t allocation = {};
    std::uint64_t process = 0;
    unsigned long long allocation_id = 0;
    std::size_t offset = 0;
    std::size_t size = 0;
  };

  handle share(const region& memory) {  // NOLINT(bugprone-derived-method-shadowing-base-method)
    handle offer{ipc::share(memory), memory.pinned, memory.device >= 0};
    if (offer.on_gpu) export_allocation(memory, offer);
    return offer;
  }

  region map(const handle& shared, std::chrono::duration<double> timeout) const {
    if (const std::optional<region> original = at_hand(shared.pages)) return *original;
    if (shared.on_gpu) return import_allocation(shared);
    if (!shared.pinned) return ipc::map(shared.pages, timeout);
    region pages = ipc::map(shared.pages, timeout, pin);
    pages.pinned = true;
    return pages;
  }

 private:
  static void export_allocation(const region& memory, handle& offer) {
    static const auto get_attributes =
        driver_function<decltype(&cuPointerGetAttributes)>("cuPointerGetAttributes");
    CUpointer_attribute asked[] = {CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                                   CU_POINTER_ATTRIBUTE_BUFFER_ID};
    std::byte* base = nullptr;
    void* answers[] = {static_cast<void*>(&base), &offer.allocation_id};
    if (!is_plain_device_memory(memory.memory.get()) ||
        get_attributes(2, asked, answers, reinterpret_cast<CUdeviceptr>(memory.memory.get())) !=
            CUDA_SUCCESS) {
      throw error(errc::unreachable, "CUDA shares only memory from cudaMalloc");
    }
    const relaxed_capture_scope relaxed;
    check(cudaIpcGetMemHandle(&offer.allocation, base), "export memory");
    offer.process = process_identity();
    offer.offset = static_cast<std::size_t>(memory.memory.get() - base);
    offer.size = memory.size;
  }

  static region import_allocation(const handle& shared) {
    int device = 0;
    check(cudaGetDevice(&device), "name the current GPU");
    const auto open = [&] {
      const relaxed_capture_scope relaxed;
      void* base = nullptr;
      check(cudaIpcOpenMemHandle(&base, shared.allocation, cudaIpcMemLazyEnablePeerAccess),
            "import memory");
      return region{{static_cast<std::byte*>(base),
                     [device](std::byte* memory) { close_on(device, memory); }}};
    };
    // A process's identity can come again after its death, but not with the same handle.
    const std::uint64_t exporter =
        shared.process ^ digest({shared.allocation.reserved, sizeof(shared.allocation)});
    const std::shared_ptr<std::byte> whole =
        map_once({exporter, shared.allocation_id, static_cast<std::uint64_t>(device)}, open);
    return {{whole, whole.get() + shared.offset}, shared.size, device};
  }

  static void close_on(int device, std::byte* base) noexcept {
    try {
      const device_scope scope(device);
      const relaxed_capture_scope relaxed;
      ignore(cudaIpcCloseMemHandle(base));
    } catch (const error&) {  // NOLINT(bugprone-empty-catch): CUDA has shut down.
    }
  }
};

}  // namespace plenum::detail
