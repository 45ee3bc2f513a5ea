#pragma once

#include <plenum/core/error.hpp>
#include <plenum/interop/nccl/calls.hpp>
#include <plenum/interop/nccl/comm_state.hpp>
#include <plenum/interop/nccl/group.hpp>
#include <plenum/interop/nccl/lifetime.hpp>
#include <plenum/interop/nccl/one_sided.hpp>

#include <cstddef>
#include <memory>
#include <span>
#include <utility>

// Registered memory, windows, and the one-sided calls on those.

namespace plenum::detail::nccl {

/// `ncclCommRegister` is only a hint, so it accepts memory that this rank's GPU cannot use.
inline void* add_registration(ncclComm_t comm, void* memory, std::size_t bytes) {
  const std::shared_ptr<comm_state> owner = comm_state::of(comm);
  communicator& mine = owner->made();
  auto entry = std::make_shared<registered_memory>(registered_memory{memory});
  try {
    entry->hold = mine.register_memory(std::span(static_cast<const std::byte*>(memory), bytes));
  } catch (const error& cause) {
    if (cause.code() != errc::invalid_argument) throw;
  }
  owner->registrations.add(entry.get(), entry);
  return entry.get();
}

/// Gives the caller a handle at once, and submits a task that finds the peers' memory.
inline ncclResult_t add_window(ncclComm_t comm, void* memory, std::size_t bytes,
                               ncclWindow_t& new_handle) {
  const std::shared_ptr<comm_state> owner = comm_state::of(comm);
  const std::span elements(static_cast<std::byte*>(memory), bytes);
  const auto entry = std::make_shared<registered_memory>(
      registered_memory{memory, owner->made().register_memory(elements)});
  owner->registrations.add(entry.get(), entry);
  new_handle = reinterpret_cast<ncclWindow_t>(entry.get());
  return submit_task(owner, owner->config.blocks, [owner, entry, elements](communicator& /*mine*/) {
    entry->window = owner->set_up_one_sided_calls().add_window(elements, entry->hold);
  });
}

inline void end_registration(ncclComm_t comm, const void* handle, bool is_window) {
  const std::shared_ptr<comm_state> target = comm_state::of(comm);
  if (handle == nullptr) return;
  const auto entry = target->registrations.take(handle);
  if (!entry) misuse("the handle has ended already, or belongs to another communicator");
  if (!is_window) return;
  target->ready();
  if (!(*entry)->window.of_ranks.empty()) target->one_sided_calls().end_window((*entry)->window);
}

/// What `ncclPutSignal` has beyond `ncclSignal`.
struct passed_put {
  const void* in;
  std::size_t count;
  const ncclDataType_t& type;
  ncclWindow_t window;
  std::size_t offset;
};

inline void defer(comm_state::call_guard guard, const one_sided_channel::operation& next,
                  cudaStream_t stream) {
  const one_sided_channel& channel = guard->one_sided_calls();
  group::defer(std::move(guard), next.work.waits != 0,
               [&channel, next, stream] { channel.issue(next, stream); });
}

inline ncclResult_t signal(ncclComm_t comm, int peer, int index, int context, unsigned flags,
                           cudaStream_t stream, const passed_put* put = nullptr) noexcept {
  return group::attempt([&] {
    comm_state::call_guard guard(comm_state::of(comm));
    const rank_handle& rank = access::handle(guard.ready());
    if (flags != 0) throw_invalid_argument("the flags are ", flags, "; pass 0");
    auto next = guard->one_sided_calls().signal(peer, index, context);
    if (put != nullptr) {
      const auto entry = guard->registrations.find(put->window);
      if (!entry || (*entry)->window.of_ranks.empty()) {
        throw_invalid_argument(
            "the window has ended, belongs to another communicator, or its group is still open");
      }
      const std::size_t size = any_element::of(type_of(put->type)).bytes;
      check_address("input", put->in, put->count, size, 1);
      if (put->count != 0) rank.require_usable(put->in, "input");
      one_sided_channel::add_put(next, {static_cast<const std::byte*>(put->in), put->count * size},
                                 (*entry)->window, put->offset);
    }
    defer(std::move(guard), next, stream);
  });
}

inline ncclResult_t wait_for_signals(ncclComm_t comm, const ncclWaitSignalDesc_t* all, int count,
                                     cudaStream_t stream) noexcept {
  return group::attempt([&] {
    const std::shared_ptr<comm_state> target = comm_state::of(comm);
    const comm_state::call_guard guard(target);
    guard.ready();
    if (count < 1) throw_invalid_argument("there are ", count, " waits; pass at least 1");
    const std::span listed(&required(all, "the waits"), static_cast<std::size_t>(count));
    for (const auto& next : guard->one_sided_calls().waits(listed)) {
      defer(comm_state::call_guard(target), next, stream);
    }
  });
}

}  // namespace plenum::detail::nccl
