#pragma once

// Memory of CUDA's virtual memory management (VMM), such as that of `ncclMemAlloc` or of PyTorch's
// expandable segments. An address range of it may consist of many allocations, each of which is
// shared with another process as a file descriptor.

#include <plenum/core/error.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/detail/util/cuda.cuh>
#include <plenum/memory/host_memory.hpp>
#include <plenum/memory/region.hpp>

#include <cuda.h>
#include <cuda_runtime.h>
#include <fcntl.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

namespace plenum::detail {

/// The driver functions that this file calls.
struct vmm_driver {
  // NOLINTNEXTLINE(bugprone-macro-parentheses)
#define PLENUM_LOAD(member, name) decltype(&name) member = driver_function<decltype(&name)>(#name)
  PLENUM_LOAD(device_attribute, cuDeviceGetAttribute);
  PLENUM_LOAD(pointer_attribute, cuPointerGetAttribute);
  PLENUM_LOAD(granularity, cuMemGetAllocationGranularity);
  PLENUM_LOAD(create, cuMemCreate);
  PLENUM_LOAD(retain, cuMemRetainAllocationHandle);
  PLENUM_LOAD(properties, cuMemGetAllocationPropertiesFromHandle);
  PLENUM_LOAD(release, cuMemRelease);
  PLENUM_LOAD(export_handle, cuMemExportToShareableHandle);
  PLENUM_LOAD(import_handle, cuMemImportFromShareableHandle);
  PLENUM_LOAD(reserve, cuMemAddressReserve);
  PLENUM_LOAD(free, cuMemAddressFree);
  PLENUM_LOAD(map, cuMemMap);
  PLENUM_LOAD(unmap, cuMemUnmap);
  PLENUM_LOAD(get_access, cuMemGetAccess);
  PLENUM_LOAD(set_access, cuMemSetAccess);
#undef PLENUM_LOAD

  static const vmm_driver& get() {
    static const vmm_driver loaded;
    return loaded;
  }
};

inline void check_driver(CUresult result, std::string_view doing) {
  // The runtime gives its errors the numbers of the driver's.
  check(static_cast<cudaError_t>(result), doing);
}

inline CUmemLocation gpu_location(int device) {
  CUmemLocation where{};
  where.type = CU_MEM_LOCATION_TYPE_DEVICE;
  where.id = device;
  return where;
}

/// A reference to an allocation, which lives while it has a reference or a mapping in any process.
struct vmm_allocation {
  CUmemGenericAllocationHandle handle = 0;

  vmm_allocation() = default;
  vmm_allocation(const vmm_allocation&) = delete;
  vmm_allocation& operator=(const vmm_allocation&) = delete;
  ~vmm_allocation() {
    if (handle != 0) vmm_driver::get().release(handle);
  }

  /// False unless VMM memory is mapped at `address`.
  bool retain(std::byte* address) {
    return vmm_driver::get().retain(&handle, address) == CUDA_SUCCESS;
  }
};

/// The addresses at which one allocation is mapped.
struct vmm_piece {
  std::byte* start = nullptr;
  std::size_t size = 0;
};

/// The allocations that cover `memory`, in order. Empty unless all can be shared as descriptors.
inline std::vector<vmm_piece> shareable_pieces(const region& memory) {
  const vmm_driver& driver = vmm_driver::get();
  std::vector<vmm_piece> pieces;
  for (std::byte* next = memory.memory.get(); next < memory.memory.get() + memory.size;) {
    const auto ask = [&](void* answer, CUpointer_attribute question) {
      return driver.pointer_attribute(answer, question, address_of(next)) == CUDA_SUCCESS;
    };
    vmm_allocation allocation;
    CUmemAllocationProp kind{};
    vmm_piece piece;
    if (!allocation.retain(next) || driver.properties(&kind, allocation.handle) != CUDA_SUCCESS ||
        kind.location.type != CU_MEM_LOCATION_TYPE_DEVICE ||
        (kind.requestedHandleTypes & CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR) == 0 ||
        !ask(static_cast<void*>(&piece.start), CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR) ||
        !ask(&piece.size, CU_POINTER_ATTRIBUTE_MAPPING_SIZE) || piece.start + piece.size <= next) {
      return {};
    }
    pieces.push_back(piece);
    next = piece.start + piece.size;
  }
  return pieces;
}

/// Whether `memory` is shareable VMM memory that kernels on `device` may read and write.
inline bool virtual_memory_admits(const region& memory, int device) {
  const std::vector<vmm_piece> pieces = shareable_pieces(memory);
  const CUmemLocation user = gpu_location(device);
  return !pieces.empty() && std::all_of(pieces.begin(), pieces.end(), [&](const vmm_piece& next) {
    unsigned long long rights = 0;
    return vmm_driver::get().get_access(&rights, &user, address_of(next.start)) == CUDA_SUCCESS &&
           rights == CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
  });
}

inline std::shared_ptr<const int> export_piece(const vmm_piece& piece) {
  vmm_allocation allocation;
  if (!allocation.retain(piece.start)) throw error(errc::cuda, "the memory has been unmapped");
  int descriptor = -1;
  check_driver(vmm_driver::get().export_handle(&descriptor, allocation.handle,
                                               CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0),
               "export memory");
  fcntl(descriptor, F_SETFD, FD_CLOEXEC);
  return own_descriptor(descriptor, "export memory");
}

/// An address range that is filled with allocations from its start.
class vmm_range {
 public:
  explicit vmm_range(std::size_t size) : size_(size) {
    check_driver(driver_.reserve(&start_, size, 0, 0, 0), concat("reserve ", size, " bytes"));
  }

  vmm_range(const vmm_range&) = delete;
  vmm_range& operator=(const vmm_range&) = delete;

  /// Unlike `cudaFree`, this need not wait for kernels that use the memory.
  ~vmm_range() {
    const relaxed_capture_scope relaxed;
    for (CUdeviceptr next = start_; const std::size_t size : pieces_) {
      driver_.unmap(std::exchange(next, next + size), size);
    }
    driver_.free(start_, size_);
  }

  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  std::byte* start() const noexcept { return reinterpret_cast<std::byte*>(start_); }
  bool is_full() const noexcept { return filled_ >= size_; }

  void append(const vmm_allocation& allocation, std::size_t size) {
    pieces_.reserve(pieces_.size() + 1);
    check_driver(driver_.map(start_ + filled_, size, 0, allocation.handle, 0), "map memory");
    pieces_.push_back(size);
    filled_ += size;
  }

  /// Appends the allocation that another process has exported.
  void append(int descriptor, std::size_t size) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    void* const shared = reinterpret_cast<void*>(static_cast<std::intptr_t>(descriptor));
    vmm_allocation allocation;
    check_driver(
        driver_.import_handle(&allocation.handle, shared, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR),
        "import memory");
    append(allocation, size);
  }

  /// Lets kernels on `device` read and write the full range.
  CUresult admit(int device) const noexcept {
    const CUmemAccessDesc rights{gpu_location(device), CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    return driver_.set_access(start_, size_, &rights, 1);
  }

 private:
  const vmm_driver& driver_ = vmm_driver::get();
  CUdeviceptr start_ = 0;
  std::size_t size_;
  std::size_t filled_ = 0;
  std::vector<std::size_t> pieces_;
};

/// Uninitialized VMM memory that other processes can map, and that the GPU's peers can use. Empty
/// if the GPU has no such memory, or not enough.
inline region allocate_virtual(int device, std::size_t size) {
  const vmm_driver& driver = vmm_driver::get();
  const auto supports = [&](CUdevice_attribute feature) {
    int answer = 0;
    return driver.device_attribute(&answer, feature, device) == CUDA_SUCCESS && answer != 0;
  };
  if (size > std::numeric_limits<std::size_t>::max() / 2 ||
      !supports(CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED) ||
      !supports(CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED)) {
    return {};
  }
  CUmemAllocationProp kind{};
  kind.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  kind.requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
  kind.location = gpu_location(device);
  // A network card can reach `cudaMalloc` memory, but this kind only on request.
  kind.allocFlags.gpuDirectRDMACapable =
      supports(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED) ? 1 : 0;

  const relaxed_capture_scope relaxed;
  std::size_t page = 0;
  check_driver(driver.granularity(&page, &kind, CU_MEM_ALLOC_GRANULARITY_RECOMMENDED),
               "name its page size");
  const std::size_t padded = round_up(size, page);
  vmm_allocation allocation;
  if (driver.create(&allocation.handle, padded, &kind, 0) != CUDA_SUCCESS) return {};
  const auto range = std::make_shared<vmm_range>(padded);
  range->append(allocation, padded);
  check_driver(range->admit(device), "map memory");

  int gpus = 0;
  check(cudaGetDeviceCount(&gpus), "count the GPUs");
  for (int peer = 0; peer < gpus; ++peer) {
    int reaches = 0;
    if (peer != device) ignore(cudaDeviceCanAccessPeer(&reaches, peer, device));
    if (reaches != 0) range->admit(peer);  // calls with a peer that is refused are staged
  }
  return {{range, range->start()}, size, device};
}

}  // namespace plenum::detail
