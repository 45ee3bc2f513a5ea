#pragma once

#include <plenum/core/config.hpp>
#include <plenum/memory/region.hpp>
#include <plenum/transport/ipc.hpp>

#include <cuda_runtime.h>

#include <chrono>
#include <cstddef>
#include <cstdint>

namespace plenum::detail {

/// `transport::ipc` for device ranks. The rank's GPU must be current.
class device_ipc : public transport::ipc {
 public:
  struct handle {
    ipc::handle pages;
    bool pinned = false;
    bool on_gpu = false;

    // CUDA IPC shares whole allocations, so the region is an offset and a size within one.
    cudaIpcMemHandle_t allocation = {};
    std::uint64_t process = 0;
    unsigned long long allocation_id = 0;
    std::size_t offset = 0;
    std::size_t size = 0;

    // For VMM memory, the offset is into this many bytes of allocations, which `pages` serves.
    std::size_t virtual_bytes = 0;
  };

  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method)
  PLENUM_DECL handle share(const region& memory);

  PLENUM_DECL region map(const handle& shared, std::chrono::duration<double> timeout) const;

 private:
  PLENUM_DECL void export_virtual(const region& memory, handle& offer);
  PLENUM_DECL region import_virtual(const handle& shared,
                                    std::chrono::duration<double> timeout) const;
};

}  // namespace plenum::detail

#if PLENUM_INCLUDE_HOST_IPP
#include <plenum/transport/device_ipc.ipp>
#endif
