#pragma once

#include <plenum/detail/call/extents.hpp>
#include <plenum/detail/control/control_network.hpp>
#include <plenum/detail/socket/frame.hpp>
#include <plenum/detail/util/rank_set.hpp>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <memory>
#include <unordered_map>
#include <utility>
#include <vector>

namespace plenum::detail {

/// One communicator's view of the control network, in the numbers of its own ranks.
///
/// The ranks link up in a star around the *coordinator*: the lowest rank that is neither lost nor
/// silent. A rank is *lost* once it has left or seems to have died, and is then not waited for. It
/// is *gone* if that is certain, and only then does it lose its vote in a `shrink`.
class control_channel {
 public:
  using seconds = control_network::seconds;

  /// `nodes` has the node of each rank.
  control_channel(std::shared_ptr<control_network> network, control_network::channel_id id,
                  int rank, std::vector<int> nodes)
      : network_(std::move(network)), id_(id), rank_(rank), nodes_(std::move(nodes)) {
    for (int other = 0; other < size(); ++other) ranks_[node_of(other)] = other;
  }

  const std::shared_ptr<control_network>& network() const noexcept { return network_; }
  control_network::channel_id id() const noexcept { return id_; }
  int rank() const noexcept { return rank_; }
  int size() const noexcept { return static_cast<int>(nodes_.size()); }
  int node_of(int rank) const noexcept { return nodes_[static_cast<std::size_t>(rank)]; }

  /// `nobody` if the node has no rank in this communicator.
  int rank_of(int node) const {
    const auto found = ranks_.find(node);
    return found == ranks_.end() ? nobody : found->second;
  }

  seconds now() const noexcept { return network_->now(); }
  seconds heartbeat_interval() const { return network_->heartbeat_interval(); }

  bool is_lost(int rank) const noexcept { return lost_.has(rank); }
  const rank_set& gone() const noexcept { return gone_; }
  void mark_lost(int rank) { lost_.add(rank); }
  void mark_gone(int rank) { gone_.add(rank); }

  /// Never chooses `rank` as the coordinator again.
  void rule_out_as_coordinator(int rank) { ruled_out_.add(rank); }

  /// Null if there is none.
  control_link* link_to(int rank) const { return network_->find(node_of(rank)); }
  void reach(int rank) const { network_->reach(node_of(rank)); }

  bool is_linked(int rank) const { return link_to(rank) != nullptr && link_to(rank)->is_open(); }

  seconds silence_of(int rank) const {
    return link_to(rank) == nullptr ? seconds() : link_to(rank)->silence();
  }
  bool is_silent(int rank) const {
    return silence_of(rank) > std::max(seconds(1), 4 * heartbeat_interval());
  }

  int coordinator() const noexcept { return coordinator_; }
  bool is_coordinator() const noexcept { return coordinator_ == rank_; }

  /// Chooses the coordinator anew, and asks for the links that this rank then needs.
  void find_coordinator() {
    while (first_alive_ < rank_ && is_lost(first_alive_)) ++first_alive_;
    int found = rank_;
    for (int rank = first_alive_; rank < rank_; ++rank) {
      if (is_lost(rank)) continue;
      reach(rank);
      if (is_silent(rank) || ruled_out_.has(rank)) continue;
      found = std::min(found, rank);
      // A rank that refuses is most likely dead, so the next is tried meanwhile.
      if (!link_to(rank)->is_refused()) break;
    }
    if (std::exchange(coordinator_, found) != found) coordinator_since_ = now();
    // A rank that has not come to the new coordinator may be lost too, so reach for it.
    if (is_coordinator() && rank_ != 0 && now() - coordinator_since_ >= heartbeat_interval() &&
        !std::exchange(has_reached_all_, true)) {
      for (int rank = rank_ + 1; rank < size(); ++rank) reach(rank);
    }
  }

  void send(int rank, const frame& message) const { network_->send(node_of(rank), id_, message); }

  /// Calls `visit(rank, link)` for each rank to which there is a link.
  template <class Visit>
  void for_each_link(const Visit& visit) const {
    for (auto& [node, link] : network_->links()) {
      if (const int rank = rank_of(node); rank != nobody) visit(rank, link);
    }
  }

  void broadcast(const frame& message) const {
    for_each_link([&](int rank, const control_link& /*link*/) { send(rank, message); });
  }

 private:
  std::shared_ptr<control_network> network_;
  control_network::channel_id id_;
  int rank_;
  std::vector<int> nodes_;
  std::unordered_map<int, int> ranks_;
  rank_set lost_;
  rank_set gone_;
  rank_set ruled_out_;
  int first_alive_ = 0;
  int coordinator_ = 0;
  seconds coordinator_since_{};
  bool has_reached_all_ = false;
};

}  // namespace plenum::detail
