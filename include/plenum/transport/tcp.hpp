#pragma once

#include <plenum/bootstrap/address.hpp>
#include <plenum/bootstrap/asio.hpp>
#include <plenum/bootstrap/connection.hpp>
#include <plenum/bootstrap/doorman.hpp>
#include <plenum/core/bytes.hpp>
#include <plenum/core/deadline.hpp>
#include <plenum/core/light_span.hpp>
#include <plenum/memory/host_memory.hpp>
#include <plenum/transport/concepts.hpp>
#include <plenum/transport/striping.hpp>

#include <poll.h>
#include <sys/eventfd.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

namespace plenum::transport {

/// Connects any two ranks, through one listener a rank. A connection is made when it is first
/// needed, by the lower rank.
class tcp {
 public:
  /// As shown in `stats`.
  static constexpr std::string_view name = "tcp";

  /// Where a rank listens.
  class address {
    friend tcp;

    detail::socket_address where_;
  };

  /// Always true.
  static bool reaches(const endpoint& /*a*/, const endpoint& /*b*/) noexcept { return true; }

  /// Starts to listen.
  address open(const context& job) {
    job_ = job;
    sockets_ =
        std::make_unique<sockets>(detail::doorman::any_port_of(job.local_host), key_of(job.rank));
    address mine;
    mine.where_ = sockets_->door.address();
    return mine;
  }

  /// Learns where all ranks listen.
  void meet(std::span<const address> all) {
    addresses_.clear();
    for (const address& next : all) addresses_.push_back(next.where_.or_at(job_.root_host));
  }

  /// Sends as much as the sockets take at once.
  std::size_t send(int peer, std::span<const std::byte> data) {
    link& way = sockets_->links[peer];
    return advance(peer, way, way.sent, data, sockets_->senders);
  }

  /// Receives as much as has arrived.
  std::size_t receive(int peer, std::span<std::byte> data) {
    link& way = sockets_->links[peer];
    return advance(peer, way, way.received, data, sockets_->receivers);
  }

  /// Sleeps until a transfer that was stuck can go on.
  void wait(std::chrono::nanoseconds limit) {
    std::vector<pollfd> watched{{*sockets_->porters_finished, POLLIN, 0}};
    sockets_->door.watch(watched);
    for (stripe* const next : std::exchange(stuck_, {})) {
      // NOLINTNEXTLINE(bugprone-unchecked-optional-access)
      watched.push_back({next->line->descriptor(), std::exchange(next->awaited, short{0}), 0});
    }
    detail::await_sockets(watched, detail::after(limit));
    eventfd_t count = 0;
    if (watched.front().revents != 0) eventfd_read(watched.front().fd, &count);
    admit_all();
  }

 private:
  using striping = detail::striping;

  struct stripe {
    std::optional<detail::connection> line;
    detail::greeting hello;
    std::size_t greeting_left = 0;
    short awaited = 0;
  };

  struct link {
    stripe stripes[striping::stripes];
    std::uint64_t sent = 0;
    std::uint64_t received = 0;
  };

  struct sockets {
    sockets(const detail::socket_address& where, const detail::secret& key)
        : door(io, where, key) {}

    detail::socket_context io;
    detail::doorman door;
    std::unordered_map<int, link> links;
    std::shared_ptr<const int> porters_finished =
        detail::own_descriptor(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "make an event");
    detail::porters<const std::byte> senders{*porters_finished};
    detail::porters<std::byte> receivers{*porters_finished};
  };

  template <class Byte>
  std::size_t advance(int peer, link& way, std::uint64_t& position, std::span<Byte> data,
                      detail::porters<Byte>& crew) {
    const bool worth_threads = data.size() >= 2 * striping::run_bytes &&
                               std::cmp_greater_equal(job_.cores, striping::stripes);
    if (worth_threads && crew.peer() < 0) {
      typename detail::porters<Byte>::lines lines{};
      bool all_open = true;
      for (std::size_t i = 0; i < lines.size(); ++i) {
        stripe& next = way.stripes[i];
        lines[i] = next.line && next.greeting_left == 0 ? &*next.line : nullptr;
        all_open = all_open && lines[i] != nullptr;
      }
      if (all_open) crew.start(peer, lines, position, data);
    }
    try {
      const std::size_t moved =
          crew.peer() == peer ? crew.collect() : advance_run(peer, way, position, data);
      position += moved;
      return moved;
    } catch (const error& cause) {
      if (cause.code() != errc::peer_lost) throw;
      throw error(errc::peer_lost,
                  detail::concat(cause.what(), " (it listens on ",
                                 addresses_[static_cast<std::size_t>(peer)].to_string(), ")"));
    }
  }

  template <class Byte>
  std::size_t advance_run(int peer, link& way, std::uint64_t position, std::span<Byte> data) {
    const std::size_t number = striping::stripe_at(position);
    stripe& current = way.stripes[number];
    if (!current.line) establish(peer, current, static_cast<int>(number));
    if (!current.line) return 0;

    if (current.greeting_left != 0) {
      current.greeting_left -=
          current.line->send(detail::raw_bytes(&current.hello).last(current.greeting_left));
      if (current.greeting_left != 0) return stall(current, POLLOUT);
    }
    const std::size_t moved = detail::move_bytes(
        *current.line, data.first(detail::lesser(data.size(), striping::rest_of_run(position))));
    return moved != 0 ? moved : stall(current, detail::readiness_for<Byte>);
  }

  std::size_t stall(stripe& current, short event) {
    if (current.awaited == 0) stuck_.push_back(&current);
    current.awaited = static_cast<short>(current.awaited | event);
    return 0;
  }

  detail::secret key_of(int rank) const {
    return detail::derive(job_.secret, detail::concat("tcp ", rank));
  }

  void establish(int peer, stripe& current, int number) {
    if (peer < job_.rank) return admit_all();
    current.line.emplace(
        detail::connection::dial(sockets_->io, addresses_[static_cast<std::size_t>(peer)]));
    current.hello = detail::greeting::of(key_of(peer), job_.rank, number);
    current.greeting_left = sizeof(detail::greeting);
  }

  void admit_all() {
    while (std::optional<detail::doorman::guest> next = sockets_->door.admit()) {
      const auto [peer, number, nonce, proof] = next->said;
      if (peer < 0 || peer >= job_.rank || number < 0 ||
          std::cmp_greater_equal(number, striping::stripes)) {
        continue;
      }
      std::optional<detail::connection>& line = sockets_->links[peer].stripes[number].line;
      if (!line) line.emplace(std::move(next->line));
    }
  }

  context job_;
  std::vector<detail::socket_address> addresses_;
  std::unique_ptr<sockets> sockets_;
  std::vector<stripe*> stuck_;
};

}  // namespace plenum::transport
