#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/bootstrap/rendezvous.hpp>
#include <plenum/detail/call/signature.hpp>
#include <plenum/detail/fault/mismatch.hpp>
#include <plenum/detail/net/algorithms/small_rooted.hpp>
#include <plenum/detail/net/framing.hpp>
#include <plenum/detail/net/proxy.hpp>
#include <plenum/detail/net/proxy_barrier.hpp>
#include <plenum/detail/net/proxy_memory.hpp>
#include <plenum/detail/net/registered_inputs.hpp>
#include <plenum/detail/protocol/proxy_queue.hpp>
#include <plenum/detail/shm/island.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/detail/util/table.hpp>
#include <plenum/memory/region.hpp>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>

namespace plenum::detail {

/// Serves the `proxy_queue` of a rank's collectives. It compares each call with the island, moves
/// pieces over the network, and meets the island's other proxies at barriers. So a kernel waits for
/// its own proxy alone, which knows whom to blame, and which ends the wait after a failure.
class collective_proxy final : proxy_task {
 public:
  /// All ranks of the job construct it together.
  collective_proxy(rendezvous& world, std::shared_ptr<island> members, proxy_memory& memory,
                   const registered_inputs& registered)
      : island_(std::move(members)),
        memory_(memory),
        registered_(registered),
        calls_(*island_, island_->among(world)),
        steps_(*island_, island_->among(world)),
        framing_(world, *island_),
        queue_(*start_of<proxy_queue>(memory.for_flags(
            sizeof(proxy_queue) +
            static_cast<std::size_t>(island_->island_size()) * sizeof(std::uintptr_t)))),
        sent_(memory.for_data(framing_.links(), proxy_queue::slots * slot_bytes_, true)),
        received_(memory.for_data(framing_.links(), proxy_queue::slots * slot_bytes_, false)) {
    const peer_table& job = island_->peer_table();
    const auto is_reached = [&](int peer) {
      return peer == job.rank() || framing_.links().reaches(peer);
    };
    if (world.all_agree(std::ranges::all_of(job.members(), is_reached))) {
      const island_scratch areas{.bytes = round_up(island_->settings().scratch_bytes, 256)};
      deposited_ = memory.for_data(framing_.links(), areas.area_bytes(), true);
    }
    queue_.deposit.done = proxy_queue::succeeded;
    service_ = std::make_unique<proxy::service>(*island_, static_cast<proxy_task&>(*this));
  }

  bool is_idle() const { return !service_->has_unsent_data(); }

  proxy_view view() const noexcept {
    return {&queue_,     sent_.memory.get(),      received_.memory.get(),
            slot_bytes_, deposited_.memory.get(), reinterpret_cast<std::uintptr_t*>(&queue_ + 1)};
  }
  bool sends_from_gpu() const noexcept { return sent_.device >= 0; }
  bool receives_on_gpu() const noexcept { return received_.device >= 0; }
  std::string_view transport_name() const noexcept { return framing_.transport_name(); }

  /// Call it for each collective that is enqueued.
  void expect(const signature& call) {
    if (call.captured) {
      has_graphs_ = true;
    } else {
      ++expected_calls_;
    }
    (*service_)->wake();
  }

 private:
  using slot = proxy_queue::slot;

  static packet load(packet& word) { return std::atomic_ref(word).load(std::memory_order_acquire); }

  found poll() noexcept override {
    if (island_->error_state().failed()) return release_kernels();
    memory_.prepare_thread();
    try {
      const bool has_served_piece = serve_deposit() || (!deposit_send_ && serve_piece());
      const bool has_moved = serve_barrier() || has_served_piece;
      if (has_moved || framing_.is_pending() || calls_.is_entered() || steps_.is_entered()) {
        show_proxy_activity(*island_);
        return has_moved ? found::progress : found::pending_work;
      }
    } catch (const error& cause) {
      island_->error_state().fail(cause);
      return release_kernels();
    }
    if (opened_calls_ != expected_calls_ || load(queue_.is_in_call) != 0) {
      return found::pending_work;
    }
    return has_graphs_ ? found::possible_work : found::nothing;
  }

  bool wait(std::chrono::nanoseconds limit) noexcept override {
    if (!framing_.is_pending()) return false;
    try {
      framing_.wait(limit);
    } catch (const error& cause) {
      island_->error_state().fail(cause);
    }
    return true;
  }

  bool has_unsent_data() const noexcept override { return load(queue_.deposit.doorbell) != 0; }
  void flush() noexcept override { framing_.links().flush(); }

  /// It has to keep doing so, since each kernel that is still enqueued may clear `done` again.
  found release_kernels() noexcept {
    framing_.disconnect();
    for (slot& next : queue_.pieces) std::atomic_ref(next.done).store(proxy_queue::failed);
    std::atomic_ref(queue_.barrier.done).store(proxy_queue::failed);
    std::atomic_ref(queue_.deposit.done).store(proxy_queue::failed);
    return found::possible_work;
  }

  bool serve_piece() {
    slot& next = queue_.pieces[piece_slot_];
    const bool begins = !framing_.is_pending();
    if (begins) {
      if (!has_request(next)) return false;
      framing_.start(next.request.piece, view().outbound(piece_slot_), view().inbound(piece_slot_));
    }
    const bool has_moved = framing_.poll();
    if (framing_.is_pending()) return begins || has_moved;
    piece_slot_ = next.request.ends_exchange ? 0 : (piece_slot_ + 1) % proxy_queue::slots;
    finish(next);
    return true;
  }

  bool serve_deposit() {
    if (!deposit_send_ && !has_request(queue_.deposit)) return false;
    if (deposit_send_) {
      const bool has_moved = framing_.poll();
      if (framing_.is_pending()) return has_moved;
    }
    deposit_send_ = deposit_send_.value_or(-1) + 1;
    const peer_table& job = island_->peer_table();
    const exchange_piece next = small_rooted(call_, job.rank(), job.size()).send(*deposit_send_);
    if (next.to != nobody) {
      framing_.start(next, deposited_.memory.get() + next.offset, nullptr);
    } else {
      deposit_send_.reset();
      finish(queue_.deposit);
    }
    return true;
  }

  bool serve_barrier() {
    slot& next = queue_.barrier;
    if (!steps_.is_entered()) {
      if (!has_request(next)) return false;
      steps_.enter(next.request.barrier.value);
    }
    if (!steps_.try_leave(call_)) return false;
    std::uint64_t greatest = 0;
    for (int peer = 0; peer < island_->island_size(); ++peer) {
      const std::uint64_t value = steps_.value_of(peer);
      greatest = std::max(greatest, value);
      if (next.request.barrier.offers_input) {
        view().offered_inputs[peer] = address_of(registered_.resolve(peer, value));
      }
    }
    std::atomic_ref(next.greatest).store(greatest, std::memory_order_relaxed);
    finish(next);
    return true;
  }

  static void finish(slot& served) {
    std::atomic_ref(served.doorbell).store(0, std::memory_order_relaxed);
    std::atomic_ref(served.done).store(proxy_queue::succeeded, std::memory_order_release);
  }

  /// The first request of a call counts only once the whole island has made that call.
  bool has_request(slot& next) {
    if (load(next.doorbell) == 0) return false;
    if (!next.request.opens_call) return true;
    if (&next != &queue_.deposit && load(queue_.deposit.doorbell) != 0) return false;
    if (!calls_.is_entered()) {
      call_ = next.request.call;
      opened_calls_ += call_.captured ? 0 : 1;
      call_.captured = false;  // Each rank chooses how it issues a call.
      calls_.enter(call_);
    }
    if (!calls_.try_leave(call_)) return false;
    for (int peer = 0; peer < island_->island_size(); ++peer) {
      if (calls_.value_of(peer) != call_) throw_mismatch();
    }
    framing_.begin(call_);
    return true;
  }

  [[noreturn]] void throw_mismatch() const {
    table<signature> all(island_->island_size());
    for (int peer = 0; peer < all.size(); ++peer) all[peer] = calls_.value_of(peer);
    const error seen = describe_mismatch(calls_.number(), island_->peer_table().members(), all);
    island_->error_state().diagnose_and_fail(seen);
    throw error(seen);
  }

  std::shared_ptr<island> island_;
  proxy_memory& memory_;
  const registered_inputs& registered_;
  std::size_t slot_bytes_ =
      island_->settings().scratch_bytes / (2 * proxy_queue::slots) / kibibyte * kibibyte;
  std::atomic<std::uint64_t> expected_calls_ = 0;  ///< Those that are not captured.
  std::atomic<bool> has_graphs_ = false;

  // These belong to the proxy's thread.
  proxy_barrier<signature> calls_;
  proxy_barrier<std::uint64_t> steps_;
  framing_layer framing_;
  proxy_queue& queue_;  ///< The table of offered inputs follows it.
  region sent_;
  region received_;
  region deposited_;  ///< Empty unless the network also connects the ranks of each island.
  signature call_;
  std::uint64_t opened_calls_ = 0;
  std::size_t piece_slot_ = 0;
  std::optional<int> deposit_send_;  ///< Which of its sends is on the network.

  std::unique_ptr<proxy::service> service_;
};

}  // namespace plenum::detail
