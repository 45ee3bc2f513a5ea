#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/util/deadline.hpp>
#include <plenum/detail/util/exit_hook.hpp>
#include <plenum/detail/util/pool.hpp>
#include <plenum/detail/util/secret.hpp>
#include <plenum/detail/util/table.hpp>
#include <plenum/detail/util/text.hpp>
#include <plenum/detail/util/ticker.hpp>
#include <plenum/transport/concepts.hpp>
#include <plenum/transport/detail/ucx_abi.hpp>
#include <plenum/transport/detail/ucx_context.hpp>
#include <plenum/transport/detail/ucx_library.hpp>

#include <poll.h>

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <thread>
#include <utility>
#include <vector>

namespace plenum::detail {

/// The endpoints and requests of one `transport::ucx`. A message is one of UCX's tagged messages.
/// Its tag derives from the sender's rank and the communicator's secret, so that no receive matches
/// what another job sends.
///
/// UCX may take half a minute to notice a dead peer, and then ends no receive. So it is plenum's
/// heartbeats that fail the communicator, which destroys this and with it the connections.
class ucx_worker {
 public:
  struct request {
    enum class kind { send, receive, other };

    kind what = kind::other;
    int peer = 0;
    std::size_t bytes = 0;
    void* running = nullptr;  ///< UCX's request, until that ends.
    ucp::status outcome = ucp::status::ok;
  };

  ucx_worker(std::shared_ptr<ucx_context> context, const transport::context& job)
      : context_(std::move(context)),
        rank_(job.rank),
        first_tag_(sign(job.secret, "ucx tag")),
        peers_(job.size) {
    const std::scoped_lock lock(mutex_);
    ucx_.require(ucx_.get_event_descriptor(worker_.get(), &events_), "wake a thread");
  }

  ucx_worker(const ucx_worker&) = delete;
  ucx_worker& operator=(const ucx_worker&) = delete;

  /// UCX cancels a receive that has not begun. Any other request ends only with its connection.
  ~ucx_worker() {
    is_ticking_ = false;
    const std::scoped_lock lock(mutex_);
    for (const request& next : requests_) {
      if (next.running != nullptr && next.what == kind::receive) {
        ucx_.cancel(worker_.get(), next.running);
      }
    }
    using params = ucp::request_params;
    const params by_force{.mask = params::has_flags, .flags = params::close_by_force};
    for (peer_state& peer : peers_) {
      if (peer.endpoint != nullptr) start(peer.last, ucx_.close_endpoint(peer.endpoint, &by_force));
    }
    progress_until(after(std::chrono::seconds(1)), [this] {
      for (request& next : requests_) update(next);
      for (peer_state& peer : peers_) update(peer.last);
      return running_ == 0;
    });
    for (request& next : requests_) release(next);
    for (peer_state& peer : peers_) release(peer.last);
  }

  const std::shared_ptr<ucx_context>& context() const noexcept { return context_; }

  /// It leaves out shared memory, through which a peer could still read a buffer after a failure.
  transport::network_address address() {
    const std::scoped_lock lock(mutex_);
    ucp::worker_attributes answer;
    ucx_.require(ucx_.query_worker(worker_.get(), &answer), "name its address");
    transport::network_address copy(answer.address, answer.address + answer.address_bytes);
    ucx_.release_address(worker_.get(), answer.address);
    return copy;
  }

  /// Connects to every rank, for two reasons. Only that shows whether UCX's devices lead to the
  /// other hosts, while there is still a choice of transport. And UCX may abort the process if a
  /// peer goes away while they connect, so no call must have to connect. A send that waits for its
  /// receive completes a connection in both directions.
  void meet(std::span<const transport::network_address> all) {
    std::vector<request*> greetings;
    for (int distance = 1; distance < peers_.size(); ++distance) {
      const int rank = (rank_ + distance) % peers_.size();
      connect(peers_[rank], all[static_cast<std::size_t>(rank)]);
      greetings.push_back(post_send(rank, {&greeting, 1}, nullptr, ucx_.send_until_received));
      greetings.push_back(post_receive(rank, {&peers_[rank].greeting, 1}, nullptr));
    }
    await_greetings(std::move(greetings));
  }

  request* post_send(int peer, std::span<const std::byte> data, const ucx_registration* within) {
    return post_send(peer, data, within, ucx_.send);
  }

  request* post_receive(int peer, std::span<std::byte> data, const ucx_registration* within) {
    const std::scoped_lock lock(mutex_);
    request& made = requests_.take() = {kind::receive, peer, data.size()};
    ucp::request_params params = ucx_registration::params_for(within);
    params.mask |= ucp::request_params::always_a_request;  // which tells the message's length
    start(made, ucx_.receive(worker_.get(), data.data(), data.size(), tag_of(peer),
                             ~std::uint64_t{0}, &params));
    return &made;
  }

  std::size_t test(request& tested) {
    const std::scoped_lock lock(mutex_);
    if (!update(tested)) progress();
    if (!update(tested)) {
      const peer_state& peer = peers_[tested.peer];
      if (peer.failure != ucp::status::ok && has_passed(peer.last_hope)) throw_lost(peer.failure);
      return 0;
    }
    if (tested.outcome != ucp::status::ok) throw_lost(tested.outcome);
    requests_.give_back(tested);
    return tested.bytes;
  }

  void wait(std::chrono::nanoseconds limit) {
    if (is_barred()) return std::this_thread::sleep_for(limit);
    const std::scoped_lock lock(mutex_);
    // Testing one request may have ended another, which the caller has yet to test again.
    progress();
    if (std::exchange(has_news_, false) || ucx_.arm(worker_.get()) != ucp::status::ok) return;
    pollfd event{events_, POLLIN, 0};
    poll(&event, 1, static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(limit).count()));
  }

  void flush() {
    const std::scoped_lock lock(mutex_);
    const ucp::request_params plain;
    for (peer_state& peer : peers_) {
      if (peer.endpoint != nullptr && peer.failure == ucp::status::ok) {
        start(peer.last, ucx_.flush_endpoint(peer.endpoint, &plain));
      }
    }
    const deadline limit = after(std::chrono::seconds(2));
    for (peer_state& peer : peers_) {
      progress_until(limit, [&] { return update(peer.last) || peer.failure != ucp::status::ok; });
      release(peer.last);
    }
  }

 private:
  using kind = request::kind;

  static constexpr std::chrono::seconds patience_to_meet{10};
  static constexpr std::byte greeting{};

  struct peer_state {
    std::byte greeting{};
    void* endpoint = nullptr;
    request last;  ///< The endpoint's flush or close.
    ucp::status failure = ucp::status::ok;
    deadline last_hope;  ///< Until then, what the peer sent before the failure may still turn up.

    void fail(ucp::status cause) noexcept {
      failure = cause;
      last_hope = after(std::chrono::seconds(1));
    }
  };

  void* create_worker() const {
    const ucp::worker_params params;
    void* made = nullptr;
    ucx_.require(ucx_.create_worker(context_->handle(), &params, &made), "open its devices");
    return made;
  }

  std::uint64_t tag_of(int sender) const { return first_tag_ + static_cast<std::uint64_t>(sender); }

  /// A failure to make the endpoint is noted like a later one.
  void connect(peer_state& peer, const transport::network_address& address) {
    const std::scoped_lock lock(mutex_);
    const auto on_error = [](void* lost, void* /*endpoint*/, ucp::status cause) {
      static_cast<peer_state*>(lost)->fail(cause);
    };
    const ucp::endpoint_params params{
        .address = address.data(), .on_error = on_error, .argument = &peer};
    void* made = nullptr;
    const ucp::status result = ucx_.create_endpoint(worker_.get(), &params, &made);
    if (result != ucp::status::ok) return peer.fail(result);
    peer.endpoint = made;
  }

  request* post_send(int peer, std::span<const std::byte> data, const ucx_registration* within,
                     ucx_library::send_function* send) {
    const std::scoped_lock lock(mutex_);
    request& made = requests_.take() = {kind::send, peer, data.size()};
    const peer_state& to = peers_[peer];
    made.outcome = to.failure;
    if (to.failure != ucp::status::ok) return &made;
    const ucp::request_params params = ucx_registration::params_for(within);
    start(made, send(to.endpoint, data.data(), data.size(), tag_of(rank_), &params));
    return &made;
  }

  /// It goes on after one has failed, because the other peers still need this rank's answers.
  void await_greetings(std::vector<request*> pending) {
    deadline limit = after(patience_to_meet);
    std::string problem;
    const auto has_ended = [&](request* next) {
      try {
        if (test(*next) != 0) {
          limit = after(patience_to_meet);
          return true;
        }
        if (!has_passed(limit)) return false;
        throw error(errc::timeout, concat("no answer in ", name_duration(patience_to_meet)));
      } catch (const error& cause) {
        if (problem.empty()) problem = concat("rank ", next->peer, " (", cause.what(), ")");
        return true;
      }
    };
    for (std::erase_if(pending, has_ended); !pending.empty(); std::erase_if(pending, has_ended)) {
      wait(std::chrono::milliseconds(5));
    }
    if (problem.empty()) return;
    throw error(errc::unreachable,
                concat("UCX does not reach ", problem, "; check its choice of devices"));
  }

  void start(request& made, void* started) noexcept {
    made.outcome = ucp::status_of(started);
    if (made.outcome != ucp::status::in_progress) return;
    made.running = started;
    ++running_;
  }

  /// Returns whether the request has ended.
  bool update(request& posted) noexcept {
    if (posted.running == nullptr) return true;
    ucp::received message{.bytes = posted.bytes};
    posted.outcome = posted.what == kind::receive ? ucx_.test_receive(posted.running, &message)
                                                  : ucx_.test(posted.running);
    if (posted.outcome == ucp::status::in_progress) return false;
    if (posted.outcome == ucp::status::ok && message.bytes != posted.bytes) {
      posted.outcome = ucp::status::truncated;
    }
    release(posted);
    return true;
  }

  void release(request& posted) noexcept {
    if (posted.running == nullptr) return;
    ucx_.free_request(std::exchange(posted.running, nullptr));
    --running_;
  }

  bool progress() noexcept {
    if (is_barred()) return false;
    const bool has_worked = ucx_.progress(worker_.get()) != 0;
    has_news_ = has_news_ || has_worked;
    return has_worked;
  }

  template <class Condition>
  void progress_until(deadline limit, const Condition& is_done) noexcept {
    for (const deadline began = after({}); !is_done() && !has_passed(limit);) {
      if (!progress()) back_off(began);
    }
  }

  [[noreturn]] void throw_lost(ucp::status cause) const {
    throw error(errc::peer_lost, ucx_.name_status(cause));
  }

  /// UCX works only while it is called, but a rank that is between calls still owes its peers
  /// something: the rest of a send that has ended, or an acknowledgement.
  bool tick() noexcept {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!is_ticking_) return false;
    constexpr int most_rounds = 64;
    for (int round = 0; lock && round < most_rounds && progress(); ++round) {
    }
    return true;
  }

  /// Sends that have ended must still arrive, and no thread may poll while UCX is unloaded.
  void prepare_for_exit() {
    exiting_thread_ = std::this_thread::get_id();
    flush();
  }

  bool is_barred() const noexcept {
    const std::thread::id only = exiting_thread_;
    return only != std::thread::id() && only != std::this_thread::get_id();
  }

  std::shared_ptr<ucx_context> context_;
  const ucx_library& ucx_ = context_->library();
  int rank_;
  std::uint64_t first_tag_;
  table<peer_state> peers_;
  pool<request> requests_;
  std::size_t running_ = 0;
  bool has_news_ = false;
  int events_ = -1;
  std::unique_ptr<void, void (*)(void*)> worker_{create_worker(), ucx_.destroy_worker};

  std::mutex mutex_;  ///< Between the rank's thread and the ticker's.
  std::atomic<bool> is_ticking_ = true;
  std::atomic<std::thread::id> exiting_thread_ = std::thread::id();
  exit_hook before_ucx_ends_{[this] { prepare_for_exit(); }};
  ticker ticker_{[this] { return tick(); }};
};

}  // namespace plenum::detail
