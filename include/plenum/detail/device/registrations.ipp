#pragma once

#include <plenum/detail/device/registrations.cuh>
#include <plenum/detail/shm/deferred_free.hpp>
#include <plenum/detail/shm/island_registrar.hpp>
#include <plenum/detail/util/cuda.cuh>
#include <plenum/memory/device_memory.cuh>
#include <plenum/memory/virtual_memory.cuh>

#include <cuda_runtime.h>

#include <utility>

namespace plenum::detail {

device_registrations::device_registrations(const std::shared_ptr<island>& members,
                                           rendezvous& local_peers, bool enabled,
                                           std::function<void()> settle)
    : island_(members) {
  if (!enabled || members->peer_table().island_is_one_process()) return;
  // The worker is a new thread each time, which would otherwise start CUDA on GPU 0.
  const auto select_gpu = [device = members->gpu()] { ignore(cudaSetDevice(device)); };
  const auto settle_on_gpu = [device = members->gpu(), wait = std::move(settle)] {
    try {
      const device_scope scope(device);
      const relaxed_capture_scope relaxed;
      wait();
    } catch (const error&) {  // NOLINT(bugprone-empty-catch): CUDA has shut down.
    }
  };
  registrar_ = start_registrar(*members, local_peers, select_gpu, settle_on_gpu);
}

device_registrations::~device_registrations() {
  if (!registrar_) return;
  stop_registrar(*island_, *registrar_);
  deferred_free::collect();
}

region device_registrations::allocate(std::size_t bytes) {
  if (!registrar_) return allocate_device(island_->gpu(), bytes);
  deferred_free::collect();
  const device_scope scope(island_->gpu());
  region made = allocate_device(island_->gpu(), bytes, sharing_scope::host);
  if (std::shared_ptr<std::byte> hold = registrar_->add(made, true)) made.memory = std::move(hold);
  return made;
}

std::shared_ptr<std::byte> device_registrations::add(const std::byte* data, std::size_t bytes) {
  if (!registrar_ || bytes == 0) return nullptr;
  const int device = island_->gpu();
  const device_scope scope(device);
  const region callers{{std::shared_ptr<void>(), const_cast<std::byte*>(data)}, bytes, device};
  // The ranks of this process use the caller's own address, which peer access may not cover.
  for (const int peer : island_->peer_table().members()) {
    const int user = island_->gpus()[peer];
    if (island_->peer_table().in_my_process(peer) && user != device &&
        !is_plain_device_memory(data) && !virtual_memory_admits(callers, user)) {
      return nullptr;
    }
  }
  return registrar_->add(callers, false);
}

std::uint64_t device_registrations::handle_of(const std::byte* data,
                                              std::size_t bytes) const noexcept {
  return registrar_ ? registrar_->handle_of(data, bytes) : 0;
}

std::uint64_t device_registrations::handle_of(
    const std::shared_ptr<std::byte>& hold) const noexcept {
  return registrar_ ? registrar_->handle_of(hold) : 0;
}

std::byte* device_registrations::address_of(int owner, std::uint64_t handle,
                                            int user) const noexcept {
  return registrar_ ? registrar_->address_of(owner, handle, user) : nullptr;
}

}  // namespace plenum::detail
