#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/comm/rank.hpp>
#include <plenum/detail/host/message.hpp>
#include <plenum/detail/host/message_link.hpp>
#include <plenum/detail/host/message_protocol.hpp>
#include <plenum/detail/util/deadline.hpp>
#include <plenum/detail/util/exit_hook.hpp>
#include <plenum/detail/util/progress_thread.hpp>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

namespace plenum::detail {

/// Runs a rank's `message_protocol` on whichever thread waits for a message. While none does, a
/// background thread takes over, which starts when a call first leaves work behind. Any thread may
/// call any member, and none throws: a failure goes to the communicator, and ends all messages.
class message_engine {
 public:
  /// `shared` has `ring_link::bytes`.
  message_engine(rank_state& rank, std::byte* shared) : rank_(rank), protocol_(rank, shared) {}

  message_engine(const message_engine&) = delete;
  message_engine& operator=(const message_engine&) = delete;

  ~message_engine() {
    at_exit_.reset();
    background_.reset();
    flush();
    std::string lost;
    locked([&] { lost = protocol_.find_unreceived(); });
    protocol_.list_lost_sends(lost);  // also after a failure, which such a send may have caused
    if (lost.empty()) return;
    errors_.log().warn("the communicator ends with messages that were never received: " + lost);
  }

  /// Gives it the link to the other islands.
  void attach(std::unique_ptr<message_link> network) {
    protocol_.attach(std::move(network));
    has_network_ = true;
    watch_exit();
  }

  void start(host_message& added) noexcept {
    const std::scoped_lock lock(mutex_);
    attempt([&] { protocol_.start(added); });
    if (!added.has_ended() && errors_.failed()) {
      protocol_.abandon();
      added.outcome = host_message::state::failed;  // in case it has not become pending
    }
    waits_.notify();
  }

  /// The caller is about to leave, so the background thread must see to whatever remains.
  void hand_over() noexcept {
    if (has_work_ && has_network_) finish_writing();
    if (!has_work_) return;
    std::call_once(has_started_, [this] {
      try {
        watch_exit();
        background_.emplace([this] { return poll_in_background(); });
      } catch (const std::exception& cause) {
        fail(cause);
      }
    });
    if (background_) background_->wake();
  }

  /// Waits for as long as `find_awaited(pending)` returns a message, or until the communicator has
  /// failed and all have ended. `drive_others()` does other ranks' work, and says if there was any.
  template <class Find, class Drive>
  void wait(const Find& find_awaited, const Drive& drive_others, bool has_others) noexcept {
    for (bool is_done = false; !is_done;) {
      bool serves_others = has_others;
      bool has_moved = false;
      auto poll = [&] {
        int missing = nobody;
        has_moved = has_moved || drive_others();
        locked([&] {
          has_moved = has_moved || step();
          const host_message* const awaited = find_awaited(protocol_.pending());
          is_done = awaited == nullptr;
          if (is_done || has_moved) return;
          const int peer = sender_of(*awaited);
          if (peer == rank_.rank()) throw without_other_end(*awaited);
          serves_others = serves_others || !protocol_.depends_only_on(peer);
          missing = rank_.peers().wait_name(peer);
        });
        return missing;
      };
      const auto late = [&](int name) {
        const std::scoped_lock lock(mutex_);
        return timeout_error(find_awaited(protocol_.pending()), waits_.rank_named(name));
      };
      const auto sleep = [&](int name) {
        bool has_slept = false;
        if (!has_others) {
          locked([&] { has_slept = protocol_.wait_in_transport(waits_.rank_named(name)); });
        }
        return has_slept;
      };
      if (poll() != nobody) waits_.wait(poll, late, serves_others, sleep);
      if (errors_.failed()) return locked([] {});
    }
  }

  void wait(const host_message& awaited) noexcept {
    if (awaited.has_ended()) return;
    wait([&](const pending_messages&) { return awaited.has_ended() ? nullptr : &awaited; },
         [] { return false; }, false);
    hand_over();
  }

  /// Waits for the messages whose buffers `next` would disturb, or depends on.
  void await_conflicts(const call& next) noexcept {
    if (!has_work_) return;
    const auto find_conflict = [&](pending_messages& pending) {
      return pending.find_conflict(next);
    };
    bool has_conflict = false;
    locked([&] { has_conflict = find_conflict(protocol_.pending()) != nullptr; });
    if (has_conflict) wait(find_conflict, [] { return false; }, false);
  }

  /// Returns whether anything has moved.
  bool poll() noexcept {
    bool has_moved = false;
    locked([&] { has_moved = step(); });
    return has_moved;
  }

  /// Polls once for `tested`. It has no timeout, since a program may test a receive for hours
  /// between pieces of its work.
  void test(const host_message& tested) noexcept {
    locked([&] {
      if (tested.has_ended()) return;
      const int peer = tested.peer;
      const bool was_closed = peer >= 0 && peer != rank_.rank() && protocol_.is_closed(peer);
      if (step()) return;
      if (was_closed) protocol_.throw_closed(peer);
      sender_of(tested);  // throws if it takes any source, and all have left
    });
  }

  /// Gives `probe` its result if such a message has come.
  void look_for(host_message& probe) noexcept {
    locked([&] {
      step();
      protocol_.look_for(probe);
    });
    waits_.notify();
  }

 private:
  template <class Work>
  void locked(const Work& work) noexcept {
    const std::scoped_lock lock(mutex_);
    attempt([&] {
      if (!errors_.failed()) work();
    });
  }

  template <class Work>
  void attempt(const Work& work) noexcept {
    try {
      work();
    } catch (const error& cause) {
      errors_.fail(cause);
    } catch (const std::exception& cause) {
      fail(cause);
    }
    if (errors_.failed()) protocol_.abandon();
    has_work_.store(protocol_.has_work(), std::memory_order_release);
  }

  void fail(const std::exception& cause) const noexcept {
    errors_.fail({errc::system,
                  concat("rank ", rank_.rank(), " cannot go on with its messages: ", cause.what()),
                  {rank_.rank()}});
  }

  bool step(bool uses_network = true) {
    polls_.store(polls_.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
    if (!protocol_.step(uses_network)) return false;
    waits_.show_progress();
    waits_.notify();
    return true;
  }

  /// It leaves the work to a caller that is polling, rather than compete with it for the lock.
  progress_thread::found poll_in_background() {
    using enum progress_thread::found;
    if (const auto polls = polls_.load(); std::exchange(polls_seen_, polls) != polls) {
      return pending_work;
    }
    const std::scoped_lock lock(mutex_);
    if (!protocol_.has_work()) return nothing;
    bool has_moved = false;
    attempt([&] { has_moved = !errors_.failed() && step(protocol_.lends_network()); });
    polls_seen_ = polls_;
    return has_moved ? progress : pending_work;
  }

  /// The rank to wait for. For a receive from any source that is one which can still send.
  int sender_of(const host_message& awaited) {
    if (awaited.peer != any_source) return awaited.peer;
    const int next = (rank_.rank() + 1) % rank_.size();
    for (int peer = next; peer != rank_.rank(); peer = (peer + 1) % rank_.size()) {
      if (!protocol_.is_closed(peer)) return peer;
    }
    if (next != rank_.rank() && !step()) protocol_.throw_closed(next);
    return next;
  }

  error without_other_end(const host_message& awaited) const {
    return {errc::invalid_usage,
            concat("rank ", rank_.rank(), " waits for ", awaited.describe(),
                   ", whose other end only it could make; put the send and the recv in one group, "
                   "or make the first async"),
            {rank_.rank()}};
  }

  error timeout_error(const host_message* awaited, int peer) const {
    const std::string posted = protocol_.queues().list_posted();
    const std::string early = protocol_.queues().list_unexpected();
    const bool sends = awaited != nullptr && awaited->call->sends;
    return {errc::timeout,
            concat("rank ", rank_.rank(), " waited ", name_duration(errors_.timeout()), " in ",
                   awaited == nullptr ? "a message" : awaited->describe(),
                   posted.empty() ? "" : "; posted and unmatched: ", posted,
                   early.empty() ? "" : "; arrived and unmatched: ", early,
                   sends ? "; a cycle of sends, or a thread that drives several ranks, must use "
                           "async or plenum::group"
                         : ""),
            {peer}};
  }

  /// Over a link that allows no buffering, the last answers and credits must leave within the call.
  void finish_writing() noexcept {
    poll_until(after(errors_.timeout()), [this] {
      bool must_stay = false;
      locked([&] {
        if (protocol_.holds_caller()) step();
        must_stay = protocol_.holds_caller();
      });
      return !must_stay;
    });
  }

  /// A send that has ended may still be on its way.
  void flush() noexcept {
    poll_until(after(errors_.timeout()), [this] {
      bool is_needed = false;
      locked([&] { is_needed = protocol_.flush(); });
      waits_.notify();
      return !is_needed;
    });
  }

  /// `exit` may free the buffers of `async` messages, so it must end those first.
  void watch_exit() {
    if (at_exit_) return;
    at_exit_.emplace([this] {
      locked([this] {
        const auto is_async = [](const host_message& next) { return next.call->is_async; };
        if (protocol_.pending().find(is_async) != nullptr) throw exit_error(rank_.rank());
      });
      flush();
    });
  }

  rank_state& rank_;
  error_state& errors_ = rank_.error_state();
  const backoff_wait& waits_ = rank_.island().backoff_wait();

  std::mutex mutex_;
  message_protocol protocol_;
  bool has_network_ = false;
  std::atomic<bool> has_work_ = false;
  std::atomic<std::uint64_t> polls_ = 0;
  std::uint64_t polls_seen_ = 0;  ///< By the background thread.

  std::once_flag has_started_;
  std::optional<progress_thread> background_;
  std::optional<exit_hook> at_exit_;
};

}  // namespace plenum::detail
