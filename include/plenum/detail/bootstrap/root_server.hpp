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
#include <cstdint>
#include <exception>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <utility>
#include <vector>

namespace plenum::detail {

/// Serves one rendezvous, on a thread that ends with it.
class root_server {
 public:
  /// Returns the address on which it listens. If there is a `standing`, it waits for ranks only
  /// while that lives. `name_key` is that of `root`.
  static socket_address start(const socket_address& where, const secret& key,
                              const std::shared_ptr<const void>& standing = nullptr,
                              const std::optional<secret>& name_key = {}) {
    auto server = std::make_unique<root_server>(where, key, name_key);
    if (standing) server->standing_ = standing;
    const socket_address bound = server->listener_->address();
    std::thread([owned = std::move(server)] { owned->serve(); }).detach();
    return bound;
  }

  root_server(const socket_address& where, const secret& key,
              const std::optional<secret>& name_key) {
    const auto note = [this, name_key](const auth_hello& said) {
      if (name_key && said.proves(*name_key) && said.rank >= 0 && said.rank < most_ranks) {
        rejected_.try_emplace(said.rank, after(grace));
      }
    };
    listener_ = std::make_unique<listener>(context_, where, key,
                                           house_rules{.challenges = true, .on_wrong_key = note});
  }

 private:
  struct member {
    connection line;
    int rank;
    bool is_beside_me;
  };

  void serve() noexcept {
    try {
      admit_all();
      while (forward_round()) {
      }
    } catch (const error& cause) {
      dismiss(cause);
    } catch (const std::exception& cause) {
      dismiss(error(errc::system, concat("the rendezvous failed: ", cause.what())));
    }
  }

  void admit_all() {
    while (members_.empty() || std::cmp_less(members_.size(), size_)) {
      if (std::optional<listener::accepted> next = listener_->admit()) {
        register_memory(std::move(*next));
      } else if (has_passed(limit_)) {
        throw absence();
      } else if (standing_ && standing_->expired()) {
        throw error(errc::peer_lost, "a rank was lost before it could join");
      } else {
        check_rejected();
        std::vector<pollfd> sockets;
        listener_->watch(sockets);
        await_sockets(sockets, standing_ ? after(std::chrono::milliseconds(20)) : limit_);
      }
    }
    listener_.reset();
  }

  /// Nobody is to wait out the timeout for a rank whose key differs. A stranger may guess the job's
  /// name, though, so the real rank still gets a moment to come.
  void check_rejected() const {
    for (const auto& [rank, limit] : rejected_) {
      if (rank >= size_ || island_size_.contains(rank) || !has_passed(limit)) continue;
      throw error(errc::mismatch,
                  concat("rank ", rank, " came with another key than rank 0: ", differing_keys),
                  {rank});
    }
  }

  void register_memory(listener::accepted next) {
    const auto [rank, size, nonce, proof] = next.said;
    member& joined = members_.emplace_back(member{std::move(next.line), rank, false});
    introduction about{0};
    joined.line.receive_all(&about, sizeof(about), after(grace));
    if (about.version != introduction::this_version) {
      throw error(errc::mismatch,
                  concat("rank ", rank, " was built with another version of plenum"), {rank});
    }
    joined.is_beside_me = about.process == process_identity();
    timeout_ = std::min(timeout_, std::chrono::duration<double>(about.timeout_seconds));
    limit_ = std::min(limit_, after(timeout_));

    if (size > most_ranks)
      throw_invalid_argument("a communicator has at most ", most_ranks, " ranks, not ", size);
    if (members_.size() == 1) size_ = size;
    if (size != size_ || rank < 0 || rank >= size) {
      throw error(errc::mismatch,
                  concat("rank ", rank, " joined as one of ", size, " ranks, but rank ",
                         members_.front().rank, " as one of ", size_),
                  {rank});
    }
    if (!island_size_.emplace(rank, members_.size() - 1).second) {
      throw error(errc::mismatch, concat("two processes joined as rank ", rank), {rank});
    }
  }

  error absence() const {
    std::vector<int> absent;
    for (int rank = 0; rank < size_ && absent.size() < std::size(serialized_error{}.blamed);
         ++rank) {
      if (!island_size_.contains(rank)) absent.push_back(rank);
    }
    return {errc::timeout,
            concat(name_ranks(absent), " did not join within ", name_duration(timeout_)), absent};
  }

  /// False after the last.
  bool forward_round() {
    limit_ = after(timeout_);
    const std::vector<frame> parts = hear_all();
    frame gathered;
    for (const auto& [rank, island_rank] : island_size_) {
      const frame& heard = parts[island_rank];
      gathered.type = heard.type;
      gathered.data += heard.data;
    }
    each_member(
        [&](member& next) { blame(next, [&] { return gathered.send(next.line, limit_); }); });
    return gathered.type == frame::kind::round;
  }

  /// In the order in which they speak: some may be waiting for one that has left.
  std::vector<frame> hear_all() {
    std::vector<frame> parts(members_.size());
    const bool in_time = attend_each(
        [&](std::size_t island_rank) { parts[island_rank] = hear(members_[island_rank]); });
    if (in_time) return parts;
    std::vector<int> silent;
    for (const auto& [rank, island_rank] : island_size_) {
      if (sockets_[island_rank].fd >= 0) silent.push_back(rank);
    }
    throw silence_of(silent);
  }

  /// Calls `visit(island_rank)` once for each member, when it has spoken or left. False if time
  /// runs out.
  template <class Visit>
  bool attend_each(const Visit& visit) {
    sockets_.clear();
    for (member& next : members_) sockets_.push_back({next.line.descriptor(), POLLIN, 0});
    for (std::size_t left = sockets_.size(); left != 0;) {
      if (has_passed(limit_)) return false;
      await_sockets(sockets_, limit_);
      for (std::size_t island_rank = 0; island_rank < sockets_.size(); ++island_rank) {
        if (std::exchange(sockets_[island_rank].revents, short{0}) == 0) continue;
        sockets_[island_rank].fd = -1;
        --left;
        visit(island_rank);
      }
    }
    return true;
  }

  frame hear(member& next) const {
    frame heard;
    blame(next, [&] {
      std::optional<frame> arrived = frame::receive(next.line, rendezvous::most_bytes, limit_);
      if (arrived) heard = std::move(*arrived);
      return arrived.has_value();
    });
    if (heard.type == frame::kind::failure) throw heard.failure();
    return heard;
  }

  template <class Talk>
  void blame(const member& next, const Talk& in_time) const {
    try {
      if (in_time()) return;
    } catch (const error& cause) {
      throw error(errc::peer_lost,
                  concat("rank ", next.rank, " left while joining: ", cause.what()), {next.rank});
    }
    throw silence_of({next.rank});
  }

  error silence_of(const std::vector<int>& ranks) const {
    return {
        errc::timeout,
        concat(name_ranks(ranks), " fell silent for ", name_duration(timeout_), " while joining"),
        ranks};
  }

  /// The ranks of this process come last: once they have their answer, it may exit.
  template <class Visit>
  void each_member(const Visit& visit) {
    for (const bool beside_me : {false, true}) {
      for (member& next : members_) {
        if (next.is_beside_me == beside_me) visit(next);
      }
    }
  }

  void dismiss(const error& cause) noexcept {
    listener_.reset();
    const frame news = frame::of(cause);
    const deadline limit = after(grace);
    each_member([&](member& next) { news.offer(next.line, limit); });
    // Closing with unread data would reset the connection, and the verdict could be lost.
    for (member& next : members_) {
      try {
        std::byte unread[256];
        while (next.line.receive_all(unread, sizeof(unread), limit) && !has_passed(limit)) {
        }
      } catch (const error&) {  // NOLINT(bugprone-empty-catch): it has closed its end.
      }
    }
  }

  socket_context context_;
  std::unique_ptr<listener> listener_;
  std::optional<std::weak_ptr<const void>> standing_;
  std::vector<member> members_;
  std::map<int, std::size_t> island_size_;
  std::map<int, deadline> rejected_;  ///< Ranks that knew the job's name, but not its key.
  std::vector<pollfd> sockets_;
  int size_ = 0;
  std::chrono::duration<double> timeout_ = std::chrono::duration<double>::max();
  deadline limit_ = deadline::max();
};

}  // namespace plenum::detail
