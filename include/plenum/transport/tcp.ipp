#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/socket/address.hpp>
#include <plenum/detail/socket/connection.hpp>
#include <plenum/detail/socket/listener.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/detail/util/deadline.hpp>
#include <plenum/memory/host_memory.hpp>
#include <plenum/transport/detail/tcp_substreams.hpp>
#include <plenum/transport/tcp.hpp>

#include <poll.h>
#include <sys/eventfd.h>

#include <cstdint>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

namespace plenum::detail {

/// The sockets and helper threads of one rank's `transport::tcp`.
class tcp_sockets {
 public:
  explicit tcp_sockets(const transport::context& job)
      : job_(job), listener_(io_, listener::any_port_of(job.local_host), key_of(job.rank)) {}

  socket_address address() const { return listener_.address(); }

  void set_peers(std::vector<socket_address> all) {
    addresses_ = std::move(all);
    for (socket_address& next : addresses_) next = with_default_host(next, job_.root_host);
  }

  std::size_t send(int peer, std::span<const std::byte> data) {
    link& to_peer = links_[peer];
    return advance(peer, to_peer, to_peer.sent, data, senders_);
  }

  std::size_t receive(int peer, std::span<std::byte> data) {
    link& to_peer = links_[peer];
    return advance(peer, to_peer, to_peer.received, data, receivers_);
  }

  void wait(std::chrono::nanoseconds limit) {
    std::vector<pollfd> watched{{*helpers_finished_, POLLIN, 0}};
    listener_.watch(watched);
    for (substream* const next : std::exchange(stuck_, {})) {
      // NOLINTNEXTLINE(bugprone-unchecked-optional-access)
      watched.push_back({next->conn->descriptor(), std::exchange(next->awaited, short{0}), 0});
    }
    await_sockets(watched, after(limit));
    eventfd_t count = 0;
    if (watched.front().revents != 0) eventfd_read(watched.front().fd, &count);
    accept_all();
  }

 private:
  struct substream {
    std::optional<connection> conn;
    auth_hello hello;
    std::size_t hello_left = 0;
    short awaited = 0;
  };

  struct link {
    substream substreams[substream_layout::substreams];
    std::uint64_t sent = 0;
    std::uint64_t received = 0;
  };

  template <class Byte>
  std::size_t advance(int peer, link& to_peer, std::uint64_t& position, std::span<Byte> data,
                      socket_helpers<Byte>& helpers) {
    const bool worth_threads = data.size() >= 2 * substream_layout::run_bytes &&
                               std::cmp_greater_equal(job_.cores, substream_layout::substreams);
    if (worth_threads && helpers.peer() < 0) {
      typename socket_helpers<Byte>::connections connections{};
      bool all_open = true;
      for (std::size_t i = 0; i < connections.size(); ++i) {
        substream& next = to_peer.substreams[i];
        connections[i] = next.conn && next.hello_left == 0 ? &*next.conn : nullptr;
        all_open = all_open && connections[i] != nullptr;
      }
      if (all_open) helpers.start(peer, connections, position, data);
    }
    try {
      const std::size_t moved =
          helpers.peer() == peer ? helpers.collect() : advance_run(peer, to_peer, position, data);
      position += moved;
      return moved;
    } catch (const error& cause) {
      if (cause.code() != errc::peer_lost) throw;
      throw error(errc::peer_lost,
                  concat(cause.what(), " (it listens on ",
                         name_address(addresses_[static_cast<std::size_t>(peer)]), ")"));
    }
  }

  template <class Byte>
  std::size_t advance_run(int peer, link& to_peer, std::uint64_t position, std::span<Byte> data) {
    const std::size_t number = substream_layout::substream_at(position);
    substream& current = to_peer.substreams[number];
    if (!current.conn) establish(peer, current, static_cast<int>(number));
    if (!current.conn) return 0;

    if (current.hello_left != 0) {
      current.hello_left -= current.conn->send(raw_bytes(&current.hello).last(current.hello_left));
      if (current.hello_left != 0) return stall(current, POLLOUT);
    }
    const std::size_t moved = move_bytes(
        *current.conn, data.first(lesser(data.size(), substream_layout::rest_of_run(position))));
    return moved != 0 ? moved : stall(current, readiness_for<Byte>);
  }

  std::size_t stall(substream& current, short event) {
    if (current.awaited == 0) stuck_.push_back(&current);
    current.awaited = static_cast<short>(current.awaited | event);
    return 0;
  }

  secret key_of(int rank) const { return derive(job_.secret, concat("tcp ", rank)); }

  void establish(int peer, substream& current, int number) {
    if (peer < job_.rank) return accept_all();
    current.conn.emplace(connection::dial(io_, addresses_[static_cast<std::size_t>(peer)]));
    current.hello = auth_hello::of(key_of(peer), job_.rank, number);
    current.hello_left = sizeof(auth_hello);
  }

  void accept_all() {
    while (std::optional<listener::accepted> next = listener_.try_accept()) {
      const auto [peer, number, nonce, proof] = next->hello;
      if (peer < 0 || peer >= job_.rank || number < 0 ||
          std::cmp_greater_equal(number, substream_layout::substreams)) {
        continue;
      }
      std::optional<connection>& conn = links_[peer].substreams[number].conn;
      if (!conn) conn.emplace(std::move(next->conn));
    }
  }

  transport::context job_;
  std::vector<socket_address> addresses_;
  socket_context io_;
  listener listener_;
  std::unordered_map<int, link> links_;
  std::vector<substream*> stuck_;  ///< Those that the next `wait` polls.
  std::shared_ptr<const int> helpers_finished_ =
      own_descriptor(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "make an event");
  socket_helpers<const std::byte> senders_{*helpers_finished_};
  socket_helpers<std::byte> receivers_{*helpers_finished_};
};

}  // namespace plenum::detail

namespace plenum::transport {

tcp::address tcp::open(const context& job) {
  sockets_.reset(new detail::tcp_sockets(job));
  address mine;
  mine.where_ = sockets_->address();
  return mine;
}

void tcp::meet(std::span<const address> all) {
  std::vector<detail::socket_address> plain;
  plain.reserve(all.size());
  for (const address& next : all) plain.push_back(next.where_);
  sockets_->set_peers(std::move(plain));
}

std::size_t tcp::send(int peer, std::span<const std::byte> data) {
  return sockets_->send(peer, data);
}

std::size_t tcp::receive(int peer, std::span<std::byte> data) {
  return sockets_->receive(peer, data);
}

void tcp::wait(std::chrono::nanoseconds limit) { sockets_->wait(limit); }

void tcp::deleter::operator()(detail::tcp_sockets* sockets) const noexcept { delete sockets; }

}  // namespace plenum::transport
