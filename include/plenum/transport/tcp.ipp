#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/socket/address.hpp>
#include <plenum/detail/socket/connection.hpp>
#include <plenum/detail/socket/listener.hpp>
#include <plenum/detail/socket/tls_session.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/detail/util/deadline.hpp>
#include <plenum/detail/util/per_process.hpp>
#include <plenum/memory/host_memory.hpp>
#include <plenum/transport/detail/tcp_acceptor.hpp>
#include <plenum/transport/detail/tcp_helpers.hpp>
#include <plenum/transport/detail/tcp_link.hpp>
#include <plenum/transport/detail/tcp_substreams.hpp>
#include <plenum/transport/detail/tcp_transfer.hpp>
#include <plenum/transport/tcp.hpp>

#include <poll.h>
#include <sys/eventfd.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

namespace plenum::detail {

/// The sockets of one rank's `transport::tcp`.
class tcp_sockets {
 public:
  explicit tcp_sockets(const transport::context& job)
      : job_(job), acceptor_(job.local_host, key_of(job.rank), job.encryption) {
    if (std::cmp_less(job.cores, substream_layout::substreams)) return;
    senders_ = shared_in_process<socket_helpers<const std::byte>>();
    receivers_ = shared_in_process<socket_helpers<std::byte>>();
  }

  const tcp_acceptor& acceptor() const noexcept { return acceptor_; }

  void set_peers(std::vector<socket_address> all, std::vector<std::uint32_t> subscriptions) {
    subscriptions_ = std::move(subscriptions);
    addresses_ = std::move(all);
    for (socket_address& next : addresses_) next = with_default_host(next, job_.root_host);
    // A lack of OpenSSL should fail the joining, and not some later call.
    const socket_address& own = addresses_[static_cast<std::size_t>(job_.rank)];
    for (const socket_address& next : addresses_) {
      if (needs_tls(job_.encryption, own, next)) return tls_session::require_support();
    }
  }

  std::size_t send(int peer, std::span<const std::byte> data) {
    link& to_peer = links_[peer];
    return advance(peer, to_peer, to_peer.sent, data, to_peer.sending, senders_.get());
  }

  std::size_t receive(int peer, std::span<std::byte> data) {
    link& to_peer = links_[peer];
    return advance(peer, to_peer, to_peer.received, data, to_peer.receiving, receivers_.get());
  }

  /// It watches all connections, since a peer may be waiting for data that a reset has discarded.
  void wait(std::chrono::nanoseconds limit) {
    std::vector<pollfd> watched;
    for (auto& [peer, to_peer] : links_) watch(to_peer, watched);
    const int event = acceptor_.event();  // the helpers set it too
    watched.push_back({event, POLLIN, 0});
    await_sockets(watched, after(limit));
    eventfd_t count = 0;
    if (watched.back().revents != 0) eventfd_read(event, &count);
    for (const pollfd* next = watched.data(); auto& [peer, to_peer] : links_) {
      repair(peer, to_peer, next);
    }
    accept_all();
  }

 private:
  using substream = tcp_substream;
  using link = tcp_link;

  static bool is_in_use(substream& next) {
    return next.conn || next.is_broken || next.is_dialing();
  }

  /// Appends an entry for each substream in use. `poll` reports an error whatever is asked for.
  static void watch(link& to_peer, std::vector<pollfd>& watched) {
    for (substream& next : to_peer.substreams) {
      if (!is_in_use(next)) continue;
      const short awaited = std::exchange(next.awaited, short{0});
      const bool is_ignored = (awaited == 0 && next.is_draining) || !to_peer.failure.empty() ||
                              (awaited == 0 && to_peer.has_helpers());
      const pollfd entry =
          next.conn ? pollfd{next.conn->descriptor(), awaited, 0} : next.dialing_interest();
      watched.push_back(is_ignored ? pollfd{-1, 0, 0} : entry);
    }
  }

  /// Replaces the connections that have been reset. It takes the entries that `watch` has made.
  void repair(int peer, link& to_peer, const pollfd*& polled) {
    for (std::size_t number = 0; number < substream_layout::substreams; ++number) {
      substream& next = to_peer.substreams[number];
      if (!is_in_use(next)) continue;
      if (((polled++)->revents & POLLERR) != 0 && next.conn && !to_peer.has_helpers()) {
        next.is_draining = next.conn->has_unread_data();
        if (!next.is_draining) next.drop(job_.rank < peer);
      }
      try {
        if (next.is_broken && to_peer.failure.empty()) dial(peer, to_peer, number);
      } catch (const error& cause) {
        to_peer.failure = cause.what();
      }
    }
  }

  /// Two runs gain too little. On the host it takes more, since there the rank's own thread moves
  /// and folds a reduction's pieces, and helpers that are still awake compete with it for the
  /// cores.
  bool is_worth_helpers(std::size_t bytes) const {
    return job_.on_device ? bytes > 2 * substream_layout::run_bytes : bytes >= mebibyte;
  }

  template <class Byte>
  std::size_t advance(int peer, link& to_peer, std::uint64_t& position, std::span<Byte> data,
                      helped_transfer<Byte>& helped, socket_helpers<Byte>* helpers) {
    if (helpers != nullptr && helped.may_start(position) && is_worth_helpers(data.size())) {
      start_helpers(to_peer, position, data, helped, *helpers);
    }
    try {
      if (!to_peer.failure.empty()) throw connection_error(to_peer.failure);
      const std::size_t moved = helped.is_running()
                                    ? collect(peer, to_peer, helped)
                                    : advance_run(peer, to_peer, position, data, helped);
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
  void start_helpers(link& to_peer, std::uint64_t position, std::span<Byte> data,
                     helped_transfer<Byte>& helped, socket_helpers<Byte>& helpers) {
    typename helped_transfer<Byte>::connections connections{};
    for (std::size_t i = 0; i < connections.size(); ++i) {
      std::optional<connection>& conn = to_peer.substreams[i].conn;
      if (!conn) return;
      connections[i] = &*conn;
    }
    helped.start(helpers, connections, position, data, acceptor_.event());
  }

  template <class Byte>
  std::size_t collect(int peer, link& to_peer, helped_transfer<Byte>& helped) {
    try {
      return helped.collect();
    } catch (const connection_error&) {
      if (!to_peer.recall_helpers(job_.rank < peer)) throw;
      return 0;
    }
  }

  template <class Byte>
  std::size_t advance_run(int peer, link& to_peer, std::uint64_t position, std::span<Byte> data,
                          const helped_transfer<Byte>& helped) {
    const std::size_t number = substream_layout::substream_at(position);
    const std::size_t run = lesser(data.size(), substream_layout::rest_of_run(position));
    if (helped.recalled_at(number) > position) {
      return lesser(run, helped.recalled_at(number) - position);
    }
    substream& current = to_peer.substreams[number];
    if (!current.conn && (job_.rank < peer || current.is_broken)) dial(peer, to_peer, number);
    if (!current.conn && job_.rank > peer) accept_all();
    if (!current.conn) return 0;
    try {
      const std::size_t moved = move_bytes(*current.conn, data.first(run));
      if (moved == 0) current.awaited = static_cast<short>(current.awaited | readiness_for<Byte>);
      return moved;
    } catch (const connection_error& cause) {
      // Only the first thread to use a socket hears of its reset, and that may have been a helper.
      to_peer.recall_helpers(job_.rank < peer);
      if (current.conn && !cause.is_reset()) throw;
      if (current.conn) current.drop(job_.rank < peer);
      return 0;
    }
  }

  secret key_of(int rank) const { return derive(job_.secret, concat("tcp ", rank)); }

  void dial(int peer, link& to_peer, std::size_t number) {
    const auto index = static_cast<std::size_t>(peer);
    to_peer.substreams[number].advance_dial({*io_, addresses_[index], subscriptions_[index],
                                             key_of(peer), job_.encryption, job_.rank, peer, number,
                                             to_peer.totals_of(number)});
  }

  void accept_all() {
    while (std::optional<listener::accepted> next = acceptor_.take()) {
      const int peer = next->hello.rank;
      if (peer >= 0 && peer < job_.size && peer != job_.rank && next->hello.number >= 0) {
        accept(peer, links_[peer], *next);
      }
    }
  }

  void accept(int peer, link& to_peer, listener::accepted& made) const {
    to_peer.recall_helpers(job_.rank < peer);
    const std::size_t number = substream::number_of(made.hello);
    substream& current = to_peer.substreams[number];
    const int generation = substream::generation_of(made.hello);
    // A higher rank reports a reset of the current connection, and a lower one brings the next.
    const bool is_new = peer > job_.rank
                            ? generation == current.generation && current.conn
                            : generation > current.generation || !current.has_been_open;
    if (!is_new) return;
    const auto [sent, received] = to_peer.totals_of(number);
    const bool has_lost_data = peer < job_.rank && static_cast<std::uint32_t>(made.hello.nonce) !=
                                                       substream::totals{received, sent}.digest();
    if (has_lost_data) {
      to_peer.failure = "the connection was reset with data in flight";
    } else if (peer < job_.rank) {
      current.adopt(std::move(made.conn), made.hello);
    } else {
      current.drop(true);
    }
  }

  transport::context job_;
  std::vector<socket_address> addresses_;
  std::vector<std::uint32_t> subscriptions_;
  std::shared_ptr<socket_context> io_ = socket_context::for_polling();
  tcp_acceptor acceptor_;

  // Null if the rank has too few cores for them.
  std::shared_ptr<socket_helpers<const std::byte>> senders_;
  std::shared_ptr<socket_helpers<std::byte>> receivers_;

  std::unordered_map<int, link> links_;
};

}  // namespace plenum::detail

namespace plenum::transport {

tcp::address tcp::open(const context& job) {
  sockets_.reset(new detail::tcp_sockets(job));
  address mine;
  mine.where_ = sockets_->acceptor().address();
  mine.subscription_ = sockets_->acceptor().subscription();
  return mine;
}

void tcp::meet(std::span<const address> all) {
  std::vector<detail::socket_address> plain;
  std::vector<std::uint32_t> subscriptions;
  for (const address& next : all) {
    plain.push_back(next.where_);
    subscriptions.push_back(next.subscription_);
  }
  sockets_->set_peers(std::move(plain), std::move(subscriptions));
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
