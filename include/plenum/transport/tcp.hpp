#pragma once

#include <plenum/detail/socket/address.hpp>
#include <plenum/detail/socket/asio.hpp>
#include <plenum/detail/socket/connection.hpp>
#include <plenum/detail/socket/listener.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/detail/util/deadline.hpp>
#include <plenum/memory/host_memory.hpp>
#include <plenum/transport/concepts.hpp>
#include <plenum/transport/detail/tcp_substreams.hpp>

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
        std::make_unique<sockets>(detail::listener::any_port_of(job.local_host), key_of(job.rank));
    address mine;
    mine.where_ = sockets_->acceptor.address();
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
    std::vector<pollfd> watched{{*sockets_->helpers_finished, POLLIN, 0}};
    sockets_->acceptor.watch(watched);
    for (substream* const next : std::exchange(stuck_, {})) {
      // NOLINTNEXTLINE(bugprone-unchecked-optional-access)
      watched.push_back({next->conn->descriptor(), std::exchange(next->awaited, short{0}), 0});
    }
    detail::await_sockets(watched, detail::after(limit));
    eventfd_t count = 0;
    if (watched.front().revents != 0) eventfd_read(watched.front().fd, &count);
    admit_all();
  }

 private:
  using substream_layout = detail::substream_layout;

  struct substream {
    std::optional<detail::connection> conn;
    detail::auth_hello hello;
    std::size_t hello_left = 0;
    short awaited = 0;
  };

  struct link {
    substream substreams[substream_layout::substreams];
    std::uint64_t sent = 0;
    std::uint64_t received = 0;
  };

  struct sockets {
    sockets(const detail::socket_address& where, const detail::secret& key)
        : acceptor(io, where, key) {}

    detail::socket_context io;
    detail::listener acceptor;
    std::unordered_map<int, link> links;
    std::shared_ptr<const int> helpers_finished =
        detail::own_descriptor(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "make an event");
    detail::socket_helpers<const std::byte> senders{*helpers_finished};
    detail::socket_helpers<std::byte> receivers{*helpers_finished};
  };

  template <class Byte>
  std::size_t advance(int peer, link& way, std::uint64_t& position, std::span<Byte> data,
                      detail::socket_helpers<Byte>& helpers) {
    const bool worth_threads = data.size() >= 2 * substream_layout::run_bytes &&
                               std::cmp_greater_equal(job_.cores, substream_layout::substreams);
    if (worth_threads && helpers.peer() < 0) {
      typename detail::socket_helpers<Byte>::connections connections{};
      bool all_open = true;
      for (std::size_t i = 0; i < connections.size(); ++i) {
        substream& next = way.substreams[i];
        connections[i] = next.conn && next.hello_left == 0 ? &*next.conn : nullptr;
        all_open = all_open && connections[i] != nullptr;
      }
      if (all_open) helpers.start(peer, connections, position, data);
    }
    try {
      const std::size_t moved =
          helpers.peer() == peer ? helpers.collect() : advance_run(peer, way, position, data);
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
    const std::size_t number = substream_layout::substream_at(position);
    substream& current = way.substreams[number];
    if (!current.conn) establish(peer, current, static_cast<int>(number));
    if (!current.conn) return 0;

    if (current.hello_left != 0) {
      current.hello_left -=
          current.conn->send(detail::raw_bytes(&current.hello).last(current.hello_left));
      if (current.hello_left != 0) return stall(current, POLLOUT);
    }
    const std::size_t moved = detail::move_bytes(
        *current.conn,
        data.first(detail::lesser(data.size(), substream_layout::rest_of_run(position))));
    return moved != 0 ? moved : stall(current, detail::readiness_for<Byte>);
  }

  std::size_t stall(substream& current, short event) {
    if (current.awaited == 0) stuck_.push_back(&current);
    current.awaited = static_cast<short>(current.awaited | event);
    return 0;
  }

  detail::secret key_of(int rank) const {
    return detail::derive(job_.secret, detail::concat("tcp ", rank));
  }

  void establish(int peer, substream& current, int number) {
    if (peer < job_.rank) return admit_all();
    current.conn.emplace(
        detail::connection::dial(sockets_->io, addresses_[static_cast<std::size_t>(peer)]));
    current.hello = detail::auth_hello::of(key_of(peer), job_.rank, number);
    current.hello_left = sizeof(detail::auth_hello);
  }

  void admit_all() {
    while (std::optional<detail::listener::accepted> next = sockets_->acceptor.try_accept()) {
      const auto [peer, number, nonce, proof] = next->said;
      if (peer < 0 || peer >= job_.rank || number < 0 ||
          std::cmp_greater_equal(number, substream_layout::substreams)) {
        continue;
      }
      std::optional<detail::connection>& conn = sockets_->links[peer].substreams[number].conn;
      if (!conn) conn.emplace(std::move(next->conn));
    }
  }

  context job_;
  std::vector<detail::socket_address> addresses_;
  std::unique_ptr<sockets> sockets_;
  std::vector<substream*> stuck_;
};

}  // namespace plenum::transport
