#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/control/control_channel.hpp>
#include <plenum/detail/control/monitor_messages.hpp>
#include <plenum/detail/shm/island.hpp>
#include <plenum/detail/socket/frame.hpp>
#include <plenum/detail/util/rank_set.hpp>

#include <chrono>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

namespace plenum::detail {

/// Follows which ranks of a communicator have left or died, and passes that on to other ranks.
class loss_tracker {
 public:
  using seconds = control_channel::seconds;

  loss_tracker(control_channel& channel, island& mine) : channel_(channel), island_(mine) {}

  /// Whether a death has been seen, but does not count yet.
  bool has_pending_deaths() const noexcept { return !dead_.empty(); }

  /// The link to `rank` has ended.
  void observe(int rank, const control_link& link) {
    const bool has_ended = link.is_local() && link.end() != control_link::ending::goodbye;
    const bool is_death = link.end() == control_link::ending::death;
    // An address of another host has refused for longer than the grace period already.
    record(rank, is_death, has_ended && !may_outlive(rank), true,
           channel_.now() - (link.is_local() ? seconds() : grace_period));
  }

  /// A `departure` or a `death` has come from `sender`.
  void receive(int sender, const frame& message) {
    const auto notice = message.as<loss_notice>();
    if (std::cmp_greater(notice.rank_plus_one, channel_.size())) return;
    const int rank =
        notice.rank_plus_one == 0 ? sender : static_cast<int>(notice.rank_plus_one) - 1;
    if (rank == channel_.rank()) return;
    record(rank, message.type == frame::kind::death, notice.is_uncertain == 0, sender == rank,
           channel_.now());
    // Only a rank of its own host can find out whether its process has ended.
    if (notice.is_uncertain != 0 && island_.peer_table().on_my_host(rank)) channel_.reach(rank);
  }

  /// Tells a rank with a new connection what it may have missed.
  void on_link(int rank) const {
    for (const frame& notice : sent_) channel_.send(rank, notice);
  }

  /// Not every departure is broadcast, so tell a rank if the peer that it waits for has left.
  void tell_if_lost(int rank, int awaited) const {
    if (channel_.is_lost(awaited) && dead_.empty()) channel_.send(rank, notice_of(awaited, false));
  }

  /// The error for the pending deaths, once they count. The coordinator knows the most, so the
  /// other ranks wait twice as long for its report.
  std::optional<error> due_deaths() const {
    const seconds grace = (channel_.is_coordinator() ? 1 : 2) * grace_period;
    if (dead_.empty() || channel_.now() - first_death_ < grace) return std::nullopt;
    const std::vector<int> dead = dead_.list();
    const peer_info& first = island_.peer_table().info(dead.front());
    return error(errc::peer_lost,
                 concat(name_ranks(dead), " ended without leaving the communicator: process ",
                        first.pid, " on ", first.host_name(), " has crashed or been killed",
                        channel_.gone().has(dead.front()) ? "" : ", or a firewall rejects it"),
                 dead);
  }

  /// Ends the waits for the dead, after the communicator has failed.
  void release_dead() {
    for (const int rank : std::exchange(dead_, {}).list()) island_.mark_gone(rank);
  }

 private:
  /// How long before a death counts. The rank may have finished its last call and exited, so its
  /// peers get time to finish that call too.
  static constexpr std::chrono::milliseconds grace_period{250};

  /// More losses than this mean that a large job is shutting down, so they are not broadcast.
  static constexpr std::size_t most_sent = 64;

  /// Whether a dead rank's vote may have helped others to go on. Only its own island can read that,
  /// so any other must assume it.
  bool may_outlive(int rank) const {
    const peer_table& job = island_.peer_table();
    return !job.in_my_island(rank) || island_.error_state()
                                          .status_block()
                                          .status_of(job.places().island_rank_of(rank))
                                          .may_outlive;
  }

  frame notice_of(int rank, bool is_death) const {
    return frame::of(is_death ? frame::kind::death : frame::kind::departure,
                     loss_notice{static_cast<std::uint32_t>(rank) + 1,
                                 loss_notice::flag(!channel_.gone().has(rank))});
  }

  void record(int rank, bool is_death, bool is_gone, bool is_first_hand, seconds when) {
    if (is_gone) channel_.mark_gone(rank);
    if (channel_.is_lost(rank)) return;
    channel_.mark_lost(rank);
    if ((is_first_hand || channel_.is_coordinator()) && sent_.size() < most_sent) {
      channel_.broadcast(sent_.emplace_back(notice_of(rank, is_death)));
    }
    if (!is_death) return island_.mark_gone(rank);
    if (dead_.empty()) first_death_ = when;
    dead_.add(rank);
  }

  control_channel& channel_;
  island& island_;
  rank_set dead_;
  seconds first_death_{};
  std::vector<frame> sent_;
};

}  // namespace plenum::detail
