#pragma once

#include <plenum/bootstrap/frame.hpp>
#include <plenum/bootstrap/mesh.hpp>
#include <plenum/bootstrap/rendezvous.hpp>
#include <plenum/communicator/convener.hpp>
#include <plenum/communicator/health.hpp>
#include <plenum/communicator/heartbeat.hpp>
#include <plenum/communicator/island.hpp>
#include <plenum/communicator/tribunal.hpp>
#include <plenum/core/deadline.hpp>
#include <plenum/core/error.hpp>
#include <plenum/core/exit_hook.hpp>
#include <plenum/core/ticker.hpp>
#include <plenum/transport/any_transport.hpp>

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
class liaison final : public court {
 public:
  liaison(island& mine, rendezvous& world)
      : island_(mine),
        health_(mine.health()),
        mesh_(world, mine.roster().key(), mine.roster().one_host()),
        tribunal_(mesh_, health_),
        convener_(mesh_, mine.roster().key(), mine.hosts()),
        thread_([this] { serve(); }) {}

  ~liaison() override { leave(); }

  /// Returns when the hub would notice the death of any rank.
  void await_links(rendezvous& world) {
    const bool in_time = nap_until(after(health_.timeout()), [this] {
      const std::scoped_lock lock(mutex_);
      return mesh_.rank() == 0 || mesh_.is_linked(0) || mesh_.is_gone(0) || !trouble_.empty();
    });
    world.barrier();
    std::unique_lock lock(mutex_);
    const bool is_linked = trouble_.empty() && (mesh_.rank() == 0 || mesh_.is_linked(0));
    const char* const otherwise = in_time ? "refused" : "no answer";
    const std::string reason = trouble_.empty() ? otherwise : trouble_;
    is_joining_ = false;
    lock.unlock();
    agree_on_problem(
        world,
        is_linked ? "" : concat("rank ", mesh_.rank(), " cannot link up for heartbeats: ", reason));
  }

  std::chrono::duration<double> hear(const error& suspicion) override {
    petition asked{0, health_.timeout().count()};
    asked.suspicion.write(suspicion);
    const std::optional<ruling> answer = submit(asked, true);
    if (!answer) health_.fail(suspicion);
    return std::chrono::duration<double>(answer ? answer->still_seconds : 0);
  }

  std::string flight_record() override {
    const std::optional<ruling> answer = submit({}, false);
    return answer ? answer->record : "";
  }

  /// Tells the hub where this rank stands in a `shrink`, and waits for its word.
  summons plead(plea::stage reached, std::uint64_t invitation, const guest_list& guests) {
    std::unique_lock lock(mutex_);
    if (!plea_.is_out()) plea_ = {reached, plea_.turn + 1, invitation, guests.party()};
    guests_ = guests;
    next_beat_ = {};
    wake();
    lock.unlock();
    // The hub waits no longer than the timeout, and each silent rank may delay its successor.
    const deadline earliest = after(patience() * (1 + mesh_.rank()));
    nap_until(deadline::max(), [&] {
      const std::scoped_lock guard(mutex_);
      return !plea_.waits() || leaving_ || has_passed(earliest + 2 * health_.timeout());
    });
    lock.lock();
    if (plea_.waits()) plea_.reached = plea::stage::ousted;
    if (!trouble_.empty() && plea_.is_out()) throw error(errc::system, trouble_);
    return plea_.is_out() ? summons{summons::order::stay_out} : summons_;
  }

 private:
  /// A rank that ends without a word may have finished, so its peers get time to end that call.
  static constexpr std::chrono::milliseconds mourning{250};

  /// Beyond these, a large job is only shutting down.
  static constexpr int most_departures_told = 64;

  struct question {
    petition asked;
    deadline limit;
    int sent_to = nobody;
    std::optional<ruling> answer = {};
  };

  /// With the hub. After it, a rank judges for itself.
  mesh::seconds patience() const { return std::chrono::seconds(4) + 10 * mesh_.beat_interval(); }

  void wake() const { eventfd_write(*wakeup_, 1); }

  std::optional<ruling> submit(const petition& asked, bool ends_with_failure) {
    std::unique_lock lock(mutex_);
    const std::uint64_t ticket = ++tickets_;
    question& mine = questions_.emplace(ticket, question{asked, after(patience())}).first->second;
    mine.asked.ticket = ticket;
    lock.unlock();
    wake();
    nap_until(after(patience() + grace), [&] {
      const std::scoped_lock guard(mutex_);
      return mine.answer || (ends_with_failure && health_.failed()) || leaving_;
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
        mesh_.watch(sockets);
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
    mesh_.close_door();
    plea_.reached = plea::stage::ousted;
    if (is_joining_) return;
    health_.fail({errc::system, concat("rank ", mesh_.rank(), ": ", trouble_), {mesh_.rank()}});
  }

  void attend() {
    take_own_pulse();
    health_.cover_for_relays();
    const int hub = mesh_.hub();
    mesh_.attend([this](int rank, const frame& news) { receive(rank, news); });
    if (is_joining_ && !mesh_.shortage().empty()) throw error(errc::system, mesh_.shortage());
    if (mesh_.hub() != hub) {
      health_.log().write(concat("rank ", mesh_.hub(), " now hears the heartbeats: rank ", hub,
                                 mesh_.hub() < hub ? " gave way" : " is gone or silent"));
    }
    const bool was_sound = !health_.failed();
    declare_deaths();

    const auto deliver = [this](int rank, const frame& news) { send(rank, news); };
    const bool cannot_wait = forward_questions();
    // A death explains whatever else is wrong.
    if ((dead_.empty() || health_.failed()) && tribunal_.sit(deliver, cannot_wait)) next_beat_ = {};
    if (mesh_.is_hub() && plea_.reached != plea::stage::ousted) convener_.sit(deliver);

    spread_failure(was_sound);
    if (has_passed(next_beat_)) {
      mesh_.broadcast(beat());
      next_beat_ = after(mesh_.beat_interval());
    }
  }

  void take_own_pulse() {
    const std::uint64_t progress = health_.progress();
    if (std::exchange(progress_, progress) != progress) progressed_ = after({});
    plea_.timeout_seconds = health_.timeout().count();
    plea_.lost = 0;
    for (int rank = 0; plea_.waits() && rank < mesh_.size(); ++rank) {
      if (guests_.has(rank) && mesh_.is_gone(rank)) ++plea_.lost;
    }
    own_ = {0, 0, plea_, health_.testimony_of(island_.seat())};
    if (own_.said.awaited == nobody) own_.said.awaited = health_.awaited_by_relays();
    own_.said.still_seconds = (after({}) - progressed_).count();
    tribunal_.note(mesh_.rank(), own_);
    convener_.note(mesh_.rank(), plea_);
  }

  frame beat(std::uint64_t answers = 0) {
    own_.asks = answers == 0 ? tribunal_.roll() : 0;
    own_.answers = answers;
    return frame::of(frame::kind::beat, own_);
  }

  void send(int rank, const frame& news) {
    // A rank that is left out may be stopped, and so not have answered this hub's call.
    const bool is_secret =
        news.type != frame::kind::summons || news.as<summons>().says != summons::order::stay_out;
    if (rank != mesh_.rank()) return mesh_.send(rank, news, is_secret);
    receive(rank, news);
    wake();
  }

  void receive(int rank, const frame& news) {
    switch (news.type) {
      case frame::kind::countersign: return mesh_.send(rank, beat());
      case frame::kind::beat: return receive(rank, news.as<heartbeat>());
      case frame::kind::failure: return health_.fail(news.failure());
      case frame::kind::departure:
      case frame::kind::death: return part_with(news.as<int>(), rank, news);
      case frame::kind::petition: return tribunal_.file(rank, news.as<petition>());
      case frame::kind::ruling: return receive(news.as<ruling>());
      case frame::kind::summons: return receive(rank, news.as<summons>());
      default: return;
    }
  }

  void receive(int rank, const heartbeat& theirs) {
    if (!theirs.said.is_sound()) return;
    tribunal_.note(rank, theirs);
    convener_.note(rank, theirs.plea);
    if (theirs.plea.reached == plea::stage::ousted) mesh_.pass_over(rank);
    // Not every departure has been told to all.
    const int awaited = theirs.said.awaited;
    if (awaited >= 0 && awaited < mesh_.size() && mesh_.is_gone(awaited) && dead_.empty()) {
      spread_failure();
      mesh_.send(rank, frame::of(frame::kind::departure, awaited));
    }
    if (theirs.asks == 0) return;
    // A rank that has hung up on its peers says why before it says that it is alive.
    spread_failure();
    mesh_.send(rank, beat(theirs.asks));
  }

  void receive(ruling answer) {
    answer.record[sizeof(answer.record) - 1] = '\0';
    const auto found = questions_.find(answer.ticket);
    if (found != questions_.end() && answer.still_seconds >= 0) found->second.answer = answer;
  }

  void receive(int rank, const summons& word) {
    if (word.says == summons::order::stay_out) {
      plea_.reached = rank == mesh_.rank() ? plea::stage::left_out : plea::stage::ousted;
    } else if (word.turn == plea_.turn && plea_.waits()) {
      plea_.reached = word.says == summons::order::keep ? plea::stage::kept : plea::stage::none;
      summons_ = word;
    }
    next_beat_ = {};
  }

  void part_with(int rank, int informant, const frame& news) {
    if (rank < 0 || rank >= mesh_.size() || rank == mesh_.rank() || mesh_.is_gone(rank)) return;
    mesh_.mark_gone(rank);
    spread_failure();  // so that none blames a rank that left because of it
    if ((informant == rank || mesh_.is_hub()) && ++departures_told_ <= most_departures_told) {
      mesh_.broadcast(news);
    }
    if (news.type == frame::kind::departure) return island_.mark_gone(rank);
    if (dead_.empty()) first_death_ = after({});
    dead_.insert(std::upper_bound(dead_.begin(), dead_.end(), rank), rank);
  }

  /// The hub knows most, so it goes first.
  void declare_deaths() {
    if (dead_.empty()) return;
    if (!health_.failed()) {
      if (!has_passed(first_death_ + (mesh_.is_hub() ? 1 : 2) * mourning)) return;
      const rank_card& first = island_.roster().card(dead_.front());
      health_.fail(with_record(
          {errc::peer_lost,
           concat(name_ranks(dead_), " ended without leaving the communicator: process ", first.pid,
                  " on ", first.host_name(), " has crashed or been killed"),
           dead_},
          tribunal_.gather_evidence()));
    }
    for (const int rank : std::exchange(dead_, {})) island_.mark_gone(rank);
  }

  /// Returns whether the hub has taken too long over any.
  bool forward_questions() {
    bool any_is_late = false;
    for (auto& [ticket, next] : questions_) {
      // A network thread that waits for a ruling is still at work.
      if (next.asked.suspicion.code != errc{}) ++health_.mine().relay_pulses;
      const bool is_late = has_passed(next.limit);
      const int judge = is_late ? mesh_.rank() : mesh_.hub();
      if (next.answer || (judge != mesh_.rank() && !mesh_.is_linked(judge))) continue;
      any_is_late = any_is_late || is_late;
      if (std::exchange(next.sent_to, judge) != judge) {
        send(judge, frame::of(frame::kind::petition, next.asked));
      }
    }
    return any_is_late;
  }

  /// The hub adds what it knows of all ranks, unless it has just `judged` the failure itself.
  void spread_failure(bool judged = false) {
    if (!health_.failed() || std::exchange(has_spread_, true)) return;
    take_own_pulse();
    mesh_.broadcast(beat());
    const error cause = health_.cause();
    mesh_.spread(frame::of(
        mesh_.is_hub() && !judged ? with_record(cause, tribunal_.gather_evidence()) : cause));
  }

  void leave() noexcept {
    if (leaving_.exchange(true)) return;
    wake();
    thread_.join();
    const std::scoped_lock lock(mutex_);
    spread_failure();
    mesh_.leave();
  }

  island& island_;
  health& health_;
  std::mutex mutex_;
  mesh mesh_;
  tribunal tribunal_;
  convener convener_;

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
  plea plea_;
  guest_list guests_;
  summons summons_;

  bool is_joining_ = true;
  std::string trouble_;
  std::atomic<bool> leaving_ = false;
  std::shared_ptr<const int> wakeup_ =
      own_descriptor(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "make an event");
  std::thread thread_;
  exit_hook farewell_{[this] { leave(); }};
};

}  // namespace plenum::detail
