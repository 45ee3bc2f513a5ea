#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/control/control_channel.hpp>
#include <plenum/detail/control/monitor_messages.hpp>
#include <plenum/detail/fault/error_state.hpp>
#include <plenum/detail/socket/frame.hpp>

#include <cstdint>
#include <functional>
#include <future>
#include <map>
#include <optional>
#include <utility>

namespace plenum::detail {

/// The questions that a rank's threads have for the coordinator. If that does not answer in time,
/// the rank asks itself.
class diagnosis_requests {
 public:
  using seconds = control_channel::seconds;
  using sender = std::function<void(int, const frame&)>;

  /// Empty if the communicator has failed meanwhile, or if nobody has answered.
  using answer = std::optional<diagnosis_reply>;

  diagnosis_requests(const control_channel& channel, error_state& errors, sender send)
      : channel_(channel), errors_(errors), send_(std::move(send)) {}

  bool empty() const noexcept { return pending_.empty(); }

  std::future<answer> add(const diagnosis_request& request, seconds patience) {
    entry& made = pending_[++last_id_];
    made.request = request;
    made.request.request_id = last_id_;
    made.limit = channel_.now() + patience;
    return made.waiter.get_future();
  }

  void receive(diagnosis_reply reply) {
    reply.record[sizeof(reply.record) - 1] = '\0';
    const auto found = pending_.find(reply.request_id);
    if (found == pending_.end() || !(reply.idle_seconds >= 0)) return;
    found->second.waiter.set_value(reply);
    pending_.erase(found);
  }

  /// A request may have been lost with the rank's last connection.
  void on_link(int rank) {
    for (auto& [id, next] : pending_) {
      if (next.sent_to == rank) next.sent_to = nobody;
    }
  }

  /// Sends what is unsent, and returns whether the coordinator is overdue with any reply.
  bool forward() {
    bool any_is_late = false;
    for (auto& [id, next] : pending_) {
      // A proxy thread that waits for a diagnosis still counts as active.
      if (next.reports_error()) ++errors_.mine().proxy_activity;
      const bool is_late = channel_.now() > next.limit;
      const int diagnoser = is_late ? channel_.rank() : channel_.coordinator();
      if (diagnoser != channel_.rank() && !channel_.is_linked(diagnoser)) continue;
      any_is_late = any_is_late || is_late;
      if (std::exchange(next.sent_to, diagnoser) != diagnoser) {
        send_(diagnoser, frame::of(frame::kind::diagnosis_request, next.request));
      }
    }
    return any_is_late;
  }

  /// Ends the waits that need no answer any more, or `all`.
  void release(bool all = false) {
    for (auto next = pending_.begin(); next != pending_.end();) {
      entry& waiting = next->second;
      const bool ends = all || (waiting.reports_error() && errors_.failed()) ||
                        channel_.now() > waiting.limit + reply_timeout;
      if (ends) waiting.waiter.set_value(std::nullopt);
      next = ends ? pending_.erase(next) : std::next(next);
    }
  }

 private:
  struct entry {
    diagnosis_request request;
    seconds limit{};
    int sent_to = nobody;
    std::promise<answer> waiter;

    bool reports_error() const noexcept { return request.local_error.code != errc{}; }
  };

  const control_channel& channel_;
  error_state& errors_;
  sender send_;
  std::map<std::uint64_t, entry> pending_;
  std::uint64_t last_id_ = 0;
};

}  // namespace plenum::detail
