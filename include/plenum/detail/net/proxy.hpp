#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/bootstrap/rendezvous.hpp>
#include <plenum/detail/call/signature.hpp>
#include <plenum/detail/net/algorithms/executor.hpp>
#include <plenum/detail/net/bounce_buffer.hpp>
#include <plenum/detail/net/framing.hpp>
#include <plenum/detail/shm/island.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/detail/util/deadline.hpp>
#include <plenum/memory/region.hpp>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <string_view>
#include <thread>
#include <utility>

namespace plenum::detail {

/// The CPU thread that does a device rank's networking. A kernel copies the data and a work request
/// into a slot in pinned memory, and the stream sets the slot's doorbell. The thread then exchanges
/// the slot's bytes and sets `done`. It keeps no other state about the call, so graphs can replay
/// the steps. It makes no CUDA call, so the driver cannot block it.
class proxy {
 public:
  /// The stream fills one slot while the thread works on the other.
  static constexpr std::size_t slots = 2;

  struct order {
    exchange_job::piece piece;
    signature call;
    detail::message_signatures message_signatures;
    bounce_buffer::step bounce_step;
    bool opens_call;
    bool ends_exchange;  ///< If so, the next request is in slot 0.
  };

  /// Each flag is set by one side and reset by the other.
  struct alignas(2 * cache_line) fifo_slot {  // NOLINT(clang-analyzer-optin.performance.Padding)
    std::atomic<std::uint32_t> doorbell;
    alignas(cache_line) std::atomic<std::uint32_t> done;
    alignas(cache_line) order pending;
  };

  /// The pinned memory that it needs, of which `room` is for data.
  static std::size_t bytes(std::size_t room) { return slots * sizeof(fifo_slot) + room; }

  /// A lone message leaves slot by slot, and a group's leave whole. The two ends may differ in
  /// that, so the framing layer cuts all at the slot's size.
  proxy(rendezvous& world, std::shared_ptr<island> members, region pinned)
      : island_(std::move(members)),
        memory_(std::move(pinned)),
        slot_bytes_((memory_.size - bytes(0)) / (2 * slots) / kibibyte * kibibyte),
        framing_(world, *island_, &island_->error_state().mine().proxy_activity, slot_bytes_),
        thread_([this] { serve(); }) {}

  proxy(const proxy&) = delete;
  proxy& operator=(const proxy&) = delete;

  ~proxy() {
    closing_ = true;
    thread_.join();
  }

  std::string_view transport_name() const noexcept { return framing_.transport_name(); }
  std::size_t slot_bytes() const noexcept { return slot_bytes_; }
  fifo_slot& slot_of(std::size_t slot) const noexcept { return start_of<fifo_slot>(memory_)[slot]; }
  std::byte* outbound(std::size_t slot) const noexcept {
    return memory_.memory.get() + bytes(2 * slot * slot_bytes_);
  }
  std::byte* inbound(std::size_t slot) const noexcept { return outbound(slot) + slot_bytes_; }

 private:
  void execute(const order& request, std::size_t slot) {
    if (request.bounce_step != bounce_buffer::step::none) {
      return bounce_.serve(request.bounce_step, request.piece, request.message_signatures, framing_,
                           outbound(slot), inbound(slot));
    }
    if (request.opens_call) framing_.begin(request.call);
    framing_.exchange(request.piece.to, {outbound(slot), request.piece.send_bytes},
                      request.piece.from, {inbound(slot), request.piece.receive_bytes},
                      request.message_signatures);
  }

  void serve() noexcept {
    for (std::size_t slot = 0; await_doorbell(slot_of(slot));) {
      const order request = slot_of(slot).pending;
      slot_of(slot).doorbell = 0;
      try {
        if (!island_->error_state().failed()) execute(request, slot);
      } catch (const error&) {  // NOLINT(bugprone-empty-catch)
        // The communicator has failed. Keep setting `done`, so that the stream drains.
      } catch (const std::bad_alloc&) {
        island_->error_state().fail({errc::system,
                                     "no host memory is left for the messages of a group",
                                     {island_->peer_table().rank()}});
      }
      if (island_->error_state().failed()) framing_.disconnect();
      slot_of(slot).done = 1;
      slot = request.ends_exchange ? 0 : (slot + 1) % slots;
    }
  }

  bool await_doorbell(const fifo_slot& next) const {
    for (const deadline began = after({}); next.doorbell.load() == 0; back_off(began)) {
      if (closing_) return false;
    }
    return true;
  }

  std::shared_ptr<island> island_;
  region memory_;
  std::size_t slot_bytes_;
  framing_layer framing_;
  bounce_buffer bounce_;
  std::atomic<bool> closing_ = false;
  std::thread thread_;
};

}  // namespace plenum::detail
