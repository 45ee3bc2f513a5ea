#pragma once

#include <plenum/detail/control/control_channel.hpp>
#include <plenum/detail/control/failure_coordinator.hpp>
#include <plenum/detail/control/monitor_messages.hpp>
#include <plenum/detail/fault/error_state.hpp>
#include <plenum/detail/shm/island.hpp>
#include <plenum/detail/socket/frame.hpp>

#include <cstdint>
#include <utility>

namespace plenum::detail {

/// Sends a rank's last calls to the ranks that it is linked to, so that they are on record if it
/// dies. An idle rank sends nothing.
class status_reporter {
 public:
  status_reporter(const control_channel& channel, island& mine, failure_coordinator& failures)
      : channel_(channel), island_(mine), failures_(failures) {}

  /// Sends the status if it has changed. Unless `is_urgent`, that is at most once a heartbeat.
  void refresh(bool is_urgent = false) {
    note_progress();
    if (!is_urgent && channel_.now() < next_look_) return;
    next_look_ = channel_.now() + 0.9 * channel_.heartbeat_interval();
    const std::uint64_t activity = errors_.activity();
    if (std::exchange(sent_activity_, activity) != activity) channel_.broadcast(encode(read()));
  }

  /// Sends the status, and with it the request of any poll in progress.
  void poll_all() { channel_.broadcast(encode(read())); }
  void send_to(int rank) { channel_.send(rank, encode(read())); }

  void answer(int rank, std::uint64_t poll) {
    heartbeat own = read();
    own.poll_request = 0;
    own.poll_reply = poll;
    errors_.waits_elsewhere().copy(own.elsewhere, sizeof(own.elsewhere) - 1);
    channel_.send(rank, encode(own));
  }

 private:
  static frame encode(const heartbeat& own) { return frame::of(frame::kind::heartbeat, own); }

  void note_progress() {
    const std::uint64_t progress = errors_.progress();
    if (std::exchange(progress_, progress) != progress) progressed_ = channel_.now();
  }

  heartbeat read() {
    note_progress();
    heartbeat own{failures_.poll_id(), 0, errors_.history_of(island_.island_rank())};
    own.history.idle_seconds = (channel_.now() - progressed_).count();
    failures_.update(channel_.rank(), own);
    return own;
  }

  const control_channel& channel_;
  island& island_;
  error_state& errors_ = island_.error_state();
  failure_coordinator& failures_;
  std::uint64_t progress_ = 0;
  std::uint64_t sent_activity_ = 0;
  control_channel::seconds progressed_{-1e9};
  control_channel::seconds next_look_{};
};

}  // namespace plenum::detail
