#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/bootstrap/rendezvous.hpp>
#include <plenum/detail/control/control_channel.hpp>
#include <plenum/detail/control/control_network.hpp>
#include <plenum/detail/control/diagnosis_requests.hpp>
#include <plenum/detail/control/failure_coordinator.hpp>
#include <plenum/detail/control/lineage.hpp>
#include <plenum/detail/control/loss_tracker.hpp>
#include <plenum/detail/control/monitor_messages.hpp>
#include <plenum/detail/control/shrink_coordinator.hpp>
#include <plenum/detail/control/shrink_voter.hpp>
#include <plenum/detail/control/status_reporter.hpp>
#include <plenum/detail/control/timeout_hold.hpp>
#include <plenum/detail/fault/error_state.hpp>
#include <plenum/detail/shm/island.hpp>
#include <plenum/detail/socket/control_thread.hpp>
#include <plenum/detail/trace/logger.hpp>
#include <plenum/detail/util/exit_hook.hpp>
#include <plenum/transport/detail/erased.hpp>

#include <chrono>
#include <exception>
#include <future>
#include <memory>
#include <numeric>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

namespace plenum::detail {

/// A rank's presence on the control network (like NCCL's RAS). It sends heartbeats, forwards
/// failures between the island and the rest of the job, and takes part in diagnosis and `shrink`.
/// Its public members are for the rank's threads, and hand their work to the control thread.
///
/// A rank's death fails the communicator. An orderly departure fails only ranks that wait for it.
class monitor final : public job_monitor, control_network::subscriber {
 public:
  monitor(island& mine, const lineage* origin) : island_(mine), channel_(open_channel(origin)) {
    thread_->run([this] { network().subscribe(channel_.id(), *this); });
  }

  ~monitor() override { leave(); }

  /// Collective. Returns once all ranks are linked to the coordinator, which would then notice any
  /// death.
  void link_up(rendezvous& world) {
    struct card {
      socket_address address;
      bool is_growing;
    };
    const bool is_growing =
        world.lineage() != nullptr && world.lineage()->made_by == lineage::kind::grow;
    const table<card> cards = world.all_gather(card{address_, is_growing});
    std::future<void> linked;
    thread_->run([&] {
      for (int rank = 0; rank < cards.size(); ++rank) {
        if (cards[rank].is_growing) old_ranks_.add(rank);
      }
      if (!old_ranks_.empty()) voter_.agreement().begin_growth(old_ranks_);
      if (owns_network_) {
        network().start(
            [&](int node) { return with_default_host(cards[node].address, island_.hosts().root); });
      }
      linked = start();
    });
    linked.wait();
    if (owns_network_) world.barrier();  // rank 0 may yet have trouble accepting a link
    setup_problem problem;
    thread_->run([&] { problem = std::exchange(join_problem_, std::nullopt).value_or(problem); });
    agree_on_problem(world, channel_.rank(), problem);
  }

  /// Whether `grow` has made this communicator.
  bool has_grown() const noexcept { return !old_ranks_.empty(); }

  /// Call it once all ranks are known to have joined such a communicator.
  void end_growth() {
    thread_->run([this] { voter_.agreement().end_growth(); });
  }

  std::chrono::duration<double> request_diagnosis(const error& local_error) override {
    diagnosis_request request{0, errors_.timeout().count()};
    request.local_error.write(local_error);
    const diagnosis_requests::answer answer = submit(request);
    if (!answer) errors_.fail(local_error);
    return std::chrono::duration<double>(answer ? answer->idle_seconds : 0);
  }

  std::string flight_record() override {
    const diagnosis_requests::answer answer = submit({});
    return answer ? answer->record : "";
  }

  void on_failure() noexcept override {
    asio::post(thread_->context(),
               while_alive(std::weak_ptr(channel_.network()),
                           [id = channel_.id()](control_network& all) { all.request_step(id); }));
  }

  /// Tells the coordinator how far this rank has come in a `shrink`, and waits for the order to
  /// join or to keep. Throws if this rank does not go on.
  shrink_decision cast_vote(shrink_vote::stage reached, const rank_set& survivors) {
    std::future<shrink_voter::result> decided;
    thread_->run([&] {
      if (own_error_) throw error(*own_error_);
      // Each silent lower rank can delay the choice of a new coordinator.
      decided = voter_.cast(reached, survivors, coordinator_timeout() * (1 + channel_.rank()));
      network().request_step(channel_.id());
    });
    shrink_voter::result result = decided.get();
    if (const error* const cause = std::get_if<error>(&result)) throw error(*cause);
    return std::get<shrink_decision>(std::move(result));
  }

  /// Gives up a `shrink` after an invitation.
  void withdraw() {
    thread_->run([this] { voter_.withdraw(); });
  }

 private:
  using seconds = control_channel::seconds;

  control_network& network() const noexcept { return *channel_.network(); }

  /// A grown communicator has ranks that its parent's network lacks, so it gets a new one.
  control_channel open_channel(const lineage* origin) {
    const peer_table& job = island_.peer_table();
    const monitor* const parent =
        origin == nullptr || origin->ranks.empty() ? nullptr : origin->parent.monitor();
    std::vector<int> nodes(static_cast<std::size_t>(job.size()));
    std::iota(nodes.begin(), nodes.end(), 0);
    std::shared_ptr<control_network> shared;
    owns_network_ = parent == nullptr;
    if (owns_network_) {
      shared = std::make_shared<control_network>(thread_->context(), job, island_.hosts().local,
                                                 island_.encryption());
      address_ = shared->address();
    } else {
      shared = parent->channel_.network();
      for (int& node : nodes) {
        node = parent->channel_.node_of(origin->ranks[static_cast<std::size_t>(node)]);
      }
    }
    return {shared, sign(job.key(), "channel"), job.rank(), std::move(nodes)};
  }

  /// Until now, some ranks may not have subscribed, and would have answered that they have left.
  std::future<void> start() {
    is_started_ = true;
    link_limit_ = channel_.now() + errors_.timeout();
    join_problem_.emplace();
    network().take_trouble();
    channel_.for_each_link([this](int rank, control_link& link) {
      if (link.is_open()) return on_link(channel_.node_of(rank));
      link.revive();
    });
    network().request_step(channel_.id());
    return linked_.emplace().get_future();
  }

  /// How long a rank waits for the coordinator before it diagnoses a failure itself.
  seconds coordinator_timeout() const {
    return std::chrono::seconds(4) + 10 * channel_.heartbeat_interval();
  }

  diagnosis_requests::answer submit(const diagnosis_request& request) {
    std::future<diagnosis_requests::answer> answer;
    thread_->run([&] {
      if (has_left_ || !is_started_) return;
      answer = requests_.add(request, coordinator_timeout());
      network().request_step(channel_.id());
    });
    return answer.valid() ? answer.get() : std::nullopt;
  }

  void send(int rank, const frame& message) {
    if (rank != channel_.rank()) return channel_.send(rank, message);
    receive(rank, message);
    network().request_step(channel_.id());
  }

  bool step() override {
    if (!is_started_) return false;
    try {
      return advance();
    } catch (const std::exception& cause) {
      const int me = channel_.rank();
      const error own(errc::system, concat("rank ", me, ": ", cause.what()), {me});
      give_up(own);
      errors_.fail(own);
      return false;
    }
  }

  bool advance() {
    status_.refresh();
    hold_.step(after({}), errors_.timeout());
    bool is_busy = errors_.defer_timeout_to_proxies();
    is_busy = island_.tick() || is_busy;
    const int coordinator = channel_.coordinator();
    channel_.find_coordinator();
    if (channel_.coordinator() != coordinator) {
      errors_.log().write(
          concat("rank ", channel_.coordinator(), " now hears the heartbeats: rank ", coordinator,
                 channel_.coordinator() < coordinator ? " gave way" : " is gone or silent"));
    }
    if (join_problem_) check_link();

    const bool was_healthy = !errors_.failed();
    if (const std::optional<error> deaths = losses_.due_deaths()) {
      status_.refresh(true);
      errors_.fail(with_record(*deaths, failures_.take_snapshot()));
    }
    if (errors_.failed()) losses_.release_dead();
    const bool cannot_wait = requests_.forward();
    // A death explains any other error, so no diagnosis runs while one is pending.
    if (!losses_.has_pending_deaths() && failures_.step(cannot_wait)) status_.poll_all();
    spread_failure(was_healthy);
    requests_.release();

    is_busy = voter_.step() || is_busy;
    if (channel_.is_coordinator() && voter_.may_coordinate()) is_busy = shrinks_.step() || is_busy;
    return is_busy || linked_ || losses_.has_pending_deaths() || !requests_.empty() ||
           failures_.has_requests();
  }

  void check_link() {
    const std::string subject =
        concat("rank ", channel_.rank(), " cannot link up for heartbeats: ");
    const bool is_linked = channel_.rank() == 0 || channel_.is_linked(0);
    if (const std::string trouble = network().take_trouble(); !trouble.empty()) {
      join_problem_ = {subject + trouble};
      if (owns_network_) network().stop_listening();  // so that the others are refused at once
    } else if (linked_ && !is_linked && (channel_.is_lost(0) || channel_.now() > link_limit_)) {
      join_problem_ = {subject + "rank 0 does not answer", 0};
    } else if (!is_linked) {
      return;
    }
    if (linked_) linked_->set_value();
    linked_.reset();
  }

  void on_link(int node) override {
    const int rank = channel_.rank_of(node);
    if (rank == nobody || !is_started_) return;
    status_.send_to(rank);
    if (failure_) channel_.send(rank, *failure_);
    losses_.on_link(rank);
    voter_.on_link(rank);
    requests_.on_link(rank);
  }

  void on_end(int node) override {
    const int rank = channel_.rank_of(node);
    if (rank == nobody || !is_started_) return;
    spread_failure();  // first, so that nobody blames a rank that left because of the failure
    losses_.observe(rank, *channel_.link_to(rank));
  }

  void on_frame(int node, const frame& message) override {
    if (const int rank = channel_.rank_of(node); rank != nobody) receive(rank, message);
  }

  void receive(int rank, const frame& message) {
    using enum frame::kind;
    switch (message.type) {
      case heartbeat: return receive(rank, message.as<detail::heartbeat>());
      case departure:
      case death:
        spread_failure();
        if (message.as<loss_notice>().leaves_you_out != 0) {
          voter_.receive(rank, detail::shrink_decision{{detail::shrink_decision::order::exclude}});
        }
        return losses_.receive(rank, message);
      case failure: return errors_.fail(message.failure());
      case diagnosis_request:
        return failures_.enqueue(rank, message.as<detail::diagnosis_request>());
      case diagnosis_reply: return requests_.receive(message.as<detail::diagnosis_reply>());
      case shrink_vote: return receive(rank, detail::shrink_vote::decode(message, channel_.size()));
      case shrink_decision:
        return voter_.receive(rank, detail::shrink_decision::decode(message, channel_.size()));
      default: return;
    }
  }

  void receive(int rank, const heartbeat& theirs) {
    if (!theirs.history.is_sound()) return;
    failures_.update(rank, theirs);
    // Send any failure first: it explains why this rank, though alive, has closed its data links.
    spread_failure();
    losses_.tell_if_lost(rank, theirs.history.awaited);
    if (theirs.poll_request != 0) status_.answer(rank, theirs.poll_request);
  }

  void receive(int rank, const shrink_vote& theirs) {
    for (const int other : theirs.gone.list()) channel_.mark_gone(other);
    voter_.receive(rank, theirs);
  }

  /// The coordinator attaches all ranks' flight records, unless it has just `diagnosed` the failure
  /// and so has attached them already.
  void spread_failure(bool diagnosed = false) {
    if (!errors_.failed() || failure_) return;
    status_.refresh(true);
    const error cause = errors_.cause();
    failure_ = frame::of(channel_.is_coordinator() && !diagnosed
                             ? with_record(cause, failures_.take_snapshot())
                             : cause);
    channel_.broadcast(*failure_);
  }

  /// Ends all waits of the rank's threads.
  void give_up(const error& cause) {
    own_error_ = cause;
    hold_.release();
    if (voter_.is_waiting() || !has_left_) voter_.resign(cause);
    requests_.release(true);
    if (linked_) linked_->set_value();
    linked_.reset();
  }

  void leave() noexcept {
    std::future<void> closed;
    thread_->run([&] {
      if (std::exchange(has_left_, true)) return;
      if (is_started_) spread_failure();
      give_up({errc::aborted, "the process is exiting"});
      const control_network::farewell farewell = make_farewell();
      channel_.for_each_link([&](int rank, const control_link& /*link*/) {
        channel_.send(rank, farewell(channel_.node_of(rank)));
      });
      closed =
          network().unsubscribe(channel_.id(), errors_.mine().may_outlive ? farewell : nullptr);
    });
    if (closed.valid()) closed.wait();
  }

  control_network::farewell make_farewell() {
    rank_set left_out;
    for (const int rank : voter_.agreement().left_out().list()) {
      left_out.add(channel_.node_of(rank));
    }
    return [left_out, may_outlive = errors_.mine().may_outlive.load()](int node) {
      return frame::of(frame::kind::departure, loss_notice{0, loss_notice::flag(may_outlive),
                                                           loss_notice::flag(left_out.has(node))});
    };
  }

  std::shared_ptr<control_thread> thread_ = control_thread::get();
  island& island_;
  error_state& errors_ = island_.error_state();
  bool owns_network_ = false;
  socket_address address_;
  control_channel channel_;
  shrink_coordinator::sender sender_ = [this](int rank, const frame& message) {
    send(rank, message);
  };

  loss_tracker losses_{channel_, island_};
  failure_coordinator failures_{channel_, errors_, sender_};
  status_reporter status_{channel_, island_, failures_};
  diagnosis_requests requests_{channel_, errors_, sender_};
  shrink_coordinator shrinks_{channel_, island_.peer_table(), island_.hosts(), sender_};
  shrink_voter voter_{channel_, errors_, shrinks_};
  timeout_hold hold_{errors_.mine().kernels};
  rank_set old_ranks_;

  bool is_started_ = false;
  bool has_left_ = false;
  std::optional<std::promise<void>> linked_;
  std::optional<setup_problem> join_problem_;  ///< Engaged while the ranks link up.
  seconds link_limit_{};
  std::optional<frame> failure_;
  std::optional<error> own_error_;
  exit_hook at_exit_{[this] { leave(); }};
};

}  // namespace plenum::detail
