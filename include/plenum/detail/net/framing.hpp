#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/bootstrap/rendezvous.hpp>
#include <plenum/detail/call/signature.hpp>
#include <plenum/detail/fault/mismatch.hpp>
#include <plenum/detail/fault/stall_timer.hpp>
#include <plenum/detail/net/algorithms/executor.hpp>
#include <plenum/detail/net/broken_link.hpp>
#include <plenum/detail/shm/island.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/detail/util/secret.hpp>
#include <plenum/detail/util/table.hpp>
#include <plenum/detail/util/text.hpp>
#include <plenum/transport/detail/erased.hpp>

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <span>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace plenum::detail {

/// Sends and receives one rank's bytes over the message transports, and checks that both ends are
/// in the same call.
///
/// The first message of a call to each peer has a header with the call's number and signature.
/// Ranks that disagree might never send to each other, so the first ranks of the islands also pass
/// the header round a ring. An exchange that concerns only two ranks has a header of its own (see
/// `message_signatures`), whose number is 0.
class framing_layer {
 public:
  /// `activity_counter`, if given, rises for as long as an exchange runs, even while it only waits.
  framing_layer(rendezvous& world, island& mine,
                std::atomic<std::uint64_t>* activity_counter = nullptr)
      : island_(mine),
        activity_(activity_counter),
        job_(mine.peer_table()),
        transports_(mine.open_transports(world, derive(job_.key(), "transports"))),
        peers_(job_.size()) {
    int last_transport = 0;
    for (int peer = 0; peer < job_.size(); ++peer) {
      peers_[peer].transport_index = job_.message_transport_index(peer);
      last_transport = std::max(last_transport, peers_[peer].transport_index);
    }
    transport_name_ = job_.transport(last_transport).name;
  }

  std::string_view transport_name() const noexcept { return transport_name_; }

  void begin(const signature& call) noexcept {
    mine_ = {mine_.number + 1, call};
    checks_ring_ = island_.island_rank() == 0;
  }

  /// Sends and receives concurrently. An empty message is delivered too. Throws the communicator's
  /// error, after which no transport touches the buffers.
  void exchange(int to, std::span<const std::byte> out, int from, std::span<std::byte> in,
                const message_signatures& signatures) {
    close_on_error([&] {
      open_exchange(to, out, from, in, signatures);
      complete(out_, in_);
    });
  }

  /// See `executor::exchange_all`.
  void exchange_all(std::span<const exchange_job> jobs) {
    close_on_error([&] {
      const auto sends = std::count_if(jobs.begin(), jobs.end(),
                                       [](const exchange_job& job) { return job.from == nobody; });
      table<outflow> out(static_cast<int>(sends));
      table<inflow> in(static_cast<int>(std::ssize(jobs) - sends));
      outflow* next_out = out.begin();
      inflow* next_in = in.begin();
      for (const exchange_job& job : jobs) {
        job.from == nobody
            ? open(*next_out++, job.to, or_dummy(std::span(job.data, job.send_bytes)),
                   job.message_signatures)
            : open(*next_in++, job.from, or_dummy(std::span(job.into, job.receive_bytes)),
                   job.message_signatures);
      }
      complete(out, in);
    });
  }

  /// Closes the transports, which a failed communicator needs no more.
  void disconnect() noexcept { transports_ = table<std::unique_ptr<open_transport>>(); }

 private:
  struct header {
    std::uint64_t number = 0;
    signature call;
  };

  struct peer_state {
    int transport_index = -1;
    std::uint64_t last_sent = 0;  ///< The last call whose header was sent to the peer.
    std::uint64_t last_received = 0;
  };

  /// A message in flight. A short payload is copied behind the header, so that one system call
  /// moves both.
  template <class Byte>
  struct flow {
    int peer = nobody;
    std::span<Byte> prefix_left;  ///< What remains of `prefix`.
    std::span<Byte> body;         ///< What remains of a payload that is not inlined.
    std::span<Byte> inlined;
    std::size_t bytes = 0;
    bool has_header = false;
    header own;  ///< The header to send, or to expect.
    std::byte prefix[sizeof(header) + 16 * kibibyte];

    void open(int other, bool with_header, std::span<Byte> payload) {
      const bool fits = with_header && payload.size() <= sizeof(prefix) - sizeof(header);
      peer = other;
      bytes = payload.size();
      has_header = with_header;
      inlined = payload.first(fits ? payload.size() : 0);
      body = payload.subspan(inlined.size());
      prefix_left = {prefix, with_header ? sizeof(header) + inlined.size() : 0};
    }

    bool pending() const { return !prefix_left.empty() || !body.empty(); }
    std::span<Byte>& next() { return prefix_left.empty() ? body : prefix_left; }
  };

  using outflow = flow<const std::byte>;
  using inflow = flow<std::byte>;

  template <class Work>
  void close_on_error(const Work& work) {
    try {
      throw_if_failed();
      work();
    } catch (...) {
      disconnect();
      throw;
    }
  }

  /// A transport cannot signal with zero bytes, so an empty payload travels as one byte.
  template <class Byte>
  std::span<Byte> or_dummy(std::span<Byte> payload) {
    return payload.empty() ? std::span<Byte>(dummies_ + (std::is_const_v<Byte> ? 1 : 0), 1)
                           : payload;
  }

  void open_exchange(int to, std::span<const std::byte> out, int from, std::span<std::byte> in,
                     const message_signatures& signatures) {
    const island_map& places = job_.places();
    const auto ring_peer = [&](int step) {
      return places.rank_at((places.island + step) % places.count(), 0);
    };
    const int next = checks_ring_ ? ring_peer(1) : nobody;
    const int previous =
        std::exchange(checks_ring_, false) ? ring_peer(places.count() - 1) : nobody;

    if (to != nobody) open(out_[1], to, or_dummy(out), signatures);
    if (from != nobody) open(in_[1], from, or_dummy(in), signatures);
    if (next != nobody && next != to) open(out_[0], next, {}, signatures);
    if (previous != nobody && previous != from) open(in_[0], previous, {}, signatures);
  }

  void open(outflow& message, int peer, std::span<const std::byte> payload,
            const message_signatures& signatures) {
    message.open(peer, needs_header(signatures, peers_[peer].last_sent), payload);
    message.own = signatures.apply ? header{0, signatures.sent} : mine_;
    store_as(message.prefix, message.own);
    std::copy_n(message.inlined.data(), message.inlined.size(), message.prefix + sizeof(header));
  }

  void open(inflow& message, int peer, std::span<std::byte> payload,
            const message_signatures& signatures) {
    message.open(peer, needs_header(signatures, peers_[peer].last_received), payload);
    message.own = signatures.apply ? header{0, signatures.expected} : mine_;
  }

  bool needs_header(const message_signatures& signatures, std::uint64_t& last) const noexcept {
    return signatures.apply ? !signatures.continues
                            : std::exchange(last, mine_.number) != mine_.number;
  }

  /// Polls the transports until all messages are complete. After 200 us without progress, it sleeps
  /// in the transport between polls.
  void complete(std::span<outflow> out, std::span<inflow> in) {
    constexpr std::chrono::microseconds poll_for(200);
    constexpr std::chrono::milliseconds longest_sleep(5);
    wait_scope shown(errors_.mine());
    const std::int64_t began = errors_.timeline() == nullptr ? 0 : timeline::now();
    for (stall_timer stall;;) {
      poll_result outcome;
      poll(out, activity::send, began, outcome);
      poll(in, activity::receive, began, outcome);
      const auto [moved, awaited, subject] = outcome;
      if (activity_ != nullptr) activity_->store(++polls_, std::memory_order_relaxed);
      if (moved != 0) island_.backoff_wait().show_progress();
      if (awaited == nobody) return;

      throw_if_failed();
      if (moved != 0) {
        stall.restart();
      } else if (stall.elapsed() < poll_for) {
        if (oversubscribed_) sched_yield();
      } else {
        shown.await(awaited);
        give_up_if_late(awaited, *subject, stall);
        with_transport(awaited, [&](open_transport& link) {
          link.wait(longest_sleep);
          return std::size_t{0};
        });
      }
    }
  }

  /// The bytes that one poll of all messages has moved, and a message that is still pending.
  struct poll_result {
    std::size_t moved = 0;
    int awaited = nobody;
    const header* subject = nullptr;
  };

  template <class Flow>
  void poll(std::span<Flow> messages, activity what, std::int64_t began, poll_result& outcome) {
    int blocked = nobody;  // Later messages for this peer must wait their turn.
    for (Flow& message : messages) {
      if (!message.pending()) continue;
      if (message.peer != blocked) outcome.moved += advance(message);
      if (message.pending()) {
        outcome.awaited = blocked = message.peer;
        outcome.subject = &message.own;
      } else if (timeline* const trace = errors_.timeline()) {
        trace->end(what, message.peer, message.bytes, began);
      }
    }
  }

  std::size_t advance(outflow& message) {
    std::span<const std::byte>& rest = message.next();
    const std::size_t moved = with_transport(
        message.peer, [&](open_transport& link) { return link.send(message.peer, rest); });
    rest = rest.subspan(moved);
    return moved;
  }

  std::size_t advance(inflow& message) {
    std::span<std::byte>& rest = message.next();
    const std::size_t moved = with_transport(
        message.peer, [&](open_transport& link) { return link.receive(message.peer, rest); });
    rest = rest.subspan(moved);
    if (message.has_header && message.prefix_left.size() <= message.inlined.size()) {
      check(message.peer, load_as<header>(message.prefix), message.own);
      message.has_header = !message.prefix_left.empty();
      if (!message.has_header) {
        std::copy_n(message.prefix + sizeof(header), message.inlined.size(),
                    message.inlined.begin());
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

  /// Calls `use` with the transport to `peer`, and fails the communicator if that throws.
  template <class Use>
  std::size_t with_transport(int peer, const Use& use) const {
    const int transport_index = peers_[peer].transport_index;
    if (transport_index < 0) {
      fail({errc::unreachable,
            concat("this call needs a message transport between ranks ", job_.rank(), " and ", peer,
                   "; add one to the communicator's list"),
            {peer}});
    }
    try {
      return use(*transports_[transport_index]);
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
  std::string_view transport_name_;
  header mine_;

  bool checks_ring_ = false;
  std::byte dummies_[2] = {};
  outflow out_[2];  // One for the ring's header, and one for the payload.
  inflow in_[2];
  table<std::unique_ptr<open_transport>> transports_;
  table<peer_state> peers_;
};

}  // namespace plenum::detail
