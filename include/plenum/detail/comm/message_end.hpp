#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/call/call.hpp>
#include <plenum/detail/comm/rank.hpp>
#include <plenum/detail/fault/mismatch.hpp>
#include <plenum/detail/shm/mailbox.hpp>
#include <plenum/detail/util/deadline.hpp>
#include <plenum/detail/util/table.hpp>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <span>

namespace plenum::detail {

/// What the two ends of a message must agree on.
inline signature label_of(signature message) {
  message.max_blocks = 0;
  return message;
}

/// Calls `copy(rank, send, receive)` for each message that a rank sends to itself, or refuses all.
template <class Copy>
void pair_own_messages(std::span<const issued_call> all, const Copy& copy) {
  const auto next_own = [&](std::size_t from, const rank_state* rank, bool sends) {
    const auto is_own = [&](const issued_call& next) {
      return next.rank == rank && next.call->sends == sends && next.call->peer == rank->rank();
    };
    while (from < all.size() && !is_own(all[from])) ++from;
    return from;
  };
  for (std::size_t first = 0; first < all.size(); ++first) {
    rank_state* const rank = all[first].rank;
    if (first != 0 && rank == all[first - 1].rank) continue;
    for (std::size_t send = first, receive = first;; ++send, ++receive) {
      send = next_own(send, rank, true);
      receive = next_own(receive, rank, false);
      if (send == all.size() && receive == all.size()) break;
      if (send == all.size() || receive == all.size()) {
        throw_invalid_argument("rank ", rank->rank(),
                               " has a message to or from itself with no other end; put the "
                               "send and the recv in one group, or call send_recv");
      }
      const signature sent = label_of(all[send].call->signature);
      const signature expected = label_of(all[receive].call->signature);
      if (sent != expected) {
        throw_invalid_argument(
            describe_misdelivery(rank->rank(), sent, rank->rank(), expected).what());
      }
      copy(*rank, *all[send].call, *all[receive].call);
    }
  }
}

inline void check_own_messages(std::span<const issued_call> all) {
  pair_own_messages(all, [](const auto&... /*ends*/) {});
}

/// One end of a message within an island, on its way through its mailbox.
class message_end {
 public:
  message_end() = default;

  message_end(rank_state& owner, const call& request, int peer_island_rank)
      : rank_(&owner),
        request_(&request),
        peer_(peer_island_rank),
        mine_(&owner.mail().end(from(), to(), request.sends)),
        theirs_(&owner.mail().end(from(), to(), !request.sends)),
        number_(++mine_->issued) {}

  explicit operator bool() const noexcept { return rank_ != nullptr; }
  rank_state& rank() const noexcept { return *rank_; }
  const call& request() const noexcept { return *request_; }
  std::uint64_t number() const noexcept { return number_; }
  int peer() const noexcept { return peer_; }
  int from() const noexcept { return request_->sends ? rank_->island_rank() : peer_; }
  int to() const noexcept { return request_->sends ? peer_ : rank_->island_rank(); }
  mailbox_end& mine() const noexcept { return *mine_; }
  const mailbox_end& theirs() const noexcept { return *theirs_; }
  bool is_same_process() const {
    return rank_->island().peer_table().in_my_process(request_->peer);
  }

  /// Whether this end is done with the messages before this one, and its notice is free.
  bool is_due() const noexcept {
    return mine_->finished.load() + 1 == number_ && theirs_->finished.load() + 2 >= number_;
  }

  void post(const call_descriptor& descriptor_slot) const noexcept {
    mine_->post(number_, descriptor_slot);
    rank_->island().backoff_wait().notify();
  }

  /// Whether the other end has been posted. Throws if it is another message, or all has failed.
  bool is_matched() const {
    if (!theirs_->has_posted(number_)) return false;
    const signature& own = request_->signature;
    const signature& other = theirs_->of(number_).call;
    if (label_of(own) != label_of(other)) [[unlikely]] {
      throw request_->sends ? describe_misdelivery(rank_->rank(), own, request_->peer, other)
                            : describe_misdelivery(request_->peer, other, rank_->rank(), own);
    }
    rank_->error_state().throw_if_failed();
    return true;
  }

  /// The buffer at the other end of a matched message, if both ends can use both in place.
  std::byte* resolve() const {
    return rank_->resolve_peer(peer_, theirs_->of(number_).exported, mine_->of(number_).exported);
  }

  void finish() const noexcept {
    mine_->finished.store(number_, std::memory_order_release);
    rank_->island().backoff_wait().notify();
  }
  bool peer_has_finished() const noexcept { return theirs_->finished.load() >= number_; }

  /// After a failure and `finish`: as `host_barrier::take_back`.
  void take_back() const noexcept {
    nap_until(is_same_process() ? deadline::max() : after(std::chrono::milliseconds(250)),
              [this] { return !theirs_->has_posted(number_) || peer_has_finished(); });
  }

  error describe_absence() const {
    return {
        errc::timeout,
        concat("rank ", rank_->rank(), " waited ", name_duration(rank_->error_state().timeout()),
               " for rank ", request_->peer, request_->sends ? " to receive a " : " to send a ",
               to_string(request_->signature),
               "; a cycle of sends, or a thread that drives several ranks, must use plenum::group"),
        {request_->peer}};
  }

 private:
  rank_state* rank_ = nullptr;
  const call* request_ = nullptr;
  int peer_ = nobody;
  mailbox_end* mine_ = nullptr;
  const mailbox_end* theirs_ = nullptr;
  std::uint64_t number_ = 0;
};

/// Runs `advance()`, which says whether it got anywhere, until no letter is open. If anything
/// fails, the peers let go of all buffers before this throws.
template <class End, class Advance>
void attend(rank_state& first_rank, std::span<End> ends, const Advance& advance) {
  error_state& state = first_rank.error_state();
  try {
    for (auto open = ends.begin();;) {
      open = std::find_if(open, ends.end(), [](const End& next) { return next.is_open(); });
      if (open == ends.end()) return state.throw_if_failed();
      bool moved = false;
      auto poll = [&] {
        moved = moved || advance();
        return moved ? nobody : open->peer();
      };
      const auto late = [&](int /*island_rank*/) { return open->describe_absence(); };
      if (!open->rank().island().backoff_wait().wait(poll, late, ends.size() > 1)) break;
    }
  } catch (const error& cause) {
    state.fail(cause);
  }
  for (const End& next : ends) {
    if (next) next.finish();
  }
  for (const End& next : ends) {
    if (next) next.take_back();
  }
  state.throw_failure();
}

}  // namespace plenum::detail
