// Shows one GPU as the eight of the machine that PLENUM_TEST_MACHINE names. The linker sends a
// test's calls of the CUDA runtime here, and kernels run for real. Without the variable, every call
// goes straight through.
//
// PLENUM_TEST_FAULT makes the calls arrive as they would from a faulty library, which shows that
// the rules can fail.

#include "support/machines.hpp"
#include "support/virtual_gpus/registry.hpp"

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstring>
#include <iterator>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

// CMake wraps each function that is named in a use of this macro.
// NOLINTBEGIN(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp,
// readability-identifier-naming, bugprone-macro-parentheses)
#define WRAP(name, parameters, arguments)                                       \
  extern "C" cudaError_t __real_##name parameters;                              \
  static cudaError_t virtual_##name parameters;                                 \
  extern "C" cudaError_t __wrap_##name parameters {                             \
    return box == nullptr ? __real_##name arguments : virtual_##name arguments; \
  }                                                                             \
  static cudaError_t virtual_##name parameters

namespace rig::virtual_gpus {
namespace {

// NOLINTBEGIN(cert-err58-cpp, bugprone-throwing-static-initialization)
const std::string_view machine_name = variable("PLENUM_TEST_MACHINE");
const machine* const box = machine_name.empty() ? nullptr : &machine_named(machine_name);
const std::string_view seeded_fault = variable("PLENUM_TEST_FAULT");
std::optional<verdict> judge =
    box == nullptr ? std::nullopt : std::optional<verdict>(std::in_place);
// NOLINTEND(cert-err58-cpp, bugprone-throwing-static-initialization)

thread_local int current = 0;

/// It is made in each process that uses CUDA, and outlives the destructors that do.
registry& gpus() {
  static registry& made = *new registry(*box, *judge);
  return made;
}

/// With this `fault`, the stream or event is made before its device is selected.
template <class Handle>
cudaError_t made(cudaError_t result, Handle** handle, std::string_view fault) {
  gpus().open_context(current, true);
  if (result == cudaSuccess) gpus().tag(*handle, seeded_fault == fault ? 0 : current);
  return result;
}

cudaError_t allocated(cudaError_t result, void* const* start, std::size_t bytes, int device) {
  gpus().open_context(device, true);
  if (result == cudaSuccess) gpus().add_memory(*start, bytes, device);
  return result;
}

void require_same(int device, int other, const char* what) {
  if (device == other) return;
  judge->fault(std::string(what) + " on the wrong device: GPU " + std::to_string(device) +
               ", but its stream is on GPU " + std::to_string(other));
}

void require_reach(const void* pointer, cudaStream_t stream, const char* where) {
  gpus().check_pointers(static_cast<const void*>(&pointer), sizeof(pointer),
                        gpus().device_of(stream, current), where);
}

CUresult get_uuid(CUuuid* uuid, CUdevice device) {
  std::ranges::fill(uuid->bytes, static_cast<char>(0xab));
  uuid->bytes[15] = static_cast<char>(gpus().gpu_of(device));
  return CUDA_SUCCESS;
}

}  // namespace

// Devices.

WRAP(cudaGetDeviceCount, (int* count), (count)) {
  const cudaError_t result = __real_cudaGetDeviceCount(count);
  *count = gpus().count();
  return result;
}

WRAP(cudaGetDevice, (int* device), (device)) {
  *device = current;
  return cudaSuccess;
}

WRAP(cudaSetDevice, (int device), (device)) {
  if (!gpus().has(device)) return cudaErrorInvalidDevice;
  // The last GPU is the one that the tests select to see whether a call restores it.
  static thread_local bool was_last = false;
  const bool is_last = device + 1 == machine::gpus;
  if (seeded_fault == "current_device" && is_last && std::exchange(was_last, true))
    return cudaSuccess;
  gpus().open_context(current = device, false);
  return __real_cudaSetDevice(0);
}

WRAP(cudaDeviceGetAttribute, (int* value, cudaDeviceAttr which, int device),
     (value, which, device)) {
  if (!gpus().has(device)) return cudaErrorInvalidDevice;
  const cudaError_t result = __real_cudaDeviceGetAttribute(value, which, 0);
  // The kernels of all GPUs must be able to run at once.
  if (which == cudaDevAttrMultiProcessorCount) *value = std::max(1, *value / machine::gpus);
  return result;
}

WRAP(cudaDeviceGetPCIBusId, (char* text, int room, int device), (text, room, device)) {
  std::snprintf(text, static_cast<std::size_t>(room), "%s",
                machine::bus_id(gpus().gpu_of(device)).c_str());
  return cudaSuccess;
}

WRAP(cudaGetDriverEntryPointByVersion,
     (const char* name, void** function, unsigned version, unsigned long long flags,
      cudaDriverEntryPointQueryResult* status),
     (name, function, version, flags, status)) {
  const cudaError_t result =
      __real_cudaGetDriverEntryPointByVersion(name, function, version, flags, status);
  if (std::string_view(name) == "cuDeviceGetUuid") *function = reinterpret_cast<void*>(&get_uuid);
  return result;
}

// Peer access.

WRAP(cudaDeviceCanAccessPeer, (int* can, int device, int peer), (can, device, peer)) {
  if (seeded_fault == "context") gpus().open_context(peer, false);
  *can = box->has_peer_access && device != peer ? 1 : 0;
  return gpus().has(device) && gpus().has(peer) ? cudaSuccess : cudaErrorInvalidDevice;
}

WRAP(cudaDeviceGetP2PAttribute, (int* value, cudaDeviceP2PAttr which, int device, int peer),
     (value, which, device, peer)) {
  const bool asks_for_atomics = which == cudaDevP2PAttrNativeAtomicSupported;
  *value = (asks_for_atomics ? box->nvlinks != 0 : box->has_peer_access) ? 1 : 0;
  return gpus().has(device) && gpus().has(peer) ? cudaSuccess : cudaErrorInvalidDevice;
}

WRAP(cudaDeviceEnablePeerAccess, (int peer, unsigned flags), (peer, flags)) {
  if (!gpus().has(peer) || peer == current || flags != 0) return cudaErrorInvalidDevice;
  if (!box->has_peer_access) return cudaErrorPeerAccessUnsupported;
  gpus().open_context(peer, false);
  if (seeded_fault == "peer_access") return cudaSuccess;
  return gpus().enable_access(current, peer) ? cudaSuccess : cudaErrorPeerAccessAlreadyEnabled;
}

WRAP(cudaIpcGetMemHandle, (cudaIpcMemHandle_t * handle, void* start), (handle, start)) {
  const cudaError_t result = __real_cudaIpcGetMemHandle(handle, start);
  auto& exports = judge->shared.exports;
  exports[judge->shared.exported++ % std::size(exports)] = {
      std::bit_cast<verdict::ipc_handle>(*handle), gpus().gpu_of(gpus().owner_of(start))};
  return result;
}

WRAP(cudaIpcOpenMemHandle, (void** start, cudaIpcMemHandle_t handle, unsigned flags),
     (start, handle, flags)) {
  const std::pair own(std::bit_cast<verdict::ipc_handle>(handle), gpus().gpu_of(current));
  if (!box->has_peer_access && std::ranges::count(judge->shared.exports, own) == 0) {
    return cudaErrorPeerAccessUnsupported;
  }
  return __real_cudaIpcOpenMemHandle(start, handle, flags);
}

// Memory.

// With the spare byte, a pointer to the end of a buffer is not the start of another GPU's.
WRAP(cudaMalloc, (void** start, std::size_t bytes), (start, bytes)) {
  return allocated(__real_cudaMalloc(start, bytes + 1), start, bytes, current);
}

WRAP(cudaMallocAsync, (void** start, std::size_t bytes, cudaStream_t stream),
     (start, bytes, stream)) {
  return allocated(__real_cudaMallocAsync(start, bytes + 1, stream), start, bytes,
                   gpus().device_of(stream, current));
}

WRAP(cudaFree, (void* start), (start)) {
  gpus().remove_memory(start);
  return __real_cudaFree(start);
}

WRAP(cudaFreeAsync, (void* start, cudaStream_t stream), (start, stream)) {
  gpus().remove_memory(start);
  return __real_cudaFreeAsync(start, stream);
}

WRAP(cudaPointerGetAttributes, (cudaPointerAttributes * found, const void* pointer),
     (found, pointer)) {
  const cudaError_t result = __real_cudaPointerGetAttributes(found, pointer);
  const int owner = gpus().owner_of(pointer);
  if (found->type == cudaMemoryTypeDevice)
    found->device = owner == registry::none ? current : owner;
  return result;
}

// A copy needs no peer access. A short one to a GPU may be a table of pointers for its kernels.
WRAP(cudaMemcpyAsync,
     (void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind, cudaStream_t stream),
     (to, from, bytes, kind, stream)) {
  cudaPointerAttributes source{};
  const int owner = gpus().owner_of(to);
  if (owner != registry::none && bytes <= 4096 &&
      __real_cudaPointerGetAttributes(&source, from) == cudaSuccess &&
      source.type == cudaMemoryTypeUnregistered) {
    gpus().check_pointers(from, bytes, owner, "a table");
  }
  return __real_cudaMemcpyAsync(to, from, bytes, kind, stream);
}

WRAP(cudaMemcpyPeerAsync,
     (void* to, int target, const void* from, int source, std::size_t bytes, cudaStream_t stream),
     (to, target, from, source, bytes, stream)) {
  if (gpus().owner_of(to) != target || gpus().owner_of(from) != source)
    return cudaErrorInvalidValue;
  return __real_cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream);
}

WRAP(cudaMemsetAsync, (void* start, int value, std::size_t bytes, cudaStream_t stream),
     (start, value, bytes, stream)) {
  require_reach(start, stream, "a memset");
  return __real_cudaMemsetAsync(start, value, bytes, stream);
}

// Streams, events and launches.

WRAP(cudaStreamCreateWithFlags, (cudaStream_t * stream, unsigned flags), (stream, flags)) {
  return made(__real_cudaStreamCreateWithFlags(stream, flags), stream, "launch");
}

WRAP(cudaStreamGetDevice, (cudaStream_t stream, int* device), (stream, device)) {
  *device = gpus().device_of(stream, current);
  return cudaSuccess;
}

WRAP(cudaEventCreateWithFlags, (cudaEvent_t * event, unsigned flags), (event, flags)) {
  return made(__real_cudaEventCreateWithFlags(event, flags), event, "event");
}

WRAP(cudaEventRecord, (cudaEvent_t event, cudaStream_t stream), (event, stream)) {
  require_same(gpus().device_of(event, current), gpus().device_of(stream, current), "an event");
  return __real_cudaEventRecord(event, stream);
}

WRAP(cudaLaunchKernelExC, (const cudaLaunchConfig_t* shape, const void* kernel, void** arguments),
     (shape, kernel, arguments)) {
  require_same(current, gpus().device_of(shape->stream, current), "a launch");
  static const auto get_parameter = [] {
    void* found = nullptr;
    __real_cudaGetDriverEntryPointByVersion("cuKernelGetParamInfo", &found, 12040, 0, nullptr);
    return reinterpret_cast<decltype(&cuKernelGetParamInfo)>(found);
  }();
  cudaKernel_t handle = nullptr;
  if (const cudaError_t result = cudaGetKernel(&handle, kernel); result != cudaSuccess)
    return result;
  const char* name = nullptr;
  if (const cudaError_t result = cudaFuncGetName(&name, kernel); result != cudaSuccess)
    return result;
  const std::string where = std::string("an argument of ") + name;
  std::size_t offset = 0;
  std::size_t bytes = 0;
  for (std::size_t i = 0; get_parameter(handle, i, &offset, &bytes) == CUDA_SUCCESS; ++i) {
    gpus().check_pointers(arguments[i], bytes, current, where);
  }
  // Launches for separate GPUs may overlap, but here they might then share a hardware queue.
  static std::mutex turn;
  const std::scoped_lock lock(turn);
  return __real_cudaLaunchKernelExC(shape, kernel, arguments);
}

}  // namespace rig::virtual_gpus
// NOLINTEND(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp,
// readability-identifier-naming, bugprone-macro-parentheses)
