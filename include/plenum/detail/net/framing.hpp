#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/bootstrap/rendezvous.hpp>
#include <plenum/detail/call/exchange_job.hpp>
#include <plenum/detail/call/signature.hpp>
#include <plenum/detail/fault/mismatch.hpp>
#include <plenum/detail/net/broken_link.hpp>
#include <plenum/detail/net/network.hpp>
#include <plenum/detail/net/peer_stall.hpp>
#include <plenum/detail/shm/island.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/detail/util/secret.hpp>
#include <plenum/detail/util/table.hpp>
#include <plenum/detail/util/text.hpp>
#include <plenum/memory/region.hpp>

#include <sched.h>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <span>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace plenum::detail {

/// Sends and receives one rank's bytes over the network, and checks that both ends are in the same
/// call.
///
/// The first payload of a call to each peer follows a header with the call's number and signature.
/// A header has a fixed length, so it arrives whole even if the two ends disagree about the rest.
/// Ranks that disagree might never send to each other, so the first ranks of the islands also pass
/// the header round a ring. A block whose length only its two ranks know has a header of its own,
/// whose number is 0.
///
/// A transport matches whole messages. So ranks that divide data into several exchanges must divide
/// it alike.
class framing_layer {
 public:
  /// A payload travels in messages of this many bytes, so that the timeout sees progress even over
  /// a transport that reports only whole messages.
  static constexpr std::size_t longest_message = 32 * mebibyte;

  framing_layer(rendezvous& world, island& mine)
      : island_(mine),
        job_(mine.peer_table()),
        peers_(job_.size()),
        network_(world, mine, derive(job_.key(), "transports")) {
    transfers_.reserve(most_transfers);  // A header must stay where it was posted.
  }

  std::string_view transport_name() const noexcept { return network_.transport_name(); }

  /// For registering memory.
  network& links() noexcept { return network_; }

  void begin(const signature& call) noexcept {
    mine_ = {mine_.number + 1, call};
    checks_ring_ = island_.island_rank() == 0;
  }

  /// Sends a piece from `out` and receives one at `in`, concurrently. An empty one is delivered
  /// too. This and the next three throw the communicator's error, and the caller must then
  /// `disconnect`.
  void exchange(const exchange_piece& part, const std::byte* out, std::byte* in) {
    for (start(part, out, in); poll(), is_pending();) {
      if (stall_.is_long()) {
        wait(std::chrono::milliseconds(5));
      } else if (oversubscribed_) {
        sched_yield();
      }
    }
  }

  /// Begins an exchange, which lasts while it `is_pending`.
  void start(const exchange_piece& part, const std::byte* out, std::byte* in) {
    throw_if_failed();
    requests_.clear();
    transfers_.clear();
    began_ = errors_.timeline() == nullptr ? 0 : timeline::now();
    stall_.restart();

    const island_map& places = job_.places();
    const auto ring_peer = [&](int step) {
      return places.rank_at((places.island + step) % places.count(), 0);
    };
    const bool checks_ring = std::exchange(checks_ring_, false);
    const int next = checks_ring ? ring_peer(1) : nobody;
    const int previous = checks_ring ? ring_peer(places.count() - 1) : nobody;
    if (next != nobody && next != part.to) post(next, std::span(out, 0), part);
    if (part.to != nobody) post(part.to, or_dummy(std::span(out, part.send_bytes)), part);
    if (previous != nobody && previous != part.from) post(previous, std::span(in, 0), part);
    if (part.from != nobody) post(part.from, or_dummy(std::span(in, part.receive_bytes)), part);
  }

  /// Returns whether any bytes have moved.
  bool poll() {
    std::size_t moved = 0;
    awaited_ = nullptr;
    for (transfer& next : transfers_) {
      if (!next.pending()) continue;
      moved += advance(next);
      if (next.pending()) {
        awaited_ = &next;
      } else if (timeline* const trace = errors_.timeline()) {
        trace->end(next.direction, next.peer, next.bytes, began_);
      }
    }
    if (moved != 0) island_.backoff_wait().show_progress();
    if (moved != 0 || awaited_ == nullptr) {
      stall_.restart();
    } else {
      stall_.check(awaited_->peer, awaited_->own.call);
    }
    if (awaited_ != nullptr) throw_if_failed();
    return moved != 0;
  }

  /// Sleeps until a pending exchange may make progress, or for at most `limit`.
  void wait(std::chrono::nanoseconds limit) {
    over_link(awaited_->peer, [&] { network_.wait(awaited_->peer, limit); });
  }

  /// As of the last `poll`.
  bool is_pending() const noexcept { return awaited_ != nullptr; }

  /// Closes the transports, which a failed communicator needs no more. None touches a buffer
  /// afterwards.
  void disconnect() noexcept {
    network_.abandon();
    awaited_ = nullptr;
    stall_.restart();
  }

 private:
  static constexpr std::size_t most_transfers = 4;

  struct header {
    std::uint64_t number = 0;
    signature call;
  };

  struct peer_state {
    std::uint64_t last_sent = 0;  ///< The last call whose header was sent to the peer.
    std::uint64_t last_received = 0;
  };

  /// A payload in flight, with its header if it has one.
  struct transfer {
    int peer = nobody;
    activity direction = activity::send;
    std::size_t bytes = 0;
    header own = {};  ///< The header to send, or to expect.
    header arrived = {};
    bool awaits_header = false;

    /// Its pending requests, as a range of `requests_`.
    std::size_t next = 0;
    std::size_t end = 0;

    bool pending() const { return next != end; }
  };

  /// A transport has no empty messages, so an empty payload travels as one byte.
  template <class Byte>
  std::span<Byte> or_dummy(std::span<Byte> payload) {
    return payload.empty() ? std::span<Byte>(dummies_ + (std::is_const_v<Byte> ? 1 : 0), 1)
                           : payload;
  }

  /// Sends `payload` if `Byte` is `const`, and otherwise receives into it.
  template <class Byte>
  void post(int peer, std::span<Byte> payload, const exchange_piece& part) {
    constexpr bool sends = std::is_const_v<Byte>;
    require_transport(peer);
    std::uint64_t& last_call = sends ? peers_[peer].last_sent : peers_[peer].last_received;
    const bool has_header = part.compares_lengths
                                ? part.offset == 0
                                : std::exchange(last_call, mine_.number) != mine_.number;
    transfer& added = transfers_.emplace_back(
        transfer{peer, sends ? activity::send : activity::receive, payload.size(), mine_});
    if (part.compares_lengths) {
      added.own = {0, mine_.call.block_of(sends ? part.sent_block : part.expected_block)};
    }
    added.awaits_header = has_header && !sends;
    added.next = requests_.size();
    over_link(peer, [&] {
      const std::span<Byte> header_bytes = raw_bytes(sends ? &added.own : &added.arrived);
      if (has_header) requests_.push_back(network_.post(peer, header_bytes));
      while (!payload.empty()) {
        const std::size_t bytes = lesser(payload.size(), longest_message);
        requests_.push_back(network_.post(peer, payload.first(bytes)));
        payload = payload.subspan(bytes);
      }
    });
    added.end = requests_.size();
  }

  /// The header is checked before the payload is tested, so that different lengths show as the
  /// mismatch that they are, and not as an error of the transport.
  std::size_t advance(transfer& current) {
    std::size_t moved = 0;
    for (; current.pending(); ++current.next) {
      network::request& oldest = requests_[current.next];
      over_link(current.peer, [&] { moved += network::test(oldest); });
      if (oldest.is_pending()) break;
      if (std::exchange(current.awaits_header, false)) {
        check(current.peer, current.arrived, current.own);
      }
    }
    return moved;
  }

  void check(int peer, const header& theirs, const header& expected) const {
    if (!theirs.call.is_sound()) {
      fail({errc::peer_lost,
            concat("rank ", peer, " has sent rank ", job_.rank(), " bytes that are no call"),
            {peer}});
    }
    if (theirs.number == expected.number && theirs.call == expected.call) return;
    if (theirs.number == 0 || expected.number == 0) {
      fail(describe_misdelivery(peer, theirs.call, job_.rank(), expected.call));
    }
    table<signature> calls(2);
    calls[peer < job_.rank() ? 0 : 1] = theirs.call;
    calls[peer < job_.rank() ? 1 : 0] = mine_.call;
    const std::vector<int> pair{std::min(peer, job_.rank()), std::max(peer, job_.rank())};
    const error mismatch = theirs.number == mine_.number
                               ? describe_mismatch(mine_.number, pair, calls)
                               : error(errc::mismatch,
                                       concat("rank ", job_.rank(), " is in call ", mine_.number,
                                              ", but rank ", peer, " in call ", theirs.number),
                                       pair);
    errors_.diagnose_and_fail(mismatch);
    fail(mismatch);
  }

  void require_transport(int peer) const {
    if (network_.reaches(peer)) return;
    fail({errc::unreachable,
          concat("this call needs a message transport between ranks ", job_.rank(), " and ", peer,
                 "; add one to the communicator's list"),
          {peer}});
  }

  /// Runs `use`, which calls the transport to `peer`, and fails the communicator if that throws.
  template <class Use>
  void over_link(int peer, const Use& use) const {
    try {
      use();
    } catch (const std::exception& cause) {
      report_broken_link(island_, peer, cause);
      throw errors_.cause();
    }
  }

  // These do not call `on_error`: a stream may be waiting for this thread, so it must not block.
  void throw_if_failed() const {
    if (errors_.failed()) throw errors_.cause();
  }
  [[noreturn]] void fail(const error& cause) const {
    errors_.fail(cause);
    throw errors_.cause();
  }

  island& island_;
  error_state& errors_ = island_.error_state();
  const peer_table& job_;
  bool oversubscribed_ = job_.cores() == 0;
  header mine_;

  bool checks_ring_ = false;
  std::byte dummies_[2] = {};
  std::int64_t began_ = 0;
  peer_stall stall_{island_};
  const transfer* awaited_ = nullptr;  ///< The last transfer that is still pending.
  std::vector<transfer> transfers_;
  std::vector<network::request> requests_;
  table<peer_state> peers_;
  network network_;  // closed before the memory that it uses is freed
};

}  // namespace plenum::detail
