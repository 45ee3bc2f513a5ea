#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/bootstrap/rendezvous.hpp>
#include <plenum/detail/control/control_network.hpp>
#include <plenum/detail/control/failure_coordinator.hpp>
#include <plenum/detail/control/monitor_messages.hpp>
#include <plenum/detail/control/shrink_coordinator.hpp>
#include <plenum/detail/fault/error_state.hpp>
#include <plenum/detail/fault/snapshot.hpp>
#include <plenum/detail/shm/island.hpp>
#include <plenum/detail/socket/frame.hpp>
#include <plenum/detail/trace/logger.hpp>
#include <plenum/detail/util/deadline.hpp>
#include <plenum/detail/util/exit_hook.hpp>
#include <plenum/detail/util/ticker.hpp>
#include <plenum/transport/detail/erased.hpp>

#include <sys/eventfd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <exception>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <utility>
#include <vector>

namespace plenum::detail {

/// A rank's thread on the control network (like NCCL's RAS thread). It sends heartbeats, forwards
/// failures between the island and the rest of the job, and sends the rank's diagnosis requests to
/// the coordinator.
///
/// A rank's death fails the communicator. An orderly departure fails only ranks that wait for it.
class monitor final : public job_monitor {
 public:
  monitor(island& mine, rendezvous& world)
      : island_(mine),
        errors_(mine.error_state()),
        network_(world, mine.peer_table().key(), mine.peer_table().one_host()),
        failures_(network_, errors_),
        shrinks_(network_, mine.peer_table().key(), mine.hosts()),
        thread_([this] { serve(); }) {}

  ~monitor() override { leave(); }

  /// Returns once all ranks are linked to the coordinator, which would then notice any death.
  void await_links(rendezvous& world) {
    const bool in_time = poll_until(after(errors_.timeout()), [this] {
      const std::scoped_lock lock(mutex_);
      return network_.rank() == 0 || network_.is_linked(0) || network_.is_gone(0) ||
             !own_error_.empty();
    });
    world.barrier();
    std::unique_lock lock(mutex_);
    const bool is_linked = own_error_.empty() && (network_.rank() == 0 || network_.is_linked(0));
    const char* const otherwise = in_time ? "refused" : "no answer";
    const std::string reason = own_error_.empty() ? otherwise : own_error_;
    is_joining_ = false;
    lock.unlock();
    agree_on_problem(world, is_linked ? ""
                                      : concat("rank ", network_.rank(),
                                               " cannot link up for heartbeats: ", reason));
  }

  std::chrono::duration<double> request_diagnosis(const error& local_error) override {
    diagnosis_request request{0, errors_.timeout().count()};
    request.local_error.write(local_error);
    const std::optional<diagnosis_reply> answer = submit(request, true);
    if (!answer) errors_.fail(local_error);
    return std::chrono::duration<double>(answer ? answer->idle_seconds : 0);
  }

  std::string flight_record() override {
    const std::optional<diagnosis_reply> answer = submit({}, false);
    return answer ? answer->record : "";
  }

  /// Tells the coordinator how far this rank has come in a `shrink`, and waits for its decision.
  shrink_decision cast_vote(shrink_vote::stage reached, std::uint64_t invitation,
                            const membership& survivors) {
    std::unique_lock lock(mutex_);
    if (!vote_.is_out()) vote_ = {reached, vote_.turn + 1, invitation, survivors.membership_id()};
    survivors_ = survivors;
    next_heartbeat_ = {};
    wake();
    lock.unlock();
    // The coordinator waits at most the timeout, but each silent lower rank can delay the choice of
    // a new coordinator.
    const deadline earliest = after(coordinator_timeout() * (1 + network_.rank()));
    poll_until(deadline::max(), [&] {
      const std::scoped_lock guard(mutex_);
      return !vote_.waits() || leaving_ || has_passed(earliest + 2 * errors_.timeout());
    });
    lock.lock();
    if (vote_.waits()) vote_.reached = shrink_vote::stage::evicted;
    if (!own_error_.empty() && vote_.is_out()) throw error(errc::system, own_error_);
    return vote_.is_out() ? shrink_decision{shrink_decision::order::exclude} : decision_;
  }

 private:
  /// How long before a death counts. The rank may have finished its last call and exited, so its
  /// peers get time to finish that call too.
  static constexpr std::chrono::milliseconds grace_period{250};

  /// More departures than this mean that a large job is shutting down, so they are not broadcast.
  static constexpr int most_departures_sent = 64;

  struct pending_request {
    diagnosis_request request;
    deadline limit;
    int sent_to = nobody;
    std::optional<diagnosis_reply> answer = {};
  };

  /// How long a rank waits for the coordinator before it diagnoses a failure itself.
  control_network::seconds coordinator_timeout() const {
    return std::chrono::seconds(4) + 10 * network_.heartbeat_interval();
  }

  void wake() const { eventfd_write(*wakeup_, 1); }

  std::optional<diagnosis_reply> submit(const diagnosis_request& request, bool ends_with_failure) {
    std::unique_lock lock(mutex_);
    const std::uint64_t request_id = ++last_request_id_;
    pending_request& mine =
        requests_.emplace(request_id, pending_request{request, after(coordinator_timeout())})
            .first->second;
    mine.request.request_id = request_id;
    lock.unlock();
    wake();
    poll_until(after(coordinator_timeout() + reply_timeout), [&] {
      const std::scoped_lock guard(mutex_);
      return mine.answer || (ends_with_failure && errors_.failed()) || leaving_;
    });
    lock.lock();
    return requests_.extract(request_id).mapped().answer;
  }

  void serve() noexcept {
    for (std::vector<pollfd> sockets; !leaving_;) {
      sockets = {{*wakeup_, POLLIN, 0}};
      try {
        const std::scoped_lock lock(mutex_);
        step();
        network_.watch(sockets);
      } catch (const std::exception& cause) {
        handle_exception(cause);
      }
      island_.tick();
      await_sockets(sockets, after(ticker::interval));
      eventfd_t count = 0;
      if (sockets.front().revents != 0) eventfd_read(*wakeup_, &count);
    }
  }

  /// Fails the communicator. The monitor keeps serving the links that it has.
  void handle_exception(const std::exception& cause) {
    const std::scoped_lock lock(mutex_);
    own_error_ = cause.what();
    network_.stop_listening();
    vote_.reached = shrink_vote::stage::evicted;
    if (is_joining_) return;
    errors_.fail(
        {errc::system, concat("rank ", network_.rank(), ": ", own_error_), {network_.rank()}});
  }

  void step() {
    update_own_status();
    errors_.defer_timeout_to_proxies();
    const int coordinator = network_.coordinator();
    network_.step([this](int rank, const frame& message) { receive(rank, message); });
    if (is_joining_ && !network_.link_error().empty()) {
      throw error(errc::system, network_.link_error());
    }
    if (network_.coordinator() != coordinator) {
      errors_.log().write(
          concat("rank ", network_.coordinator(), " now hears the heartbeats: rank ", coordinator,
                 network_.coordinator() < coordinator ? " gave way" : " is gone or silent"));
    }
    const bool was_healthy = !errors_.failed();
    declare_deaths();

    const auto deliver = [this](int rank, const frame& message) { send(rank, message); };
    const bool cannot_wait = forward_requests();
    // A death explains any other error, so no diagnosis runs while one is pending.
    if ((dead_.empty() || errors_.failed()) && failures_.step(deliver, cannot_wait)) {
      next_heartbeat_ = {};
    }
    if (network_.is_coordinator() && vote_.reached != shrink_vote::stage::evicted) {
      shrinks_.step(deliver);
    }

    spread_failure(was_healthy);
    if (has_passed(next_heartbeat_)) {
      network_.broadcast(make_heartbeat());
      next_heartbeat_ = after(network_.heartbeat_interval());
    }
  }

  void update_own_status() {
    const std::uint64_t progress = errors_.progress();
    if (std::exchange(progress_, progress) != progress) progressed_ = after({});
    vote_.timeout_seconds = errors_.timeout().count();
    vote_.lost = 0;
    for (int rank = 0; vote_.waits() && rank < network_.size(); ++rank) {
      if (survivors_.has(rank) && network_.is_gone(rank)) ++vote_.lost;
    }
    own_ = {0, 0, vote_, errors_.history_of(island_.island_rank())};
    if (own_.history.awaited == nobody) own_.history.awaited = errors_.awaited_by_proxies();
    own_.history.idle_seconds = (after({}) - progressed_).count();
    failures_.update(network_.rank(), own_);
    shrinks_.update(network_.rank(), vote_);
  }

  frame make_heartbeat(std::uint64_t poll_reply = 0) {
    own_.poll_request = poll_reply == 0 ? failures_.poll_id() : 0;
    own_.poll_reply = poll_reply;
    return frame::of(frame::kind::heartbeat, own_);
  }

  void send(int rank, const frame& message) {
    // An excluded rank may be stopped, and so may not have authenticated this coordinator's link.
    const bool is_secret = message.type != frame::kind::shrink_decision ||
                           message.as<shrink_decision>().action != shrink_decision::order::exclude;
    if (rank != network_.rank()) return network_.send(rank, message, is_secret);
    receive(rank, message);
    wake();
  }

  void receive(int rank, const frame& message) {
    switch (message.type) {
      case frame::kind::auth_response: return network_.send(rank, make_heartbeat());
      case frame::kind::heartbeat: return receive(rank, message.as<heartbeat>());
      case frame::kind::failure: return errors_.fail(message.failure());
      case frame::kind::departure:
      case frame::kind::death: return handle_departure(message.as<int>(), rank, message);
      case frame::kind::diagnosis_request:
        return failures_.enqueue(rank, message.as<diagnosis_request>());
      case frame::kind::diagnosis_reply: return receive(message.as<diagnosis_reply>());
      case frame::kind::shrink_decision: return receive(rank, message.as<shrink_decision>());
      default: return;
    }
  }

  void receive(int rank, const heartbeat& theirs) {
    if (!theirs.history.is_sound()) return;
    failures_.update(rank, theirs);
    shrinks_.update(rank, theirs.shrink_vote);
    if (theirs.shrink_vote.reached == shrink_vote::stage::evicted) {
      network_.rule_out_as_coordinator(rank);
    }
    // Not every departure is broadcast, so tell a rank if the peer that it waits for has left.
    const int awaited = theirs.history.awaited;
    if (awaited >= 0 && awaited < network_.size() && network_.is_gone(awaited) && dead_.empty()) {
      spread_failure();
      network_.send(rank, frame::of(frame::kind::departure, awaited));
    }
    if (theirs.poll_request == 0) return;
    // Send any failure first: it explains why this rank, though alive, has closed its data links.
    spread_failure();
    network_.send(rank, make_heartbeat(theirs.poll_request));
  }

  void receive(diagnosis_reply answer) {
    answer.record[sizeof(answer.record) - 1] = '\0';
    const auto found = requests_.find(answer.request_id);
    if (found != requests_.end() && answer.idle_seconds >= 0) found->second.answer = answer;
  }

  void receive(int rank, const shrink_decision& decision) {
    if (decision.action == shrink_decision::order::exclude) {
      vote_.reached =
          rank == network_.rank() ? shrink_vote::stage::left_out : shrink_vote::stage::evicted;
    } else if (decision.turn == vote_.turn && vote_.waits()) {
      vote_.reached = decision.action == shrink_decision::order::keep ? shrink_vote::stage::kept
                                                                      : shrink_vote::stage::none;
      decision_ = decision;
    }
    next_heartbeat_ = {};
  }

  void handle_departure(int rank, int sender, const frame& message) {
    if (rank < 0 || rank >= network_.size() || rank == network_.rank() || network_.is_gone(rank)) {
      return;
    }
    network_.mark_gone(rank);
    spread_failure();  // first, so that nobody blames a rank that left because of the failure
    if ((sender == rank || network_.is_coordinator()) &&
        ++departures_sent_ <= most_departures_sent) {
      network_.broadcast(message);
    }
    if (message.type == frame::kind::departure) return island_.mark_gone(rank);
    if (dead_.empty()) first_death_ = after({});
    dead_.insert(std::upper_bound(dead_.begin(), dead_.end(), rank), rank);
  }

  /// The coordinator knows the most, so the other ranks wait twice as long for its report.
  void declare_deaths() {
    if (dead_.empty()) return;
    if (!errors_.failed()) {
      if (!has_passed(first_death_ + (network_.is_coordinator() ? 1 : 2) * grace_period)) return;
      const peer_info& first = island_.peer_table().info(dead_.front());
      errors_.fail(with_record(
          {errc::peer_lost,
           concat(name_ranks(dead_), " ended without leaving the communicator: process ", first.pid,
                  " on ", first.host_name(), " has crashed or been killed"),
           dead_},
          failures_.take_snapshot()));
    }
    for (const int rank : std::exchange(dead_, {})) island_.mark_gone(rank);
  }

  /// Returns whether the coordinator is overdue with any reply.
  bool forward_requests() {
    bool any_is_late = false;
    for (auto& [request_id, next] : requests_) {
      // A proxy thread that waits for a diagnosis still counts as active.
      if (next.request.local_error.code != errc{}) ++errors_.mine().proxy_activity;
      const bool is_late = has_passed(next.limit);
      const int diagnoser = is_late ? network_.rank() : network_.coordinator();
      if (next.answer || (diagnoser != network_.rank() && !network_.is_linked(diagnoser))) continue;
      any_is_late = any_is_late || is_late;
      if (std::exchange(next.sent_to, diagnoser) != diagnoser) {
        send(diagnoser, frame::of(frame::kind::diagnosis_request, next.request));
      }
    }
    return any_is_late;
  }

  /// The coordinator attaches all ranks' flight records, unless it has just `diagnosed` the failure
  /// and so has attached them already.
  void spread_failure(bool diagnosed = false) {
    if (!errors_.failed() || std::exchange(has_spread_, true)) return;
    update_own_status();
    network_.broadcast(make_heartbeat());
    const error cause = errors_.cause();
    network_.broadcast_failure(frame::of(network_.is_coordinator() && !diagnosed
                                             ? with_record(cause, failures_.take_snapshot())
                                             : cause));
  }

  void leave() noexcept {
    if (leaving_.exchange(true)) return;
    wake();
    thread_.join();
    const std::scoped_lock lock(mutex_);
    spread_failure();
    network_.leave();
  }

  island& island_;
  error_state& errors_;
  std::mutex mutex_;
  control_network network_;
  failure_coordinator failures_;
  shrink_coordinator shrinks_;

  heartbeat own_;
  deadline next_heartbeat_;
  std::uint64_t progress_ = 0;
  deadline progressed_;

  std::vector<int> dead_;
  deadline first_death_;
  int departures_sent_ = 0;
  bool has_spread_ = false;

  std::map<std::uint64_t, pending_request> requests_;
  std::uint64_t last_request_id_ = 0;
  shrink_vote vote_;
  membership survivors_;
  shrink_decision decision_;

  bool is_joining_ = true;
  std::string own_error_;
  std::atomic<bool> leaving_ = false;
  std::shared_ptr<const int> wakeup_ =
      own_descriptor(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "make an event");
  std::thread thread_;
  exit_hook at_exit_{[this] { leave(); }};
};

}  // namespace plenum::detail
