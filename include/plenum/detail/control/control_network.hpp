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
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace plenum::detail {

/// The links over which ranks hear of each other's health, apart from their data.
///
/// Every rank is linked to the hub: the lowest rank that is neither gone nor silent. A link to a
/// silent rank stays, since that may wake. One that ends without a word of departure is a death.
class control_network {
 public:
  using seconds = std::chrono::duration<double>;

  /// Takes a frame from a rank. `auth_response` stands for a new link.
  using frame_handler = std::function<void(int, const frame&)>;

  /// The ranks of `one_host` need no network.
  control_network(rendezvous& world, const secret& key, bool one_host)
      : rank_(world.rank()), key_(key), peers_(world.size()) {
    const rendezvous::addresses hosts = world.hosts();
    listener_ = std::make_unique<listener>(context_,
                                           one_host ? socket_address::abstract(random_secret()[0])
                                                    : listener::any_port_of(hosts.local),
                                           key_of(rank_));
    for (int rank = 0; const socket_address& where : world.all_gather(listener_->address())) {
      peers_[rank++].address = where.or_at(hosts.root);
    }
  }

  int rank() const noexcept { return rank_; }
  int size() const noexcept { return peers_.size(); }

  /// It grows with the job, so that the hub hears at most 10,000 beats a second.
  seconds beat_interval() const { return seconds(std::max(0.1, 1e-4 * size())); }

  bool is_gone(int rank) const noexcept { return peers_[rank].is_gone; }
  void mark_gone(int rank) noexcept { peers_[rank].is_gone = true; }

  /// Never takes the rank for the hub again.
  void pass_over(int rank) noexcept { peers_[rank].is_passed_over = true; }

  bool is_linked(int rank) const { return peers_[rank].is_linked; }

  /// Since the rank was last heard, or else first called.
  seconds silence_of(int rank) const {
    return peers_[rank].heard == deadline() ? seconds() : now_ - peers_[rank].heard;
  }
  bool is_silent(int rank) const { return silence_of(rank) > longest_pause(); }

  int coordinator() const noexcept { return coordinator_; }
  bool is_coordinator() const noexcept { return coordinator_ == rank_; }

  /// Adds the sockets whose readiness `attend` waits for.
  void watch(std::vector<pollfd>& sockets) {
    for (auto& [rank, next] : links_) sockets.push_back(next.line.interest());
    if (listener_ && shortage_.empty()) listener_->watch(sockets);
  }

  /// Passes on what has arrived, and makes the links that are wanted. It does not block.
  void attend(const frame_handler& hear) {
    const deadline before = std::exchange(now_, after({}));
    if (now_ - before > longest_pause() / 2) forgive_silence(now_ - before);
    read_all(hear);
    if (!listener_) return;
    shortage_.clear();
    try {
      while (std::optional<listener::accepted> next = listener_->admit())
        welcome(std::move(*next), hear);
      find_coordinator(hear);
    } catch (const error& cause) {
      shortage_ = cause.what();
    }
  }

  /// Why it could make no link last time, such as for lack of descriptors. It will try again.
  const std::string& shortage() const noexcept { return shortage_; }

  /// A link that the rank has yet to answer will do for what is no secret.
  void send(int rank, const frame& news, bool is_secret = true) {
    const auto [first, last] = links_.equal_range(rank);
    auto best = std::find_if(first, last, [](auto& next) { return next.second.is_open; });
    if (best == last && !is_secret) best = first;
    if (best != last) best->second.line.post(news.encode());
  }

  /// Beats stop where they go unanswered, so that a stopped rank's socket keeps room for news.
  void broadcast(const frame& news) {
    constexpr int most_unanswered = 30;
    const std::string bytes = news.encode();
    for (auto& [rank, next] : links_) {
      const bool is_spam = news.type == frame::kind::beat && next.unanswered >= most_unanswered;
      if (!next.is_open || is_spam) continue;
      if (news.type == frame::kind::beat) ++next.unanswered;
      next.line.post(bytes);
    }
  }

  /// Sends a failure over every link, present or future, that has carried none.
  void spread(const frame& failure) {
    failure_ = failure.encode();
    for (auto& [rank, next] : links_) pass_failure(next);
  }

  void stop_listening() noexcept { listener_.reset(); }

  /// Waits a moment for the peers to hang up first: closing on unread data could cost them these
  /// last words.
  void leave() {
    stop_listening();
    const std::string farewell = frame::of(frame::kind::departure, rank_).encode();
    for (auto& [rank, next] : links_) next.line.post(farewell);
    const deadline limit = after(std::chrono::milliseconds(250));
    const auto is_awaited = [this](auto& next) { return !is_silent(next.first); };
    while (std::any_of(links_.begin(), links_.end(), is_awaited) && !has_passed(limit)) {
      std::vector<pollfd> sockets;
      watch(sockets);
      await_sockets(sockets, limit);
      read_all([](int /*rank*/, const frame& /*news*/) {});
    }
    links_.clear();
  }

 private:
  struct peer {
    socket_address address;
    deadline heard;
    deadline next_call;
    bool is_linked = false;
    bool is_gone = false;
    bool is_passed_over = false;
  };

  struct link {
    frame_connection line;
    auth_hello hello;
    bool is_open = false;  ///< Whether the other end has shown the secret.
    bool knows_failure = false;
    int unanswered = 0;
  };

  seconds longest_pause() const { return std::max(seconds(1), 4 * beat_interval()); }
  secret key_of(int rank) const { return derive(key_, concat("mesh ", rank)); }

  /// For time in which this rank itself did not run.
  void forgive_silence(seconds pause) {
    for (peer& next : peers_) {
      if (next.heard != deadline()) next.heard += pause;
    }
  }

  void read_all(const frame_handler& hear) {
    std::vector<pollfd> sockets;
    for (auto& [rank, next] : links_) sockets.push_back(next.line.interest());
    poll(sockets.data(), sockets.size(), 0);
    auto next = links_.begin();
    for (const pollfd& socket : sockets) {
      const bool lasts = socket.revents == 0 || read(next->first, next->second, hear);
      next = lasts ? std::next(next) : links_.erase(next);
    }
  }

  /// False if the link has ended.
  bool read(int rank, link& from, const frame_handler& hear) {
    const frame departure = frame::of(frame::kind::departure, rank);
    from.line.flush();
    try {
      while (const std::optional<frame> news = from.line.next()) {
        if (!from.is_open &&
            (news->type != frame::kind::auth_response ||
             news->as<std::uint64_t>() != from.hello.auth_response(key_of(rank)))) {
          hear(rank, departure);  // another program has its port by now
          return false;
        }
        peers_[rank].heard = now_;
        from.unanswered = 0;
        from.knows_failure = from.knows_failure || news->type == frame::kind::failure;
        if (!from.is_open) open(rank, from);
        hear(rank, *news);
        if (news->type == departure.type && news->data == departure.data) return false;
      }
      return true;
    } catch (const broken_line& cause) {
      if (from.is_open) hear(rank, frame::of(frame::kind::death, rank));
      if (!from.is_open && cause.is_refusal()) hear(rank, departure);
    } catch (const error&) {
      hear(rank, from.is_open ? frame::of(frame::kind::death, rank) : departure);
    }
    return false;
  }

  void open(int rank, link& made) {
    made.is_open = peers_[rank].is_linked = true;
    peers_[rank].heard = now_;
    pass_failure(made);
  }

  void pass_failure(link& to) {
    if (to.is_open && !failure_.empty() && !std::exchange(to.knows_failure, true)) {
      to.line.post(failure_);
    }
  }

  void welcome(listener::accepted next, const frame_handler& hear) {
    const int rank = next.said.rank;
    // Two ranks may call each other at once, but no more than that.
    if (rank < 0 || rank >= size() || rank == rank_ || links_.count(rank) >= 2) return;
    link& made =
        links_.emplace(rank, link{frame_connection(std::move(next.line)), next.said})->second;
    const frame reply =
        frame::of(frame::kind::auth_response, next.said.auth_response(key_of(rank_)));
    made.line.post(reply.encode());
    open(rank, made);
    hear(rank, reply);
  }

  void find_coordinator(const frame_handler& hear) {
    while (first_alive_ < rank_ && is_gone(first_alive_)) ++first_alive_;
    int found = first_alive_;
    for (; found < rank_; ++found) {
      call(found, hear);
      if (!is_gone(found) && !is_silent(found) && !peers_[found].is_passed_over) break;
    }
    if (std::exchange(coordinator_, found) != found) coordinator_since_ = now_;
    // A rank that does not follow to a new hub may be gone too.
    if (!is_coordinator() || rank_ == 0 || now_ - coordinator_since_ < beat_interval()) return;
    for (int rank = rank_ + 1; rank < size(); ++rank) call(rank, hear);
  }

  void call(int rank, const frame_handler& hear) {
    peer& other = peers_[rank];
    if (other.is_gone || other.is_linked || now_ < other.next_call || links_.contains(rank)) return;
    if (other.heard == deadline()) other.heard = now_;
    other.next_call = now_ + std::min(silence_of(rank), longest_pause());
    try {
      const auth_hello hello = auth_hello::of(key_of(rank), rank_, 0);
      links_
          .emplace(rank, link{frame_connection(connection::dial(context_, other.address)), hello})
          ->second.line.post({reinterpret_cast<const char*>(&hello), sizeof(hello)});
    } catch (const broken_line& cause) {
      if (cause.is_refusal()) hear(rank, frame::of(frame::kind::departure, rank));
    }
  }

  int rank_;
  secret key_;
  table<peer> peers_;
  socket_context context_;
  std::unique_ptr<listener> listener_;
  std::multimap<int, link> links_;
  std::string failure_;
  std::string shortage_;
  deadline now_ = after({});
  int first_alive_ = 0;
  int coordinator_ = 0;
  deadline coordinator_since_;
};

}  // namespace plenum::detail
