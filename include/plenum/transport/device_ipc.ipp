#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/bootstrap/identity.hpp>
#include <plenum/detail/util/cuda.cuh>
#include <plenum/detail/util/text.hpp>
#include <plenum/memory/device_memory.cuh>
#include <plenum/memory/virtual_memory.cuh>
#include <plenum/transport/detail/fd_passing.hpp>
#include <plenum/transport/detail/ipc_cache.hpp>
#include <plenum/transport/ipc.cuh>

#include <cuda.h>

#include <memory>
#include <optional>
#include <utility>
#include <vector>

namespace plenum::detail {

inline void close_ipc_handle(int device, std::byte* base) noexcept {
  try {
    const device_scope scope(device);
    const relaxed_capture_scope relaxed;
    ignore(cudaIpcCloseMemHandle(base));
  } catch (const error&) {  // NOLINT(bugprone-empty-catch): CUDA has shut down.
  }
}

inline void export_allocation(const region& memory, device_ipc::handle& offer) {
  static const auto get_attributes =
      driver_function<decltype(&cuPointerGetAttributes)>("cuPointerGetAttributes");
  CUpointer_attribute asked[] = {CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                                 CU_POINTER_ATTRIBUTE_RANGE_SIZE, CU_POINTER_ATTRIBUTE_BUFFER_ID};
  std::byte* base = nullptr;
  std::size_t length = 0;
  void* answers[] = {static_cast<void*>(&base), &length, &offer.allocation_id};
  if (get_attributes(3, asked, answers, address_of(memory.memory.get())) != CUDA_SUCCESS ||
      memory.memory.get() + memory.size > base + length) {
    throw error(errc::unreachable, "the memory is not within one allocation of cudaMalloc");
  }
  const relaxed_capture_scope relaxed;
  check(cudaIpcGetMemHandle(&offer.allocation, base), "export memory");
  offer.process = process_identity();
  offer.offset = static_cast<std::size_t>(memory.memory.get() - base);
  offer.size = memory.size;
}

inline region import_allocation(const device_ipc::handle& shared) {
  int device = 0;
  check(cudaGetDevice(&device), "name the current GPU");
  const auto open = [&] {
    const relaxed_capture_scope relaxed;
    void* base = nullptr;
    check(cudaIpcOpenMemHandle(&base, shared.allocation, cudaIpcMemLazyEnablePeerAccess),
          "import memory");
    return region{{static_cast<std::byte*>(base),
                   [device](std::byte* memory) { close_ipc_handle(device, memory); }}};
  };
  // A dead process's identity may be reused, but not together with the same IPC handle.
  const std::uint64_t exporter =
      shared.process ^ digest({shared.allocation.reserved, sizeof(shared.allocation)});
  const std::shared_ptr<std::byte> whole =
      map_once({exporter, shared.allocation_id, static_cast<std::uint64_t>(device)}, open);
  return {{whole, whole.get() + shared.offset}, shared.size, device};
}

void device_ipc::export_virtual(const region& memory, handle& offer) {
  const relaxed_capture_scope relaxed;
  std::vector<vmm_piece> pieces = shareable_pieces(memory);
  if (pieces.empty()) {
    throw error(errc::unreachable,
                "CUDA shares only memory from cudaMalloc, or from cuMemCreate with a file "
                "descriptor as its handle type");
  }
  std::byte* const base = pieces.front().start;
  offer.offset = static_cast<std::size_t>(memory.memory.get() - base);
  offer.size = memory.size;
  offer.virtual_bytes = static_cast<std::size_t>(pieces.back().start - base) + pieces.back().size;
  // A range may have more pieces than a process has descriptors, so each is exported on request.
  serve(offer.pages, [pieces = std::move(pieces), device = memory.device](int index) {
    check(cudaSetDevice(device), "select a GPU");
    const relaxed_capture_scope relaxed_again;
    const vmm_piece& piece = pieces.at(static_cast<std::size_t>(index));
    return shared_file{export_piece(piece), piece.size};
  });
}

region device_ipc::import_virtual(const handle& shared,
                                  std::chrono::duration<double> timeout) const {
  int device = 0;
  check(cudaGetDevice(&device), "name the current GPU");
  const relaxed_capture_scope relaxed;
  const auto range = std::make_shared<vmm_range>(shared.virtual_bytes);
  for (int index = 0; !range->is_full(); ++index) {
    const shared_file piece = fetch(shared.pages, index, timeout);
    range->append(*piece.descriptor, piece.size);
  }
  check_driver(range->admit(device), "map a peer's memory");
  return {{range, range->start() + shared.offset}, shared.size, device};
}

device_ipc::handle device_ipc::share(const region& memory) {
  handle offer{ipc::share(memory), memory.pinned, memory.device >= 0};
  if (!offer.on_gpu) return offer;
  is_plain_device_memory(memory.memory.get()) ? export_allocation(memory, offer)
                                              : export_virtual(memory, offer);
  return offer;
}

region device_ipc::map(const handle& shared, std::chrono::duration<double> timeout) const {
  if (const std::optional<region> original = find_local(shared.pages)) return *original;
  if (shared.virtual_bytes != 0) return import_virtual(shared, timeout);
  if (shared.on_gpu) return import_allocation(shared);
  if (!shared.pinned) return ipc::map(shared.pages, timeout);
  region pages = ipc::map(shared.pages, timeout, pin);
  pages.pinned = true;
  return pages;
}

}  // namespace plenum::detail
