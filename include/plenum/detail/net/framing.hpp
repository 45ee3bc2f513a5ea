#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/bootstrap/rendezvous.hpp>
#include <plenum/detail/call/signature.hpp>
#include <plenum/detail/fault/mismatch.hpp>
#include <plenum/detail/net/algorithms/executor.hpp>
#include <plenum/detail/net/broken_link.hpp>
#include <plenum/detail/protocol/stripe.hpp>
#include <plenum/detail/shm/island.hpp>
#include <plenum/detail/shm/wait.hpp>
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
#include <cstring>
#include <exception>
#include <memory>
#include <span>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace plenum::detail {

/// Moves one rank's bytes over the message transports, and sees that both ends are in one call.
///
/// The first message of a call to each peer bears the call's signature. Ranks that disagree may
/// never write to each other, so the first ranks of the islands also pass it round in a ring. What
/// concerns only two ranks bears a label as well, in a header with no number.
class framing_layer {
 public:
  /// It raises `pulses`, if there are any, whenever it moves bytes or waits.
  framing_layer(rendezvous& world, island& mine, std::atomic<std::uint64_t>* pulses = nullptr)
      : island_(mine),
        pulses_(pulses),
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
    rings_ = island_.island_rank() == 0;
  }

  /// Sends and receives at once. A message of no bytes still arrives. Throws the communicator's
  /// failure, after which no transport touches the bytes.
  void exchange(int to, std::span<const std::byte> out, int from, std::span<std::byte> in,
                const message_labels& marks) {
    guarded([&] {
      load(to, out, from, in, marks);
      complete(out_, in_);
    });
  }

  /// As `executor::exchange_all`.
  void exchange_all(std::span<const exchange_job> jobs) {
    guarded([&] {
      const auto sends = std::count_if(jobs.begin(), jobs.end(),
                                       [](const exchange_job& job) { return job.from == nobody; });
      table<outflow> out(static_cast<int>(sends));
      table<inflow> in(static_cast<int>(std::ssize(jobs) - sends));
      outflow* next_out = out.begin();
      inflow* next_in = in.begin();
      for (const exchange_job& job : jobs) {
        job.from == nobody
            ? open(*next_out++, job.to, or_token(std::span(job.data, job.send_bytes)),
                   job.message_labels)
            : open(*next_in++, job.from, or_token(std::span(job.into, job.receive_bytes)),
                   job.message_labels);
      }
      complete(out, in);
    });
  }

  /// Closes the transports, which a failed communicator needs no more.
  void hang_up() noexcept { transports_ = table<std::unique_ptr<open_transport>>(); }

 private:
  using clock = std::chrono::steady_clock;

  struct header {
    std::uint64_t number = 0;
    signature call;
  };

  struct peer_state {
    int transport_index = -1;
    std::uint64_t told = 0;  ///< The last call whose header went there.
    std::uint64_t heard = 0;
  };

  /// A message under way. A short one shares its envelope with the header, and so its system call.
  template <class Byte>
  struct flow {
    int peer = nobody;
    std::span<Byte> front;  ///< What is left of the envelope.
    std::span<Byte> body;   ///< What is left outside it.
    std::span<Byte> enclosed;
    std::size_t bytes = 0;
    bool has_header = false;
    header own;  ///< What it sends, or expects.
    std::byte envelope[sizeof(header) + 16 * kibibyte];

    void open(int other, bool with_header, std::span<Byte> payload) {
      const bool fits = with_header && payload.size() <= sizeof(envelope) - sizeof(header);
      peer = other;
      bytes = payload.size();
      has_header = with_header;
      enclosed = payload.first(fits ? payload.size() : 0);
      body = payload.subspan(enclosed.size());
      front = {envelope, with_header ? sizeof(header) + enclosed.size() : 0};
    }

    bool pending() const { return !front.empty() || !body.empty(); }
    std::span<Byte>& next() { return front.empty() ? body : front; }
  };

  using outflow = flow<const std::byte>;
  using inflow = flow<std::byte>;

  template <class Work>
  void guarded(const Work& work) {
    try {
      throw_if_failed();
      work();
    } catch (...) {
      hang_up();
      throw;
    }
  }

  template <class Byte>
  std::span<Byte> or_token(std::span<Byte> payload) {
    return payload.empty() ? std::span<Byte>(tokens_ + (std::is_const_v<Byte> ? 1 : 0), 1)
                           : payload;
  }

  void load(int to, std::span<const std::byte> out, int from, std::span<std::byte> in,
            const message_labels& marks) {
    const island_map& places = job_.places();
    const auto neighbour = [&](int step) {
      return places.rank_at((places.island + step) % places.count(), 0);
    };
    const int next = rings_ ? neighbour(1) : nobody;
    const int previous = std::exchange(rings_, false) ? neighbour(places.count() - 1) : nobody;

    if (to != nobody) open(out_[1], to, or_token(out), marks);
    if (from != nobody) open(in_[1], from, or_token(in), marks);
    if (next != nobody && next != to) open(out_[0], next, {}, marks);
    if (previous != nobody && previous != from) open(in_[0], previous, {}, marks);
  }

  void open(outflow& message, int peer, std::span<const std::byte> payload,
            const message_labels& marks) {
    message.open(peer, needs_header(marks, peers_[peer].told), payload);
    message.own = marks.apply ? header{0, marks.sent} : mine_;
    store_as(message.envelope, message.own);
    std::copy_n(message.enclosed.data(), message.enclosed.size(),
                message.envelope + sizeof(header));
  }

  void open(inflow& message, int peer, std::span<std::byte> payload, const message_labels& marks) {
    message.open(peer, needs_header(marks, peers_[peer].heard), payload);
    message.own = marks.apply ? header{0, marks.expected} : mine_;
  }

  bool needs_header(const message_labels& marks, std::uint64_t& last) const noexcept {
    return marks.apply ? !marks.continues : std::exchange(last, mine_.number) != mine_.number;
  }

  void complete(std::span<outflow> out, std::span<inflow> in) {
    constexpr std::chrono::microseconds poll_for(200);
    constexpr std::chrono::milliseconds longest_sleep(5);
    wait_scope shown(island_.error_state().mine());
    const std::int64_t began = island_.error_state().timeline() == nullptr ? 0 : timeline::now();
    for (clock::time_point progressed = clock::now();;) {
      round outcome;
      attend(out, activity::send, began, outcome);
      attend(in, activity::receive, began, outcome);
      const auto [moved, awaited, subject] = outcome;
      show_life(moved);
      if (awaited == nobody) return;

      throw_if_failed();
      const clock::time_point now = clock::now();
      if (moved != 0) {
        progressed = now;
      } else if (now - progressed < poll_for) {
        if (crowded_) sched_yield();
      } else {
        shown.await(awaited);
        give_up_if_late(awaited, *subject, progressed);
        through(awaited, [&](open_transport& way) {
          way.wait(longest_sleep);
          return std::size_t{0};
        });
      }
    }
  }

  /// What one pass over the pending messages achieved, and what it left.
  struct round {
    std::size_t moved = 0;
    int awaited = nobody;
    const header* subject = nullptr;
  };

  template <class Flow>
  void attend(std::span<Flow> messages, activity what, std::int64_t began, round& outcome) {
    int held_up = nobody;  // whose later messages must wait
    for (Flow& message : messages) {
      if (!message.pending()) continue;
      if (message.peer != held_up) outcome.moved += advance(message);
      if (message.pending()) {
        outcome.awaited = held_up = message.peer;
        outcome.subject = &message.own;
      } else if (timeline* const line = island_.error_state().timeline()) {
        line->end(what, message.peer, message.bytes, began);
      }
    }
  }

  void show_life(std::size_t moved) {
    if (pulses_ != nullptr) pulses_->store(++turns_, std::memory_order_relaxed);
    if (moved != 0) island_.backoff_wait().show_progress();
  }

  std::size_t advance(outflow& message) {
    std::span<const std::byte>& rest = message.next();
    const std::size_t moved =
        through(message.peer, [&](open_transport& way) { return way.send(message.peer, rest); });
    rest = rest.subspan(moved);
    return moved;
  }

  std::size_t advance(inflow& message) {
    std::span<std::byte>& rest = message.next();
    const std::size_t moved =
        through(message.peer, [&](open_transport& way) { return way.receive(message.peer, rest); });
    rest = rest.subspan(moved);
    if (message.has_header && message.front.size() <= message.enclosed.size()) {
      check(message.peer, load_as<header>(message.envelope), message.own);
      message.has_header = !message.front.empty();
      if (!message.has_header) {
        std::copy_n(message.envelope + sizeof(header), message.enclosed.size(),
                    message.enclosed.begin());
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
    accuse(theirs.number == mine_.number
               ? describe_mismatch(mine_.number, pair, calls)
               : error(errc::mismatch,
                       concat("rank ", job_.rank(), " is in call ", mine_.number, ", but rank ",
                              peer, " in call ", theirs.number),
                       pair));
  }

  void give_up_if_late(int peer, const header& subject, clock::time_point& progressed) const {
    const clock::duration silence = clock::now() - progressed;
    // What a rank sent before it left may still be on its way.
    if (island_.is_gone(peer) && silence > std::chrono::seconds(2)) fail(departure_of(peer));
    if (silence <= island_.error_state().timeout()) return;
    const auto still = island_.error_state().suspect(
        {errc::timeout,
         concat("rank ", job_.rank(), " waited ", name_duration(island_.error_state().timeout()),
                " in ", to_string(subject.call), " for rank ", peer),
         {peer}});
    throw_if_failed();
    progressed = clock::now() - std::chrono::duration_cast<clock::duration>(still);
  }

  template <class Use>
  std::size_t through(int peer, const Use& use) const {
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
      blame_link(island_, peer, cause);
      throw island_.error_state().cause();
    }
  }

  // These leave `on_error` to another thread, since a stream may be waiting for this one.
  void throw_if_failed() const {
    if (island_.error_state().failed()) throw island_.error_state().cause();
  }
  [[noreturn]] void fail(const error& cause) const {
    island_.error_state().fail(cause);
    throw island_.error_state().cause();
  }
  [[noreturn]] void accuse(const error& local_error) const {
    island_.error_state().suspect(local_error);
    fail(local_error);
  }

  island& island_;
  std::atomic<std::uint64_t>* pulses_;
  std::uint64_t turns_ = 0;
  const peer_table& job_;
  bool crowded_ = job_.cores() == 0;
  std::string_view transport_name_;
  header mine_;

  bool rings_ = false;
  std::byte tokens_[2] = {};
  outflow out_[2];  // the ring's, and the payload's
  inflow in_[2];
  table<std::unique_ptr<open_transport>> transports_;
  table<peer_state> peers_;
};

}  // namespace plenum::detail
