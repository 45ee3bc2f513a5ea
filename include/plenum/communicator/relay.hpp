#pragma once

#include <plenum/algorithm/executor.hpp>
#include <plenum/bootstrap/rendezvous.hpp>
#include <plenum/communicator/courier.hpp>
#include <plenum/communicator/island.hpp>
#include <plenum/communicator/spool.hpp>
#include <plenum/core/bytes.hpp>
#include <plenum/core/deadline.hpp>
#include <plenum/core/error.hpp>
#include <plenum/core/signature.hpp>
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

/// A device rank's network thread. The rank's stream fills a slot in pinned memory, leaves an order
/// and rings; the thread exchanges the slot's bytes and marks it done. It knows nothing else of
/// the call, so graphs can replay it, and makes no CUDA call, so the driver cannot hold it up.
class relay {
 public:
  /// The stream works on one while the thread works on the other.
  static constexpr std::size_t slots = 2;

  struct order {
    exchange_job::piece piece;
    signature call;
    detail::labels labels;
    spool::step spooling;
    bool opens_call;
    bool ends_exchange;  ///< The next begins in the first slot.
  };

  /// Each word is set by one side and reset by the other.
  struct alignas(2 * cache_line) desk {  // NOLINT(clang-analyzer-optin.performance.Padding)
    std::atomic<std::uint32_t> rung;
    alignas(cache_line) std::atomic<std::uint32_t> done;
    alignas(cache_line) order placed;
  };

  /// The pinned memory that it needs, of which `room` is for data.
  static std::size_t bytes(std::size_t room) { return slots * sizeof(desk) + room; }

  relay(rendezvous& world, std::shared_ptr<island> members, region pinned)
      : island_(std::move(members)),
        memory_(std::move(pinned)),
        slot_bytes_((memory_.size - bytes(0)) / (2 * slots) / kibibyte * kibibyte),
        courier_(world, *island_, &island_->health().mine().relay_pulses),
        thread_([this] { serve(); }) {}

  relay(const relay&) = delete;
  relay& operator=(const relay&) = delete;

  ~relay() {
    closing_ = true;
    thread_.join();
  }

  std::string_view transport_name() const noexcept { return courier_.transport_name(); }
  std::size_t slot_bytes() const noexcept { return slot_bytes_; }
  desk& desk_of(std::size_t slot) const noexcept { return start_of<desk>(memory_)[slot]; }
  std::byte* outbound(std::size_t slot) const noexcept {
    return memory_.memory.get() + bytes(2 * slot * slot_bytes_);
  }
  std::byte* inbound(std::size_t slot) const noexcept { return outbound(slot) + slot_bytes_; }

 private:
  void carry_out(const order& placed, std::size_t slot) {
    if (placed.spooling != spool::step::none) {
      return spool_.serve(placed.spooling, placed.piece, placed.labels, courier_, outbound(slot),
                          inbound(slot));
    }
    if (placed.opens_call) courier_.begin(placed.call);
    courier_.exchange(placed.piece.to, {outbound(slot), placed.piece.send_bytes}, placed.piece.from,
                      {inbound(slot), placed.piece.receive_bytes}, placed.labels);
  }

  void serve() noexcept {
    for (std::size_t slot = 0; await_ring(desk_of(slot));) {
      const order placed = desk_of(slot).placed;
      desk_of(slot).rung = 0;
      try {
        if (!island_->health().failed()) carry_out(placed, slot);
      } catch (const error&) {  // NOLINT(bugprone-empty-catch)
        // The alarm is up, and the stream drains.
      } catch (const std::bad_alloc&) {
        island_->health().fail({errc::system,
                                "no host memory is left for the messages of a group",
                                {island_->roster().rank()}});
      }
      if (island_->health().failed()) courier_.hang_up();
      desk_of(slot).done = 1;
      slot = placed.ends_exchange ? 0 : (slot + 1) % slots;
    }
  }

  bool await_ring(const desk& next) const {
    for (const deadline began = after({}); next.rung.load() == 0; rest_since(began)) {
      if (closing_) return false;
    }
    return true;
  }

  std::shared_ptr<island> island_;
  region memory_;
  std::size_t slot_bytes_;
  courier courier_;
  spool spool_;
  std::atomic<bool> closing_ = false;
  std::thread thread_;
};

}  // namespace plenum::detail
