#pragma once

#include <plenum/core/error.hpp>
#include <plenum/core/options.hpp>
#include <plenum/detail/bootstrap/identity.hpp>
#include <plenum/detail/bootstrap/rendezvous.hpp>
#include <plenum/detail/socket/address.hpp>
#include <plenum/detail/socket/connection.hpp>
#include <plenum/detail/socket/frame.hpp>
#include <plenum/detail/socket/listener.hpp>
#include <plenum/detail/util/serialized_error.hpp>
#include <plenum/detail/util/text.hpp>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <exception>
#include <map>
#include <memory>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

namespace plenum::detail {

/// Serves one rendezvous on a detached thread: it accepts a connection from every rank, then relays
/// all-gather rounds between them. If anything fails, it sends the error to all ranks.
class root_server {
 public:
  /// Returns the address on which the server listens. If `keep_alive` is given, the server stops
  /// waiting for ranks once that is destroyed. For `name_key`, see `root::name_key`.
  static socket_address start(const socket_address& where, const secret& key,
                              const std::shared_ptr<const void>& keep_alive = nullptr,
                              const std::optional<secret>& name_key = {}) {
    auto server = std::make_unique<root_server>(where, key, name_key);
    if (keep_alive) server->keep_alive_ = keep_alive;
    const socket_address bound = server->listener_->address();
    std::thread([owned = std::move(server)] { owned->serve(); }).detach();
    return bound;
  }

  root_server(const socket_address& where, const secret& key,
              const std::optional<secret>& name_key) {
    const auto on_wrong_key = [this, name_key](const auth_hello& hello) {
      if (name_key && hello.proves(*name_key) && hello.rank >= 0 && hello.rank < most_ranks) {
        rejected_.try_emplace(hello.rank, after(reply_timeout));
      }
    };
    listener_ = std::make_unique<listener>(
        context_, where, key,
        listener_policy{.uses_challenge = true, .on_wrong_key = on_wrong_key});
  }

 private:
  struct member {
    connection conn;
    int rank;
    bool is_same_process;
  };

  void serve() noexcept {
    try {
      accept_all();
      while (forward_round()) {
      }
    } catch (const error& cause) {
      broadcast_failure(cause);
    } catch (const std::exception& cause) {
      broadcast_failure(error(errc::system, concat("the rendezvous failed: ", cause.what())));
    }
  }

  void accept_all() {
    while (members_.empty() || std::cmp_less(members_.size(), size_)) {
      if (std::optional<listener::accepted> next = listener_->try_accept()) {
        add_member(std::move(*next));
      } else if (has_passed(limit_)) {
        throw absence_error();
      } else if (keep_alive_ && keep_alive_->expired()) {
        throw error(errc::peer_lost, "a rank was lost before it could join");
      } else {
        check_rejected();
        std::vector<pollfd> sockets;
        listener_->watch(sockets);
        await_sockets(sockets, keep_alive_ ? after(std::chrono::milliseconds(20)) : limit_);
      }
    }
    listener_.reset();
  }

  /// Fails early if a rank came with the wrong key, so that nobody waits for the whole timeout. An
  /// outsider could guess the job's name, so the real rank still gets a moment to connect.
  void check_rejected() const {
    for (const auto& [rank, limit] : rejected_) {
      if (rank >= size_ || index_of_.contains(rank) || !has_passed(limit)) continue;
      throw error(errc::mismatch,
                  concat("rank ", rank, " came with another key than rank 0: ", differing_keys),
                  {rank});
    }
  }

  void add_member(listener::accepted next) {
    const auto [rank, size, nonce, proof] = next.hello;
    member& joined = members_.emplace_back(member{std::move(next.conn), rank, false});
    join_request request{0};
    joined.conn.receive_all(&request, sizeof(request), after(reply_timeout));
    if (request.version != join_request::this_version) {
      throw error(errc::mismatch,
                  concat("rank ", rank, " was built with another version of plenum"), {rank});
    }
    joined.is_same_process = request.process == process_identity();
    timeout_ = std::min(timeout_, std::chrono::duration<double>(request.timeout_seconds));
    limit_ = std::min(limit_, after(timeout_));

    if (size > most_ranks) {
      throw_invalid_argument("a communicator has at most ", most_ranks, " ranks, not ", size);
    }
    if (members_.size() == 1) size_ = size;
    if (size != size_ || rank < 0 || rank >= size) {
      throw error(errc::mismatch,
                  concat("rank ", rank, " joined as one of ", size, " ranks, but rank ",
                         members_.front().rank, " as one of ", size_),
                  {rank});
    }
    if (!index_of_.emplace(rank, members_.size() - 1).second) {
      throw error(errc::mismatch, concat("two processes joined as rank ", rank), {rank});
    }
  }

  error absence_error() const {
    std::vector<int> absent;
    for (int rank = 0; rank < size_ && absent.size() < std::size(serialized_error{}.blamed);
         ++rank) {
      if (!index_of_.contains(rank)) absent.push_back(rank);
    }
    return {errc::timeout,
            concat(name_ranks(absent), " did not join within ", name_duration(timeout_)), absent};
  }

  /// Relays one all-gather. Returns false after the last one.
  bool forward_round() {
    limit_ = after(timeout_);
    const std::vector<frame> parts = receive_round();
    frame gathered;
    for (const auto& [rank, index] : index_of_) {
      const frame& part = parts[index];
      gathered.type = part.type;
      gathered.data += part.data;
    }
    for_each_member([&](member& next) {
      exchange_with(next, [&] { return gathered.send(next.conn, limit_); });
    });
    return gathered.type == frame::kind::round;
  }

  /// Reads in order of arrival, not of rank: a rank may be late because it waits for one that died.
  std::vector<frame> receive_round() {
    std::vector<frame> parts(members_.size());
    const bool in_time =
        for_each_ready([&](std::size_t index) { parts[index] = receive_from(members_[index]); });
    if (in_time) return parts;
    std::vector<int> silent;
    for (const auto& [rank, index] : index_of_) {
      if (sockets_[index].fd >= 0) silent.push_back(rank);
    }
    throw silence_error(silent);
  }

  /// Calls `visit(index)` once for each member, when it has sent data or closed its connection.
  /// Returns false on a timeout.
  template <class Visit>
  bool for_each_ready(const Visit& visit) {
    sockets_.clear();
    for (member& next : members_) sockets_.push_back({next.conn.descriptor(), POLLIN, 0});
    for (std::size_t left = sockets_.size(); left != 0;) {
      if (has_passed(limit_)) return false;
      await_sockets(sockets_, limit_);
      for (std::size_t index = 0; index < sockets_.size(); ++index) {
        if (std::exchange(sockets_[index].revents, short{0}) == 0) continue;
        sockets_[index].fd = -1;
        --left;
        visit(index);
      }
    }
    return true;
  }

  frame receive_from(member& next) const {
    frame part;
    exchange_with(next, [&] {
      std::optional<frame> arrived = frame::receive(next.conn, rendezvous::most_bytes, limit_);
      if (arrived) part = std::move(*arrived);
      return arrived.has_value();
    });
    if (part.type == frame::kind::failure) throw part.failure();
    return part;
  }

  /// Runs `in_time`, which talks to `next`. Blames that rank if it throws or returns false.
  template <class Talk>
  void exchange_with(const member& next, const Talk& in_time) const {
    try {
      if (in_time()) return;
    } catch (const error& cause) {
      throw error(errc::peer_lost,
                  concat("rank ", next.rank, " left while joining: ", cause.what()), {next.rank});
    }
    throw silence_error({next.rank});
  }

  error silence_error(const std::vector<int>& ranks) const {
    return {
        errc::timeout,
        concat(name_ranks(ranks), " fell silent for ", name_duration(timeout_), " while joining"),
        ranks};
  }

  /// Visits this process's ranks last: once they have their reply, the process may exit.
  template <class Visit>
  void for_each_member(const Visit& visit) {
    for (const bool same_process : {false, true}) {
      for (member& next : members_) {
        if (next.is_same_process == same_process) visit(next);
      }
    }
  }

  void broadcast_failure(const error& cause) noexcept {
    listener_.reset();
    const frame failure = frame::of(cause);
    const deadline limit = after(reply_timeout);
    for_each_member([&](member& next) { failure.try_send(next.conn, limit); });
    // Closing a socket with unread data resets the connection, which could discard the error.
    for (member& next : members_) {
      try {
        std::byte unread[256];
        while (next.conn.receive_all(unread, sizeof(unread), limit) && !has_passed(limit)) {
        }
      } catch (const error&) {  // NOLINT(bugprone-empty-catch): the rank has closed its end.
      }
    }
  }

  socket_context context_;
  std::unique_ptr<listener> listener_;
  std::optional<std::weak_ptr<const void>> keep_alive_;
  std::vector<member> members_;
  std::map<int, std::size_t> index_of_;  ///< Maps a rank to its place in `members_`.
  std::map<int, deadline> rejected_;     ///< Ranks that knew the job's name, but not its key.
  std::vector<pollfd> sockets_;
  int size_ = 0;
  std::chrono::duration<double> timeout_ = std::chrono::duration<double>::max();
  deadline limit_ = deadline::max();
};

}  // namespace plenum::detail
