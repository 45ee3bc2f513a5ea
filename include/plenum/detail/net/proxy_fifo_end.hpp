#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/call/signature.hpp>
#include <plenum/detail/net/network.hpp>
#include <plenum/detail/protocol/fifo_params.hpp>
#include <plenum/detail/protocol/fifo_shape.hpp>
#include <plenum/detail/protocol/ll.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/memory/region.hpp>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

namespace plenum::detail {

/// The proxy's end of a FIFO between a kernel and another island. A message passes through two such
/// FIFOs, one on each rank, and takes the same slots in both. The sender's proxy forwards all slots
/// of it that are full as one frame, and the receiver's fills its own with them. So the receiving
/// kernel checks the message just as it does one from its own island.
class proxy_fifo_end {
 public:
  static std::size_t control_bytes(const fifo_shape& shape) {
    return (std::size_t{shape.slots} * (shape.slot_packets() + 1) + 1) * sizeof(packet);
  }
  static std::size_t data_bytes(const fifo_shape& shape) {
    return std::size_t{shape.slots} * shape.slot_bytes;
  }

  /// `control` is zeroed host memory. `kernels` has the private state, the peer's name and the
  /// direction of the kernel's end.
  proxy_fifo_end(const fifo_shape& shape, region control, region data, int peer, fifo_end kernels)
      : shape_(shape),
        control_(std::move(control)),
        data_(std::move(data)),
        peer_(peer),
        end_(kernels) {
    end_.packets = start_of<packet>(control_);
    end_.credits = end_.packets + std::size_t{shape.slots} * shape.slot_packets();
    end_.demand = end_.credits + shape.slots;
    end_.bytes = data_.memory.get();
  }

  const fifo_end& kernels_end() const noexcept { return end_; }
  const region& data() const noexcept { return data_; }
  int peer() const noexcept { return peer_; }
  bool sends() const noexcept { return end_.sends; }

  /// The slots that have crossed the network.
  std::uint64_t position() const noexcept { return position_; }

  /// Whether a request is on the network.
  bool is_posted() const noexcept { return of_header_.is_pending() || of_data_.is_pending(); }

  /// How many slots past `position` the kernels have begun to send or receive.
  std::int64_t demand() const noexcept {
    const packet wanted = load(*end_.demand);
    const auto laps = static_cast<std::int32_t>(flag_of(wanted) - lap_of(position_));
    return std::int64_t{laps} * shape_.slots + payload_of(wanted) - slot_of(position_);
  }

  /// Whether a kernel cannot end until more crosses the network.
  bool is_awaited() const noexcept { return demand() > (sends() ? shape_.slots : 0); }

  /// Returns how many bytes have moved. Exceptions are the transport's.
  std::size_t advance(network& links) { return sends() ? send(links) : receive(links); }

 private:
  /// What precedes the data of a frame.
  struct frame {
    signature message;
    std::uint32_t slots = 0;
    std::uint32_t bytes = 0;
  };

  static packet load(packet& word) { return std::atomic_ref(word).load(std::memory_order_acquire); }
  static void store(packet& word, packet value) {
    std::atomic_ref(word).store(value, std::memory_order_release);
  }

  std::uint32_t lap_of(std::uint64_t at) const {
    return static_cast<std::uint32_t>(at / shape_.slots);
  }
  unsigned slot_of(std::uint64_t at) const { return static_cast<unsigned>(at % shape_.slots); }
  packet* header_of(std::uint64_t at) const {
    return end_.packets + std::size_t{slot_of(at)} * shape_.slot_packets();
  }
  std::span<std::byte> data_of_frame() const {
    return {end_.bytes + std::size_t{slot_of(position_)} * shape_.slot_bytes, frame_.bytes};
  }

  /// A frame is contiguous, and leaves half of the ring to the kernel.
  std::size_t most_slots() const {
    return lesser(shape_.slots / 2, shape_.slots - slot_of(position_));
  }

  std::size_t send(network& links) {
    if (frame_.slots == 0) {
      if (!form_frame()) return 0;
      of_header_ = links.post(peer_, raw_bytes(&std::as_const(frame_)));
      of_data_ = links.post(peer_, std::span<const std::byte>(data_of_frame()));
    }
    std::size_t moved = network::test(of_header_);
    if (!of_header_.is_pending()) moved += network::test(of_data_);
    if (is_posted()) return moved;
    for (; frame_.slots != 0; --frame_.slots, ++position_) {
      store(end_.credits[slot_of(position_)], make_packet(lap_of(position_) + 1, 0));
    }
    return moved;
  }

  bool is_full(std::uint64_t at) const { return flag_of(load(*header_of(at))) == lap_of(at) + 1; }

  bool form_frame() {
    if (!is_full(position_)) return false;
    if (unsent_bytes_ == 0) {
      ll::payload<signature> words;
      for (packet* next = header_of(position_) + fifo_shape::signature_at;
           auto& word : words.words) {
        word = payload_of(load(*next++));
      }
      frame_.message = words.get(0);
      unsent_bytes_ = frame_.message.bytes();
    }
    const std::size_t most = lesser(most_slots(), ceil_div(unsent_bytes_, shape_.slot_bytes));
    frame_.slots = 1;
    while (frame_.slots < most && is_full(position_ + frame_.slots)) ++frame_.slots;
    frame_.bytes = static_cast<std::uint32_t>(
        lesser(unsent_bytes_, std::size_t{frame_.slots} * shape_.slot_bytes));
    unsent_bytes_ -= frame_.bytes;
    return true;
  }

  std::size_t receive(network& links) {
    std::size_t moved = 0;
    if (!has_header_) {
      if (!of_header_.is_pending()) of_header_ = links.post(peer_, raw_bytes(&frame_));
      moved = network::test(of_header_);
      if (of_header_.is_pending()) return moved;
      has_header_ = true;
      if (frame_.slots == 0 || frame_.slots > most_slots() || !frame_.message.is_sound() ||
          frame_.bytes > std::size_t{frame_.slots} * shape_.slot_bytes) {
        throw error(errc::peer_lost, "it sent bytes that are no message");
      }
    }
    if (!of_data_.is_pending()) {
      if (!has_room()) return moved;
      of_data_ = links.post(peer_, data_of_frame());
    }
    moved += network::test(of_data_);
    if (!of_data_.is_pending()) deliver();
    return moved;
  }

  bool has_room() const {
    for (std::uint64_t at = position_; at < position_ + frame_.slots; ++at) {
      if (flag_of(load(end_.credits[slot_of(at)])) != lap_of(at)) return false;
    }
    return true;
  }

  void deliver() {
    const std::uint32_t flag = lap_of(position_) + 1;
    packet* next = header_of(position_) + fifo_shape::signature_at;
    for (const std::uint32_t word : load_as<ll::payload<signature>>(&frame_.message).words) {
      store(*next++, make_packet(flag, word));
    }
    const packet full = make_packet(flag, frame_.message.digest());
    for (; frame_.slots != 0; --frame_.slots) store(*header_of(position_++), full);
    has_header_ = false;
  }

  fifo_shape shape_;
  region control_;
  region data_;
  int peer_;
  fifo_end end_;

  std::uint64_t position_ = 0;
  frame frame_;
  std::size_t unsent_bytes_ = 0;  ///< Of the message that is being sent.
  bool has_header_ = false;       ///< Of the frame that is being received.
  network::request of_header_;
  network::request of_data_;
};

}  // namespace plenum::detail
