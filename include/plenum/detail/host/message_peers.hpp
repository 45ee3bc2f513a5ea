#pragma once

#include <plenum/detail/comm/rank.hpp>
#include <plenum/detail/host/message.hpp>
#include <plenum/detail/host/message_connection.hpp>
#include <plenum/detail/host/message_link.hpp>
#include <plenum/detail/host/pending_messages.hpp>
#include <plenum/detail/host/ring_link.hpp>
#include <plenum/detail/util/table.hpp>

#include <cstddef>
#include <memory>
#include <span>
#include <utility>
#include <vector>

namespace plenum::detail {

/// A rank's connections for host messages, and the pending messages that use them. A connection is
/// *active* while a message needs it or it has something to write, and only then is it polled.
class message_peers {
 public:
  message_peers(rank_state& rank, std::byte* shared)
      : job_(rank.peers()),
        rings_(rank.island(), shared),
        connections_(rank.size()),
        pending_(rank.error_state().timeline()) {}

  void attach(std::unique_ptr<message_link> network) noexcept { network_ = std::move(network); }

  ring_link& rings() noexcept { return rings_; }
  message_link* network() const noexcept { return network_.get(); }
  message_link& link_to(int peer) { return job_.in_my_island(peer) ? rings_ : *network_; }

  /// The connection with `peer`, which is made on first use.
  message_connection& operator[](int peer) {
    std::unique_ptr<message_connection>& known = connections_[peer];
    if (!known) {
      known = std::make_unique<message_connection>(link_to(peer), peer, job_.in_my_island(peer));
    }
    return *known;
  }
  bool is_known(int peer) const noexcept { return connections_[peer] != nullptr; }

  const std::vector<message_connection*>& active() const noexcept { return active_; }
  pending_messages& pending() noexcept { return pending_; }
  const pending_messages& pending() const noexcept { return pending_; }

  /// Whether some receive from any source has not been matched.
  bool has_wildcards() const noexcept { return wildcards_ != 0; }

  /// Notes that a pending message needs its peer, or all peers.
  void use(const host_message& added) {
    ++(added.peer == any_source ? wildcards_ : activate(added.peer).users);
  }

  /// Gives a receive the peer whose message it has matched.
  void bind(host_message& receive, int sender) {
    if (std::exchange(receive.peer, sender) != any_source) return;
    --wildcards_;
    ++activate(sender).users;
  }

  void note_result(host_message& own, const envelope& head) {
    const bool crosses = own.peer != job_.rank() && !own.is_probe;
    own.result = {
        .algorithm = head.type == envelope::kind::eager ? algorithm::packets : algorithm::direct,
        .transport = link_to(own.peer).transport_name(),
        .steps = crosses ? 1U : 0U,
        .bytes = crosses ? head.call.bytes() : 0};
    if (own.call->sends) return;
    own.result.peer = own.peer;
    own.result.tag = head.call.root;
    own.result.count = head.call.count;
  }

  /// The owner of `ended` may destroy it at once.
  void finish(host_message& ended) {
    --(ended.peer == any_source ? wildcards_ : (*this)[ended.peer].users);
    pending_.finish(ended);
  }

  void push(int peer, const envelope& head, std::span<const std::byte> payload = {}) {
    message_connection& to = activate(peer);
    to.outbox.push(head, payload);
    write_to(to);
  }

  /// Returns whether anything has moved.
  bool write_to(message_connection& with) {
    return !with.outbox.is_empty() &&
           with.outbox.flush([this](host_message& sent) { finish(sent); });
  }

  void deactivate_idle() { std::erase_if(active_, deactivate_if_idle); }

  /// The same for the newest alone, in constant time.
  void deactivate_newest_if_idle() {
    if (!active_.empty() && deactivate_if_idle(active_.back())) active_.pop_back();
  }

  /// Drops what has not been written, and fails all pending messages.
  void fail_all() noexcept {
    for (message_connection* const next : active_) next->outbox.clear();
    active_.clear();
    pending_.fail_all();
  }

 private:
  message_connection& activate(int peer) {
    message_connection& with = (*this)[peer];
    if (!with.is_active) active_.push_back(&with);
    with.is_active = true;
    return with;
  }

  static bool deactivate_if_idle(message_connection* with) {
    with->is_active = with->users != 0 || !with->outbox.is_empty();
    return !with->is_active;
  }

  const peer_table& job_;
  ring_link rings_;
  table<std::unique_ptr<message_connection>> connections_;
  std::vector<message_connection*> active_;
  pending_messages pending_;
  int wildcards_ = 0;
  std::unique_ptr<message_link> network_;  // closed before the memory that it uses is freed
};

}  // namespace plenum::detail
