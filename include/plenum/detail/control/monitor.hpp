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

/// A rank's thread on the mesh. It sends heartbeats, carries a failure between the island and the
/// rest of the job, and takes the rank's questions to the hub.
///
/// A death fails the communicator. A departure fails only those who wait for that rank.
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

  /// Returns when the hub would notice the death of any rank.
  void await_links(rendezvous& world) {
    const bool in_time = nap_until(after(errors_.timeout()), [this] {
      const std::scoped_lock lock(mutex_);
      return network_.rank() == 0 || network_.is_linked(0) || network_.is_gone(0) ||
             !trouble_.empty();
    });
    world.barrier();
    std::unique_lock lock(mutex_);
    const bool is_linked = trouble_.empty() && (network_.rank() == 0 || network_.is_linked(0));
    const char* const otherwise = in_time ? "refused" : "no answer";
    const std::string reason = trouble_.empty() ? otherwise : trouble_;
    is_joining_ = false;
    lock.unlock();
    agree_on_problem(world, is_linked ? ""
                                      : concat("rank ", network_.rank(),
                                               " cannot link up for heartbeats: ", reason));
  }

  std::chrono::duration<double> hear(const error& local_error) override {
    diagnosis_request asked{0, errors_.timeout().count()};
    asked.local_error.write(local_error);
    const std::optional<diagnosis_reply> answer = submit(asked, true);
    if (!answer) errors_.fail(local_error);
    return std::chrono::duration<double>(answer ? answer->still_seconds : 0);
  }

  std::string flight_record() override {
    const std::optional<diagnosis_reply> answer = submit({}, false);
    return answer ? answer->record : "";
  }

  /// Tells the hub where this rank stands in a `shrink`, and waits for its word.
  shrink_decision cast_vote(shrink_vote::stage reached, std::uint64_t invitation,
                            const membership& survivors) {
    std::unique_lock lock(mutex_);
    if (!vote_.is_out()) vote_ = {reached, vote_.turn + 1, invitation, survivors.membership_id()};
    survivors_ = survivors;
    next_beat_ = {};
    wake();
    lock.unlock();
    // The hub waits no longer than the timeout, and each silent rank may delay its successor.
    const deadline earliest = after(patience() * (1 + network_.rank()));
    nap_until(deadline::max(), [&] {
      const std::scoped_lock guard(mutex_);
      return !vote_.waits() || leaving_ || has_passed(earliest + 2 * errors_.timeout());
    });
    lock.lock();
    if (vote_.waits()) vote_.reached = shrink_vote::stage::evicted;
    if (!trouble_.empty() && vote_.is_out()) throw error(errc::system, trouble_);
    return vote_.is_out() ? shrink_decision{shrink_decision::order::stay_out} : decision_;
  }

 private:
  /// A rank that ends without a word may have finished, so its peers get time to end that call.
  static constexpr std::chrono::milliseconds grace_period{250};

  /// Beyond these, a large job is only shutting down.
  static constexpr int most_departures_told = 64;

  struct question {
    diagnosis_request asked;
    deadline limit;
    int sent_to = nobody;
    std::optional<diagnosis_reply> answer = {};
  };

  /// With the hub. After it, a rank judges for itself.
  control_network::seconds patience() const {
    return std::chrono::seconds(4) + 10 * network_.beat_interval();
  }

  void wake() const { eventfd_write(*wakeup_, 1); }

  std::optional<diagnosis_reply> submit(const diagnosis_request& asked, bool ends_with_failure) {
    std::unique_lock lock(mutex_);
    const std::uint64_t ticket = ++tickets_;
    question& mine = questions_.emplace(ticket, question{asked, after(patience())}).first->second;
    mine.asked.ticket = ticket;
    lock.unlock();
    wake();
    nap_until(after(patience() + grace), [&] {
      const std::scoped_lock guard(mutex_);
      return mine.answer || (ends_with_failure && errors_.failed()) || leaving_;
    });
    lock.lock();
    return questions_.extract(ticket).mapped().answer;
  }

  void serve() noexcept {
    for (std::vector<pollfd> sockets; !leaving_;) {
      sockets = {{*wakeup_, POLLIN, 0}};
      try {
        const std::scoped_lock lock(mutex_);
        attend();
        network_.watch(sockets);
      } catch (const std::exception& cause) {
        give_up(cause);
      }
      await_sockets(sockets, after(ticker::interval));
      eventfd_t count = 0;
      if (sockets.front().revents != 0) eventfd_read(*wakeup_, &count);
    }
  }

  /// It goes on with the links that it has.
  void give_up(const std::exception& cause) {
    const std::scoped_lock lock(mutex_);
    trouble_ = cause.what();
    network_.stop_listening();
    vote_.reached = shrink_vote::stage::evicted;
    if (is_joining_) return;
    errors_.fail(
        {errc::system, concat("rank ", network_.rank(), ": ", trouble_), {network_.rank()}});
  }

  void attend() {
    take_own_pulse();
    errors_.defer_timeout_to_proxies();
    const int coordinator = network_.coordinator();
    network_.attend([this](int rank, const frame& news) { receive(rank, news); });
    if (is_joining_ && !network_.shortage().empty()) throw error(errc::system, network_.shortage());
    if (network_.coordinator() != coordinator) {
      errors_.log().write(
          concat("rank ", network_.coordinator(), " now hears the heartbeats: rank ", coordinator,
                 network_.coordinator() < coordinator ? " gave way" : " is gone or silent"));
    }
    const bool was_sound = !errors_.failed();
    declare_deaths();

    const auto deliver = [this](int rank, const frame& news) { send(rank, news); };
    const bool cannot_wait = forward_questions();
    // A death explains whatever else is wrong.
    if ((dead_.empty() || errors_.failed()) && failures_.sit(deliver, cannot_wait)) next_beat_ = {};
    if (network_.is_coordinator() && vote_.reached != shrink_vote::stage::evicted)
      shrinks_.sit(deliver);

    spread_failure(was_sound);
    if (has_passed(next_beat_)) {
      network_.broadcast(beat());
      next_beat_ = after(network_.beat_interval());
    }
  }

  void take_own_pulse() {
    const std::uint64_t progress = errors_.progress();
    if (std::exchange(progress_, progress) != progress) progressed_ = after({});
    vote_.timeout_seconds = errors_.timeout().count();
    vote_.lost = 0;
    for (int rank = 0; vote_.waits() && rank < network_.size(); ++rank) {
      if (survivors_.has(rank) && network_.is_gone(rank)) ++vote_.lost;
    }
    own_ = {0, 0, vote_, errors_.history_of(island_.island_rank())};
    if (own_.said.awaited == nobody) own_.said.awaited = errors_.awaited_by_proxies();
    own_.said.still_seconds = (after({}) - progressed_).count();
    failures_.note(network_.rank(), own_);
    shrinks_.note(network_.rank(), vote_);
  }

  frame beat(std::uint64_t answers = 0) {
    own_.asks = answers == 0 ? failures_.roll() : 0;
    own_.answers = answers;
    return frame::of(frame::kind::beat, own_);
  }

  void send(int rank, const frame& news) {
    // A rank that is left out may be stopped, and so not have answered this hub's call.
    const bool is_secret = news.type != frame::kind::shrink_decision ||
                           news.as<shrink_decision>().says != shrink_decision::order::stay_out;
    if (rank != network_.rank()) return network_.send(rank, news, is_secret);
    receive(rank, news);
    wake();
  }

  void receive(int rank, const frame& news) {
    switch (news.type) {
      case frame::kind::auth_response: return network_.send(rank, beat());
      case frame::kind::beat: return receive(rank, news.as<heartbeat>());
      case frame::kind::failure: return errors_.fail(news.failure());
      case frame::kind::departure:
      case frame::kind::death: return part_with(news.as<int>(), rank, news);
      case frame::kind::diagnosis_request:
        return failures_.file(rank, news.as<diagnosis_request>());
      case frame::kind::diagnosis_reply: return receive(news.as<diagnosis_reply>());
      case frame::kind::shrink_decision: return receive(rank, news.as<shrink_decision>());
      default: return;
    }
  }

  void receive(int rank, const heartbeat& theirs) {
    if (!theirs.said.is_sound()) return;
    failures_.note(rank, theirs);
    shrinks_.note(rank, theirs.shrink_vote);
    if (theirs.shrink_vote.reached == shrink_vote::stage::evicted) network_.pass_over(rank);
    // Not every departure has been told to all.
    const int awaited = theirs.said.awaited;
    if (awaited >= 0 && awaited < network_.size() && network_.is_gone(awaited) && dead_.empty()) {
      spread_failure();
      network_.send(rank, frame::of(frame::kind::departure, awaited));
    }
    if (theirs.asks == 0) return;
    // A rank that has hung up on its peers says why before it says that it is alive.
    spread_failure();
    network_.send(rank, beat(theirs.asks));
  }

  void receive(diagnosis_reply answer) {
    answer.record[sizeof(answer.record) - 1] = '\0';
    const auto found = questions_.find(answer.ticket);
    if (found != questions_.end() && answer.still_seconds >= 0) found->second.answer = answer;
  }

  void receive(int rank, const shrink_decision& word) {
    if (word.says == shrink_decision::order::stay_out) {
      vote_.reached =
          rank == network_.rank() ? shrink_vote::stage::left_out : shrink_vote::stage::evicted;
    } else if (word.turn == vote_.turn && vote_.waits()) {
      vote_.reached = word.says == shrink_decision::order::keep ? shrink_vote::stage::kept
                                                                : shrink_vote::stage::none;
      decision_ = word;
    }
    next_beat_ = {};
  }

  void part_with(int rank, int informant, const frame& news) {
    if (rank < 0 || rank >= network_.size() || rank == network_.rank() || network_.is_gone(rank))
      return;
    network_.mark_gone(rank);
    spread_failure();  // so that none blames a rank that left because of it
    if ((informant == rank || network_.is_coordinator()) &&
        ++departures_told_ <= most_departures_told) {
      network_.broadcast(news);
    }
    if (news.type == frame::kind::departure) return island_.mark_gone(rank);
    if (dead_.empty()) first_death_ = after({});
    dead_.insert(std::upper_bound(dead_.begin(), dead_.end(), rank), rank);
  }

  /// The hub knows most, so it goes first.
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

  /// Returns whether the hub has taken too long over any.
  bool forward_questions() {
    bool any_is_late = false;
    for (auto& [ticket, next] : questions_) {
      // A network thread that waits for a ruling is still at work.
      if (next.asked.local_error.code != errc{}) ++errors_.mine().proxy_activity;
      const bool is_late = has_passed(next.limit);
      const int diagnoser = is_late ? network_.rank() : network_.coordinator();
      if (next.answer || (diagnoser != network_.rank() && !network_.is_linked(diagnoser))) continue;
      any_is_late = any_is_late || is_late;
      if (std::exchange(next.sent_to, diagnoser) != diagnoser) {
        send(diagnoser, frame::of(frame::kind::diagnosis_request, next.asked));
      }
    }
    return any_is_late;
  }

  /// The hub adds what it knows of all ranks, unless it has just `judged` the failure itself.
  void spread_failure(bool judged = false) {
    if (!errors_.failed() || std::exchange(has_spread_, true)) return;
    take_own_pulse();
    network_.broadcast(beat());
    const error cause = errors_.cause();
    network_.spread(frame::of(network_.is_coordinator() && !judged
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
  deadline next_beat_;
  std::uint64_t progress_ = 0;
  deadline progressed_;

  std::vector<int> dead_;
  deadline first_death_;
  int departures_told_ = 0;
  bool has_spread_ = false;

  std::map<std::uint64_t, question> questions_;
  std::uint64_t tickets_ = 0;
  shrink_vote vote_;
  membership survivors_;
  shrink_decision decision_;

  bool is_joining_ = true;
  std::string trouble_;
  std::atomic<bool> leaving_ = false;
  std::shared_ptr<const int> wakeup_ =
      own_descriptor(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "make an event");
  std::thread thread_;
  exit_hook farewell_{[this] { leave(); }};
};

}  // namespace plenum::detail
