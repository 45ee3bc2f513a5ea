#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/bootstrap/rendezvous.hpp>
#include <plenum/detail/socket/address.hpp>
#include <plenum/detail/socket/auth.hpp>
#include <plenum/detail/socket/connection.hpp>
#include <plenum/detail/socket/frame.hpp>
#include <plenum/detail/socket/frame_connection.hpp>
#include <plenum/detail/socket/listener.hpp>
#include <plenum/detail/util/deadline.hpp>
#include <plenum/detail/util/secret.hpp>
#include <plenum/detail/util/table.hpp>

#include <poll.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace plenum::detail {

/// The connections that carry heartbeats and failures between ranks, separate from their data.
///
/// They form a star around the coordinator: the lowest rank that is neither gone nor silent. A link
/// to a silent rank is kept, since the rank may resume. If a link ends without a `departure` frame,
/// its rank has died.
class control_network {
 public:
  using seconds = std::chrono::duration<double>;

  /// Receives a rank's frame. An `auth_response` frame announces a new link.
  using frame_handler = std::function<void(int, const frame&)>;

  /// If all ranks are on `one_host`, they use Unix sockets.
  control_network(rendezvous& world, const secret& key, bool one_host)
      : rank_(world.rank()), key_(key), peers_(world.size()) {
    const rendezvous::addresses hosts = world.hosts();
    listener_ = std::make_unique<listener>(
        context_,
        one_host ? abstract_address(random_secret()[0]) : listener::any_port_of(hosts.local),
        key_of(rank_));
    for (int rank = 0; const socket_address& where : world.all_gather(listener_->address())) {
      peers_[rank++].address = with_default_host(where, hosts.root);
    }
  }

  int rank() const noexcept { return rank_; }
  int size() const noexcept { return peers_.size(); }

  /// Grows with the job, so that the coordinator receives at most 10,000 heartbeats a second.
  seconds heartbeat_interval() const { return seconds(std::max(0.1, 1e-4 * size())); }

  bool is_gone(int rank) const noexcept { return peers_[rank].is_gone; }
  void mark_gone(int rank) noexcept { peers_[rank].is_gone = true; }

  /// Never chooses `rank` as the coordinator again.
  void rule_out_as_coordinator(int rank) noexcept { peers_[rank].is_ruled_out = true; }

  bool is_linked(int rank) const { return peers_[rank].is_linked; }

  /// The time since the rank's last frame, or else since the first attempt to connect to it.
  seconds silence_of(int rank) const {
    return peers_[rank].last_heard == deadline() ? seconds() : now_ - peers_[rank].last_heard;
  }
  bool is_silent(int rank) const { return silence_of(rank) > longest_pause(); }

  int coordinator() const noexcept { return coordinator_; }
  bool is_coordinator() const noexcept { return coordinator_ == rank_; }

  /// Appends the sockets to poll before the next `step`.
  void watch(std::vector<pollfd>& sockets) {
    for (auto& [rank, next] : links_) sockets.push_back(next.conn.interest());
    if (listener_ && link_error_.empty()) listener_->watch(sockets);
  }

  /// Delivers the frames that have arrived, and makes any missing links. It does not block.
  void step(const frame_handler& on_frame) {
    const deadline before = std::exchange(now_, after({}));
    if (now_ - before > longest_pause() / 2) discount_pause(now_ - before);
    read_all(on_frame);
    if (!listener_) return;
    link_error_.clear();
    try {
      while (std::optional<listener::accepted> next = listener_->try_accept()) {
        accept_link(std::move(*next), on_frame);
      }
      find_coordinator(on_frame);
    } catch (const error& cause) {
      link_error_ = cause.what();
    }
  }

  /// Why the last `step` could not make a link, such as a lack of descriptors. The next one
  /// retries.
  const std::string& link_error() const noexcept { return link_error_; }

  /// Unless `is_secret`, it also uses a link that the other end has not authenticated yet.
  void send(int rank, const frame& message, bool is_secret = true) {
    const auto [first, last] = links_.equal_range(rank);
    auto best = std::find_if(first, last, [](auto& next) { return next.second.is_open; });
    if (best == last && !is_secret) best = first;
    if (best != last) best->second.conn.post(message.encode());
  }

  /// Skips heartbeats to a rank that has stopped replying, to keep room in its socket buffer for
  /// more important frames.
  void broadcast(const frame& message) {
    constexpr int most_unanswered = 30;
    const std::string bytes = message.encode();
    for (auto& [rank, next] : links_) {
      const bool is_skipped =
          message.type == frame::kind::heartbeat && next.unanswered >= most_unanswered;
      if (!next.is_open || is_skipped) continue;
      if (message.type == frame::kind::heartbeat) ++next.unanswered;
      next.conn.post(bytes);
    }
  }

  /// Sends `failure` over every current and future link that has not carried a failure yet.
  void broadcast_failure(const frame& failure) {
    failure_ = failure.encode();
    for (auto& [rank, next] : links_) send_failure(next);
  }

  void stop_listening() noexcept { listener_.reset(); }

  /// Announces this rank's departure, then waits briefly for the peers to close first. Closing with
  /// unread data resets the connection, which could discard the announcement.
  void leave() {
    stop_listening();
    const std::string departure = frame::of(frame::kind::departure, rank_).encode();
    for (auto& [rank, next] : links_) next.conn.post(departure);
    const deadline limit = after(std::chrono::milliseconds(250));
    const auto is_awaited = [this](auto& next) { return !is_silent(next.first); };
    while (std::any_of(links_.begin(), links_.end(), is_awaited) && !has_passed(limit)) {
      std::vector<pollfd> sockets;
      watch(sockets);
      await_sockets(sockets, limit);
      read_all([](int /*rank*/, const frame& /*message*/) {});
    }
    links_.clear();
  }

 private:
  struct peer {
    socket_address address;
    deadline last_heard;
    deadline next_attempt;
    bool is_linked = false;
    bool is_gone = false;
    bool is_ruled_out = false;
  };

  struct link {
    frame_connection conn;
    auth_hello hello;
    bool is_open = false;  ///< Whether the other end has authenticated.
    bool knows_failure = false;
    int unanswered = 0;
  };

  seconds longest_pause() const { return std::max(seconds(1), 4 * heartbeat_interval()); }
  secret key_of(int rank) const { return derive(key_, concat("control ", rank)); }

  /// Time in which this process did not run must not count as silence of its peers.
  void discount_pause(seconds pause) {
    for (peer& next : peers_) {
      if (next.last_heard != deadline()) next.last_heard += pause;
    }
  }

  void read_all(const frame_handler& on_frame) {
    std::vector<pollfd> sockets;
    for (auto& [rank, next] : links_) sockets.push_back(next.conn.interest());
    poll(sockets.data(), sockets.size(), 0);
    auto next = links_.begin();
    for (const pollfd& socket : sockets) {
      const bool is_alive = socket.revents == 0 || read(next->first, next->second, on_frame);
      next = is_alive ? std::next(next) : links_.erase(next);
    }
  }

  /// Returns false if the link has ended.
  bool read(int rank, link& from, const frame_handler& on_frame) {
    const frame departure = frame::of(frame::kind::departure, rank);
    from.conn.flush();
    try {
      while (const std::optional<frame> message = from.conn.next()) {
        if (!from.is_open &&
            (message->type != frame::kind::auth_response ||
             message->as<std::uint64_t>() != from.hello.auth_response(key_of(rank)))) {
          on_frame(rank, departure);  // another program now has the rank's port
          return false;
        }
        peers_[rank].last_heard = now_;
        from.unanswered = 0;
        from.knows_failure = from.knows_failure || message->type == frame::kind::failure;
        if (!from.is_open) open(rank, from);
        on_frame(rank, *message);
        if (message->type == departure.type && message->data == departure.data) return false;
      }
      return true;
    } catch (const connection_error& cause) {
      if (from.is_open) on_frame(rank, frame::of(frame::kind::death, rank));
      if (!from.is_open && cause.is_refusal()) on_frame(rank, departure);
    } catch (const error&) {
      on_frame(rank, from.is_open ? frame::of(frame::kind::death, rank) : departure);
    }
    return false;
  }

  void open(int rank, link& made) {
    made.is_open = peers_[rank].is_linked = true;
    peers_[rank].last_heard = now_;
    send_failure(made);
  }

  void send_failure(link& to) {
    if (to.is_open && !failure_.empty() && !std::exchange(to.knows_failure, true)) {
      to.conn.post(failure_);
    }
  }

  void accept_link(listener::accepted next, const frame_handler& on_frame) {
    const int rank = next.hello.rank;
    // Two ranks may connect to each other at the same time, which makes at most two links.
    if (rank < 0 || rank >= size() || rank == rank_ || links_.count(rank) >= 2) return;
    link& made =
        links_.emplace(rank, link{frame_connection(std::move(next.conn)), next.hello})->second;
    const frame reply =
        frame::of(frame::kind::auth_response, next.hello.auth_response(key_of(rank_)));
    made.conn.post(reply.encode());
    open(rank, made);
    on_frame(rank, reply);
  }

  void find_coordinator(const frame_handler& on_frame) {
    while (first_alive_ < rank_ && is_gone(first_alive_)) ++first_alive_;
    int found = first_alive_;
    for (; found < rank_; ++found) {
      connect_to(found, on_frame);
      if (!is_gone(found) && !is_silent(found) && !peers_[found].is_ruled_out) break;
    }
    if (std::exchange(coordinator_, found) != found) coordinator_since_ = now_;
    // A rank that has not connected to the new coordinator may be gone too, so connect to it.
    if (!is_coordinator() || rank_ == 0 || now_ - coordinator_since_ < heartbeat_interval()) return;
    for (int rank = rank_ + 1; rank < size(); ++rank) connect_to(rank, on_frame);
  }

  void connect_to(int rank, const frame_handler& on_frame) {
    peer& other = peers_[rank];
    if (other.is_gone || other.is_linked || now_ < other.next_attempt || links_.contains(rank)) {
      return;
    }
    if (other.last_heard == deadline()) other.last_heard = now_;
    other.next_attempt = now_ + std::min(silence_of(rank), longest_pause());
    try {
      const auth_hello hello = auth_hello::of(key_of(rank), rank_, 0);
      links_
          .emplace(rank, link{frame_connection(connection::dial(context_, other.address)), hello})
          ->second.conn.post({reinterpret_cast<const char*>(&hello), sizeof(hello)});
    } catch (const connection_error& cause) {
      if (cause.is_refusal()) on_frame(rank, frame::of(frame::kind::departure, rank));
    }
  }

  int rank_;
  secret key_;
  table<peer> peers_;
  socket_context context_;
  std::unique_ptr<listener> listener_;
  std::multimap<int, link> links_;
  std::string failure_;
  std::string link_error_;
  deadline now_ = after({});
  int first_alive_ = 0;
  int coordinator_ = 0;
  deadline coordinator_since_;
};

}  // namespace plenum::detail
