#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/bootstrap/rendezvous.hpp>
#include <plenum/detail/call/signature.hpp>
#include <plenum/detail/fault/mismatch.hpp>
#include <plenum/detail/fault/stall_timer.hpp>
#include <plenum/detail/net/algorithms/executor.hpp>
#include <plenum/detail/net/broken_link.hpp>
#include <plenum/detail/net/network.hpp>
#include <plenum/detail/shm/island.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/detail/util/secret.hpp>
#include <plenum/detail/util/table.hpp>
#include <plenum/detail/util/text.hpp>
#include <plenum/memory/region.hpp>

#include <sched.h>

#include <algorithm>
#include <atomic>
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
/// the header round a ring. An exchange that concerns only two ranks has a header of its own (see
/// `message_signatures`), whose number is 0.
///
/// A transport matches whole messages. So ranks that divide data into several exchanges must divide
/// it alike, except that they may cut it at any multiple of `longest_message`.
class framing_layer {
 public:
  /// `activity_counter`, if given, rises for as long as an exchange runs, even while it only waits.
  /// A payload travels in messages of `longest_message` bytes, so that the timeout sees progress
  /// even over a transport that reports only whole messages.
  framing_layer(rendezvous& world, island& mine,
                std::atomic<std::uint64_t>* activity_counter = nullptr,
                std::size_t longest_message = 32 * mebibyte)
      : island_(mine),
        activity_(activity_counter),
        job_(mine.peer_table()),
        longest_message_(longest_message),
        peers_(job_.size()),
        network_(world, mine, derive(job_.key(), "transports")) {}

  std::string_view transport_name() const noexcept { return network_.transport_name(); }

  /// Registers memory that the program never sees, and that many exchanges will use.
  void register_own(const region& memory) {
    network_.register_memory(memory, network::owner::library);
  }

  void begin(const signature& call) noexcept {
    mine_ = {mine_.number + 1, call};
    checks_ring_ = island_.island_rank() == 0;
  }

  /// Sends and receives concurrently. An empty message is delivered too. Throws the communicator's
  /// error, after which no transport touches the buffers.
  void exchange(int to, std::span<const std::byte> out, int from, std::span<std::byte> in,
                const message_signatures& signatures) {
    run(4, [&] {
      const island_map& places = job_.places();
      const auto ring_peer = [&](int step) {
        return places.rank_at((places.island + step) % places.count(), 0);
      };
      const bool checks_ring = std::exchange(checks_ring_, false);
      const int next = checks_ring ? ring_peer(1) : nobody;
      const int previous = checks_ring ? ring_peer(places.count() - 1) : nobody;

      if (next != nobody && next != to) post(next, out.first(0), signatures);
      if (to != nobody) post(to, or_dummy(out), signatures);
      if (previous != nobody && previous != from) post(previous, in.first(0), signatures);
      if (from != nobody) post(from, or_dummy(in), signatures);
    });
  }

  /// See `executor::exchange_all`.
  void exchange_all(std::span<const exchange_job> jobs) {
    run(jobs.size(), [&] {
      for (const exchange_job& job : jobs) {
        job.from == nobody
            ? post(job.to, or_dummy(std::span(job.data, job.send_bytes)), job.message_signatures)
            : post(job.from, or_dummy(std::span(job.into, job.receive_bytes)),
                   job.message_signatures);
      }
    });
  }

  /// Closes the transports, which a failed communicator needs no more.
  void disconnect() noexcept { network_.abandon(); }

 private:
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

  /// Runs `post_all`, which posts at most `most_transfers`, and waits for those.
  template <class PostAll>
  void run(std::size_t most_transfers, const PostAll& post_all) {
    try {
      throw_if_failed();
      requests_.clear();
      transfers_.clear();
      transfers_.reserve(most_transfers);  // A header must stay where it was posted.
      const std::int64_t began = errors_.timeline() == nullptr ? 0 : timeline::now();
      post_all();
      complete(began);
    } catch (...) {
      disconnect();
      throw;
    }
  }

  /// A transport has no empty messages, so an empty payload travels as one byte.
  template <class Byte>
  std::span<Byte> or_dummy(std::span<Byte> payload) {
    return payload.empty() ? std::span<Byte>(dummies_ + (std::is_const_v<Byte> ? 1 : 0), 1)
                           : payload;
  }

  /// Sends `payload` if `Byte` is `const`, and otherwise receives into it.
  template <class Byte>
  void post(int peer, std::span<Byte> payload, const message_signatures& signatures) {
    constexpr bool sends = std::is_const_v<Byte>;
    require_transport(peer);
    const bool has_header =
        needs_header(signatures, sends ? peers_[peer].last_sent : peers_[peer].last_received);
    transfer& added = transfers_.emplace_back(
        transfer{peer, sends ? activity::send : activity::receive, payload.size(), mine_});
    if (signatures.apply) added.own = {0, sends ? signatures.sent : signatures.expected};
    added.awaits_header = has_header && !sends;
    added.next = requests_.size();
    over_link(peer, [&] {
      const std::span<Byte> header_bytes = raw_bytes(sends ? &added.own : &added.arrived);
      if (has_header) requests_.push_back(network_.post(peer, header_bytes));
      while (!payload.empty()) {
        const std::size_t bytes = lesser(payload.size(), longest_message_);
        requests_.push_back(network_.post(peer, payload.first(bytes)));
        payload = payload.subspan(bytes);
      }
    });
    added.end = requests_.size();
  }

  bool needs_header(const message_signatures& signatures, std::uint64_t& last) const noexcept {
    return signatures.apply ? !signatures.continues
                            : std::exchange(last, mine_.number) != mine_.number;
  }

  /// Polls until all transfers are complete. After 200 us without progress, it sleeps in the
  /// transport between polls.
  void complete(std::int64_t began) {
    constexpr std::chrono::microseconds poll_for(200);
    constexpr std::chrono::milliseconds longest_sleep(5);
    wait_scope shown(errors_.mine());
    for (stall_timer stall;;) {
      const auto [moved, awaited] = poll(began);
      if (activity_ != nullptr) activity_->store(++polls_, std::memory_order_relaxed);
      if (moved != 0) island_.backoff_wait().show_progress();
      if (awaited == nullptr) return;

      throw_if_failed();
      if (moved != 0) {
        stall.restart();
      } else if (stall.elapsed() < poll_for) {
        if (oversubscribed_) sched_yield();
      } else {
        const int peer = awaited->peer;
        shown.await(peer);
        give_up_if_late(peer, awaited->own, stall);
        over_link(peer, [&] { network_.wait(peer, longest_sleep); });
      }
    }
  }

  /// The bytes that one poll of all transfers has moved, and the last that is still pending.
  struct poll_result {
    std::size_t moved = 0;
    const transfer* awaited = nullptr;
  };

  poll_result poll(std::int64_t began) {
    poll_result outcome;
    for (transfer& next : transfers_) {
      if (!next.pending()) continue;
      const bool must_wait_its_turn = outcome.awaited != nullptr &&
                                      outcome.awaited->peer == next.peer &&
                                      outcome.awaited->direction == next.direction;
      if (!must_wait_its_turn) outcome.moved += advance(next);
      if (next.pending()) {
        outcome.awaited = &next;
      } else if (timeline* const trace = errors_.timeline()) {
        trace->end(next.direction, next.peer, next.bytes, began);
      }
    }
    return outcome;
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

  void give_up_if_late(int peer, const header& subject, stall_timer& stall) const {
    // What a rank sent before it left may still be on its way.
    if (island_.is_gone(peer) && stall.elapsed() > std::chrono::seconds(2)) {
      fail(departure_error(peer));
    }
    const auto describe = [&] {
      return error(errc::timeout,
                   concat("rank ", job_.rank(), " waited ", name_duration(errors_.timeout()),
                          " in ", to_string(subject.call), " for rank ", peer),
                   {peer});
    };
    if (stall.diagnose_if_late(errors_, describe)) throw_if_failed();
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
  std::atomic<std::uint64_t>* activity_;
  std::uint64_t polls_ = 0;
  const peer_table& job_;
  bool oversubscribed_ = job_.cores() == 0;
  std::size_t longest_message_;
  header mine_;

  bool checks_ring_ = false;
  std::byte dummies_[2] = {};
  std::vector<transfer> transfers_;
  std::vector<network::request> requests_;
  table<peer_state> peers_;
  network network_;  // closed before the memory that it uses is freed
};

}  // namespace plenum::detail
