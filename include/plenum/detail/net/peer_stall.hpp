#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/call/signature.hpp>
#include <plenum/detail/fault/stall_timer.hpp>
#include <plenum/detail/fault/status_block.hpp>
#include <plenum/detail/shm/island.hpp>
#include <plenum/detail/util/stopwatch.hpp>
#include <plenum/detail/util/text.hpp>

#include <chrono>
#include <concepts>
#include <optional>
#include <utility>

namespace plenum::detail {

/// Watches a wait for a peer that its owner polls, and fails the communicator if it cannot end.
class peer_stall {
 public:
  explicit peer_stall(island& members) noexcept : island_(members) {}

  /// Call it when a wait begins, makes progress, or ends.
  void restart() noexcept {
    is_running_ = false;
    shown_.reset();
    since_gone_.reset();
  }

  /// Whether it has lasted long enough for its thread to sleep.
  bool is_long() const noexcept { return shown_.has_value(); }

  /// Call it after each poll without progress. `occasion()` words the wait, as in "for rank 1".
  template <std::invocable Occasion>
  void check(int peer, const Occasion& occasion) {
    using namespace std::chrono_literals;
    if (!std::exchange(is_running_, true)) timer_.restart();
    if (timer_.elapsed() < 200us) return;
    error_state& errors = island_.error_state();
    if (!shown_) shown_.emplace(errors.mine());
    shown_->await(peer);

    // What a rank of another island sent before it left may still be on its way.
    const peer_table& job = island_.peer_table();
    if (!since_gone_ && island_.is_gone(peer)) since_gone_.emplace();
    if (since_gone_ && since_gone_->elapsed() > (job.in_my_island(peer) ? 100ms : 2s)) {
      errors.fail(departure_error(peer));
    }
    timer_.diagnose_if_late(errors, [&] {
      return error(
          errc::timeout,
          concat("rank ", job.rank(), " waited ", name_duration(errors.timeout()), " ", occasion()),
          {peer});
    });
  }

  /// The same for a wait in a collective.
  void check(int peer, const signature& call) {
    check(peer, [&] { return concat("in ", to_string(call), " for rank ", peer); });
  }

 private:
  island& island_;
  bool is_running_ = false;
  stall_timer timer_;
  std::optional<wait_scope> shown_;
  std::optional<stopwatch> since_gone_;
};

}  // namespace plenum::detail
