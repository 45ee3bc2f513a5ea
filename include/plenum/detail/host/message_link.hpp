#pragma once

#include <plenum/detail/call/signature.hpp>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace plenum::detail {

/// Where a receiver in the sender's island may read a message in place.
struct buffer_location {
  /// An address if the island is one process, and otherwise a handle of the `window_table`, or 0.
  std::uint64_t handle = 0;
  const std::byte* exposed = nullptr;  ///< For cross-memory attach, or null.

  /// If not 0, the sender may revoke the location, and the receiver must claim it with this first.
  std::uint64_t ticket = 0;
};

/// The header of all that two ranks send each other for their host messages.
struct envelope {
  enum class kind : std::uint32_t {
    eager,    ///< A message, followed by its data.
    offer,    ///< A message whose data stays with the sender. In an island its location follows.
    late,     ///< Followed by the data of a short offered message, for which there is now room.
    data,     ///< Followed by the next `call.count` bytes of an accepted message.
    taken,    ///< The receiver has read an offered message in place.
    accept,   ///< The receiver asks for the data of an offered message.
    credit,   ///< The receiver has room for more eager messages.
    confirm,  ///< The receiver has read a `late`, and will send no `accept` for its message.
    leaving,  ///< The rank will receive no more messages, so nobody should wait for its answers.
  };

  signature call;
  kind type = kind::credit;
  std::uint32_t offer = 0;  ///< The sender's number for an offered message.

  bool is_message() const noexcept { return type <= kind::offer; }
  bool is_answer() const noexcept { return type >= kind::taken; }

  /// Whether a message would be lost with it.
  bool is_essential() const noexcept { return type <= kind::late; }
};

/// Carries envelopes, each with its payload, in order between this rank and its peers. No member
/// blocks. Those that move bytes return how many they have moved, and are then given the rest.
class message_link {
 public:
  message_link() = default;
  message_link(const message_link&) = delete;
  message_link& operator=(const message_link&) = delete;
  virtual ~message_link() = default;

  virtual std::string_view transport_name() const = 0;

  /// Whether a call may return and leave bytes for a background thread to write.
  virtual bool allows_buffering() const = 0;

  /// How much of a long message to send before other envelopes get their turn.
  virtual std::size_t piece_bytes() const = 0;

  /// Whether `write` would take an envelope with such a payload at once.
  virtual bool has_room(int peer, std::size_t payload_bytes) = 0;

  /// Goes on after the first `done` bytes of `head` and `payload` together.
  virtual std::size_t write(int peer, const envelope& head, std::span<const std::byte> payload,
                            std::size_t done) = 0;

  /// `rest` is what remains of an envelope, or of a payload.
  virtual std::size_t read(int peer, std::span<std::byte> rest) = 0;

  /// Sleeps until `read` or `write` may move bytes, or for `limit`. False if it has no way to.
  virtual bool wait(int peer, std::chrono::nanoseconds limit) = 0;

  /// Whether nothing more can come from `peer`, or reach it.
  virtual bool is_closed(int peer) = 0;

  /// Whether `peer` is known to have ended, so that a message which starts now is lost. A link may
  /// say false if it can tell that later.
  virtual bool has_left(int peer) const = 0;

  /// Throws the reason why it `is_closed`, where the wait for the peer would not find it.
  virtual void throw_if_closed(int peer) = 0;

  /// From now on `read` and `write` throw nothing, since the rank is leaving.
  virtual void ignore_errors() noexcept = 0;

  /// Stops using the buffers of unfinished calls of `write` and `read`, after a failure.
  virtual void abandon() noexcept = 0;
};

}  // namespace plenum::detail
