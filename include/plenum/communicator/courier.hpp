#pragma once

#include <plenum/algorithm/lane.hpp>
#include <plenum/bootstrap/rendezvous.hpp>
#include <plenum/communicator/island.hpp>
#include <plenum/communicator/mismatch.hpp>
#include <plenum/communicator/waiter.hpp>
#include <plenum/core/bytes.hpp>
#include <plenum/core/deadline.hpp>
#include <plenum/core/error.hpp>
#include <plenum/core/signature.hpp>
#include <plenum/core/table.hpp>
#include <plenum/core/text.hpp>
#include <plenum/transport/any_transport.hpp>

#include <sched.h>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <exception>
#include <memory>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

namespace plenum::detail {

/// Moves one rank's bytes over the message transports, and sees that both ends are in one call.
///
/// The first message of a call to each peer bears the call's signature. Ranks that disagree may
/// never write to each other, so the first ranks of the islands also pass it round in a ring.
class courier {
 public:
  courier(rendezvous& world, island& mine)
      : island_(mine),
        job_(mine.roster()),
        messengers_(static_cast<int>(job_.transports().size())),
        peers_(job_.size()) {
    auto [local, root] = world.hosts();
    const transport::context context{job_.rank(),      job_.size(),     job_.key(),
                                     std::move(local), std::move(root), std::max(job_.cores(), 1)};
    for (int route = 0; route < messengers_.size(); ++route) {
      if (job_.transport(route).open != nullptr) {
        messengers_[route] = job_.transport(route).open(world, context);
      }
    }
    int last_route = 0;
    for (int peer = 0; peer < job_.size(); ++peer) {
      peers_[peer].route = job_.message_route(peer);
      last_route = std::max(last_route, peers_[peer].route);
    }
    transport_name_ = job_.transport(last_route).name;
  }

  std::string_view transport_name() const noexcept { return transport_name_; }

  void begin(const signature& call) noexcept {
    mine_ = {mine_.number + 1, call};
    rings_ = island_.seat() == 0;
  }

  /// Sends and receives at once. A message of no bytes still arrives. Throws the communicator's
  /// failure, after which no transport touches the bytes.
  void exchange(int to, std::span<const std::byte> out, int from, std::span<std::byte> in) {
    try {
      throw_if_failed();
      load(to, out, from, in);
      complete();
    } catch (...) {
      hang_up();
      throw;
    }
  }

  /// Closes the transports, which a failed communicator needs no more.
  void hang_up() noexcept { messengers_ = table<std::unique_ptr<messenger>>(); }

 private:
  using clock = std::chrono::steady_clock;

  struct header {
    std::uint64_t number = 0;
    signature call;
  };

  struct peer_state {
    int route = -1;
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
    bool has_header = false;
    std::byte envelope[sizeof(header) + 16 * kibibyte];

    void open(int other, bool with_header, std::span<Byte> payload) {
      const bool fits = with_header && payload.size() <= sizeof(envelope) - sizeof(header);
      peer = other;
      has_header = with_header;
      enclosed = payload.first(fits ? payload.size() : 0);
      body = payload.subspan(enclosed.size());
      front = {envelope, with_header ? sizeof(header) + enclosed.size() : 0};
    }

    bool pending() const { return !front.empty() || !body.empty(); }
    std::span<Byte>& next() { return front.empty() ? body : front; }
  };

  void load(int to, std::span<const std::byte> out, int from, std::span<std::byte> in) {
    const archipelago& places = job_.places();
    const auto neighbour = [&](int step) {
      return places.rank_at((places.island + step) % places.count(), 0);
    };
    const int next = rings_ ? neighbour(1) : nobody;
    const int previous = std::exchange(rings_, false) ? neighbour(places.count() - 1) : nobody;

    const std::span<std::byte> token_in(tokens_, 1);
    const std::span<const std::byte> token_out(tokens_ + 1, 1);
    if (to != nobody) open(out_[0], to, out.empty() ? token_out : out);
    if (from != nobody) open(in_[0], from, in.empty() ? token_in : in);
    if (next != nobody && next != to) open(out_[1], next, {});
    if (previous != nobody && previous != from) open(in_[1], previous, {});
  }

  void open(flow<const std::byte>& message, int peer, std::span<const std::byte> payload) {
    message.open(peer, std::exchange(peers_[peer].told, mine_.number) != mine_.number, payload);
    store_as(message.envelope, mine_);
    std::ranges::copy(message.enclosed, message.envelope + sizeof(header));
  }

  void open(flow<std::byte>& message, int peer, std::span<std::byte> payload) {
    message.open(peer, std::exchange(peers_[peer].heard, mine_.number) != mine_.number, payload);
  }

  void complete() {
    constexpr std::chrono::microseconds poll_for(200);
    constexpr std::chrono::milliseconds longest_sleep(5);
    for (clock::time_point progressed = clock::now();;) {
      std::size_t moved = 0;
      int awaited = nobody;
      const auto attend = [&](auto& message) {
        if (message.pending()) moved += advance(message);
        if (message.pending()) awaited = message.peer;
      };
      attend(out_[0]);
      attend(out_[1]);
      attend(in_[1]);
      attend(in_[0]);
      if (awaited == nobody) return;

      // Whoever waits for this rank should leave the blame to it.
      island_.waiter().show_progress();
      throw_if_failed();
      const clock::time_point now = clock::now();
      if (moved != 0) {
        progressed = now;
      } else if (now - progressed < poll_for) {
        if (crowded_) sched_yield();
      } else {
        give_up_if_late(awaited, now - progressed);
        through(awaited, [&](messenger& way) {
          way.wait(longest_sleep);
          return std::size_t{0};
        });
      }
    }
  }

  std::size_t advance(flow<const std::byte>& message) {
    std::span<const std::byte>& rest = message.next();
    const std::size_t moved =
        through(message.peer, [&](messenger& way) { return way.send(message.peer, rest); });
    rest = rest.subspan(moved);
    return moved;
  }

  std::size_t advance(flow<std::byte>& message) {
    std::span<std::byte>& rest = message.next();
    const std::size_t moved =
        through(message.peer, [&](messenger& way) { return way.receive(message.peer, rest); });
    rest = rest.subspan(moved);
    if (message.has_header && message.front.size() <= message.enclosed.size()) {
      check(message.peer, load_as<header>(message.envelope));
      message.has_header = !message.front.empty();
      if (!message.has_header) {
        std::copy_n(message.envelope + sizeof(header), message.enclosed.size(),
                    message.enclosed.begin());
      }
    }
    return moved;
  }

  void check(int peer, const header& theirs) const {
    if (theirs.number == mine_.number && theirs.call == mine_.call) return;
    table<signature> calls(2);
    calls[peer < job_.rank() ? 0 : 1] = theirs.call;
    calls[peer < job_.rank() ? 1 : 0] = mine_.call;
    const std::vector<int> pair{std::min(peer, job_.rank()), std::max(peer, job_.rank())};
    fail(theirs.number == mine_.number
             ? describe_mismatch(mine_.number, pair, calls)
             : error(errc::mismatch,
                     concat("rank ", job_.rank(), " is in call ", mine_.number, ", but rank ", peer,
                            " in call ", theirs.number),
                     pair));
  }

  void give_up_if_late(int peer, clock::duration silence) const {
    // What a rank sent before it left may still be on its way.
    if (island_.is_gone(peer) && silence > std::chrono::seconds(2)) fail(departure_of(peer));
    if (silence <= island_.health().timeout()) return;
    fail({errc::timeout,
          concat("call ", mine_.number, ": rank ", job_.rank(), " waited ",
                 name_duration(island_.health().timeout()), " in ", to_string(mine_.call),
                 " for rank ", peer),
          {peer}});
  }

  template <class Use>
  std::size_t through(int peer, const Use& use) const {
    const int route = peers_[peer].route;
    if (route < 0) {
      fail({errc::unreachable,
            concat("this call needs a message transport between ranks ", job_.rank(), " and ", peer,
                   "; add one to the communicator's list"),
            {peer}});
    }
    try {
      return use(*messengers_[route]);
    } catch (const std::exception& cause) {
      // A peer that hangs up because the communicator has failed is about to say why.
      nap_until(after(std::chrono::milliseconds(250)), [&] { return island_.health().failed(); });
      const auto* const ours = dynamic_cast<const error*>(&cause);
      if (ours != nullptr && ours->code() == errc::system) {
        fail({errc::system, concat("rank ", job_.rank(), ": ", cause.what()), {job_.rank()}});
      }
      fail({errc::peer_lost,
            concat("rank ", job_.rank(), " lost rank ", peer, " over ", job_.transport(route).name,
                   ": ", cause.what()),
            {peer}});
    }
  }

  // These leave `on_error` to another thread, since a stream may be waiting for this one.
  void throw_if_failed() const {
    if (island_.health().failed()) throw island_.health().cause();
  }
  [[noreturn]] void fail(const error& cause) const {
    island_.health().fail(cause);
    throw island_.health().cause();
  }

  island& island_;
  const roster& job_;
  bool crowded_ = job_.cores() == 0;
  std::string_view transport_name_;
  header mine_;
  bool rings_ = false;
  std::byte tokens_[2] = {};
  flow<const std::byte> out_[2];  // the payload's, and the ring's
  flow<std::byte> in_[2];
  table<std::unique_ptr<messenger>> messengers_;
  table<peer_state> peers_;
};

}  // namespace plenum::detail
