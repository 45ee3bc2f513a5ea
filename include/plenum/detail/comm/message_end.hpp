#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/call/call.hpp>
#include <plenum/detail/comm/rank.hpp>
#include <plenum/detail/fault/mismatch.hpp>
#include <plenum/detail/shm/mailbox.hpp>
#include <plenum/detail/util/deadline.hpp>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <span>

namespace plenum::detail {

/// The part of a signature that the two ends of a message must agree on.
inline signature message_signature(signature message) {
  message.max_blocks = 0;
  return message;
}

/// Pairs each rank's sends to itself with its receives from itself, in order, and calls `copy(rank,
/// send, receive)` for each pair. Throws `invalid_argument` at the first that do not match.
template <class Copy>
void pair_own_messages(call_batch all, const Copy& copy) {
  for_each_rank(all, [&](call_batch mine) {
    rank_state& rank = *mine.front().rank;
    const auto next_own = [&](call_batch::iterator from, bool sends) {
      return std::find_if(from, mine.end(), [&](const issued_call& next) {
        return next.call->sends == sends && next.call->peer == rank.rank();
      });
    };
    for (auto send = mine.begin(), receive = send;; ++send, ++receive) {
      send = next_own(send, true);
      receive = next_own(receive, false);
      if (send == mine.end() && receive == mine.end()) return;
      if (send == mine.end() || receive == mine.end()) {
        throw_invalid_argument("rank ", rank.rank(),
                               " has a message to or from itself with no other end; put the "
                               "send and the recv in one group, or call send_recv");
      }
      const signature sent = message_signature(send->call->signature);
      const signature expected = message_signature(receive->call->signature);
      if (sent != expected) {
        throw_invalid_argument(
            describe_misdelivery(rank.rank(), sent, rank.rank(), expected).what());
      }
      copy(rank, *send->call, *receive->call);
    }
  });
}

/// Throws as `pair_own_messages` would, before anything has been copied.
inline void check_own_messages(call_batch all) {
  pair_own_messages(all, [](const auto&... /*ends*/) {});
}

/// A device send or receive for which the hosts meet. Each end posts its descriptor in the mailbox
/// of the two ranks, waits for the other end's, moves the data, and then calls `finish`.
class message_end {
 public:
  message_end() = default;

  message_end(rank_state& owner, const detail::call& call, int peer_island_rank)
      : rank_(&owner),
        call_(&call),
        peer_(peer_island_rank),
        mine_(&owner.mail().end(from(), to(), call.sends)),
        theirs_(&owner.mail().end(from(), to(), !call.sends)),
        number_(++mine_->issued) {}

  explicit operator bool() const noexcept { return rank_ != nullptr; }
  rank_state& rank() const noexcept { return *rank_; }
  const detail::call& call() const noexcept { return *call_; }
  std::uint64_t number() const noexcept { return number_; }
  int peer() const noexcept { return peer_; }
  int from() const noexcept { return call_->sends ? rank_->island_rank() : peer_; }
  int to() const noexcept { return call_->sends ? peer_ : rank_->island_rank(); }
  const mailbox_end& theirs() const noexcept { return *theirs_; }
  bool is_same_process() const { return rank_->island().peer_table().in_my_process(call_->peer); }

  /// Whether this end has finished all earlier messages, and the peer no longer reads the mailbox
  /// slot that this message will reuse.
  bool may_post() const noexcept {
    return mine_->finished.load() + 1 == number_ && theirs_->finished.load() + 2 >= number_;
  }

  void post(const call_descriptor& descriptor) const noexcept {
    mine_->post(number_, descriptor);
    rank_->island().backoff_wait().notify();
  }

  /// Whether the other end has been posted. Throws on a mismatch or a failed communicator.
  bool is_matched() const {
    if (!theirs_->has_posted(number_)) return false;
    const signature& own = call_->signature;
    const signature& other = theirs_->of(number_).call;
    if (message_signature(own) != message_signature(other)) [[unlikely]] {
      throw call_->sends ? describe_misdelivery(rank_->rank(), own, call_->peer, other)
                         : describe_misdelivery(call_->peer, other, rank_->rank(), own);
    }
    rank_->error_state().throw_if_failed();
    return true;
  }

  void finish() const noexcept {
    mine_->finished.store(number_, std::memory_order_release);
    rank_->island().backoff_wait().notify();
  }
  bool peer_has_finished() const noexcept { return theirs_->finished.load() >= number_; }

  /// After a failure and `finish`, waits until the peer cannot be using this end's buffer, so that
  /// the caller may free it. Another process has its own mapping and may be dead, so it gets only
  /// 250 ms.
  void await_peer_release() const noexcept {
    poll_until(is_same_process() ? deadline::max() : after(std::chrono::milliseconds(250)),
               [this] { return !theirs_->has_posted(number_) || peer_has_finished(); });
  }

  error timeout_error() const {
    return {
        errc::timeout,
        concat("rank ", rank_->rank(), " waited ", name_duration(rank_->error_state().timeout()),
               " for rank ", call_->peer, call_->sends ? " to receive a " : " to send a ",
               to_string(call_->signature),
               "; a cycle of sends, or a thread that drives several ranks, must use plenum::group"),
        {call_->peer}};
  }

 private:
  rank_state* rank_ = nullptr;
  const detail::call* call_ = nullptr;
  int peer_ = nobody;
  mailbox_end* mine_ = nullptr;
  const mailbox_end* theirs_ = nullptr;
  std::uint64_t number_ = 0;
};

/// Polls `advance()`, which returns whether it made progress, until every end has finished. On a
/// failure it waits for the peers to stop using the buffers, and then throws.
template <class End, class Advance>
void progress_messages(rank_state& first_rank, std::span<End> ends, const Advance& advance) {
  error_state& state = first_rank.error_state();
  try {
    for (auto pending = ends.begin();;) {
      pending =
          std::find_if(pending, ends.end(), [](const End& next) { return next.is_pending(); });
      if (pending == ends.end()) return state.throw_if_failed();
      bool progressed = false;
      auto poll = [&] {
        progressed = progressed || advance();
        return progressed ? nobody : pending->peer();
      };
      const auto on_timeout = [&](int /*island_rank*/) { return pending->timeout_error(); };
      if (!pending->rank().island().backoff_wait().wait(poll, on_timeout, ends.size() > 1)) break;
    }
  } catch (const error& cause) {
    state.fail(cause);
  }
  for (const End& next : ends) {
    if (next) next.finish();
  }
  for (const End& next : ends) {
    if (next) next.await_peer_release();
  }
  state.throw_failure();
}

}  // namespace plenum::detail
