#pragma once

#include <plenum/core/stats.hpp>
#include <plenum/detail/call/call.hpp>
#include <plenum/detail/comm/growing_region.hpp>
#include <plenum/detail/comm/remote_fifos.hpp>
#include <plenum/detail/device/entry_points.cuh>
#include <plenum/detail/device/kernels/send_recv.cuh>
#include <plenum/detail/device/launch_site.cuh>
#include <plenum/detail/device/message_plan.hpp>
#include <plenum/memory/device_memory.cuh>

#include <cuda_runtime.h>

#include <algorithm>
#include <cstddef>
#include <utility>
#include <vector>

namespace plenum::detail {

/// Gets one rank's messages onto its GPU, any number of them in one kernel. It waits for no peer.
class message_launcher {
 public:
  explicit message_launcher(launch_site& site) : site_(site) {
    params_.shapes[0] = site.chosen().fifo;
  }

  /// `fifos` must live for as long as messages are added.
  void reach_other_islands(remote_fifos& fifos) noexcept {
    remote_ = &fifos;
    params_.shapes[1] = fifos.shape();
  }

  /// Adds a message with a peer to the next launch.
  void add(const call& message) {
    const int peer = name_of(message.peer);
    const bool is_remote = peer >= site_.rank().island_size();
    const fifo_shape& shape = params_.shapes[is_remote ? 1 : 0];
    fifo_message next{entry_of(message, true), message.sends
                                                   ? const_cast<std::byte*>(message.buffers.input)
                                                   : message.buffers.output};
    next.digest = message.signature.digest();
    next.method = shape.method_for(next.bytes(), message.signature.algorithm);
    next.chunks = shape.chunks(next.bytes(), next.method);
    // A receiver cannot know whether it will read an announced message in place.
    std::size_t teams = next.method == fifo_method::announced && !message.sends
                            ? ceil_div(next.bytes(), team_bytes)
                            : lesser(next.chunks, shape.slots);
    if (next.method == fifo_method::announced && message.sends) {
      if (const auto shared = site_.share(message, next.buffer, next.bytes())) {
        next.mapped = site_.address_at(peer, *shared);
        teams = 1;
      }
    }
    if (is_remote) {
      add(message, peer, next, lesser(teams, remote_teams), &remote_->expect(message, next.chunks));
      done_.algorithm = algorithm::pairwise;
      done_.transport = remote_->transport_name();
    } else {
      add(message, peer, next, teams);
    }
    if (done_.transport.empty()) {
      done_.algorithm =
          next.method == fifo_method::packets ? algorithm::packets : algorithm::direct;
    }
    done_.steps = 1;
    done_.bytes += next.bytes();
  }

  /// Adds a message of the rank to itself.
  void add(const call& send, const call& receive) {
    const fifo_message copy{entry_of(receive, true), receive.buffers.output, send.buffers.input};
    add(receive, site_.rank().island_rank(), copy, ceil_div(copy.bytes(), team_bytes));
  }

  bool is_empty() const noexcept { return added_.empty(); }

  /// Launches the messages that have been added, and forgets them.
  stats launch(cudaStream_t stream) {
    const call& first = *first_;
    form_queues();
    const unsigned limit = std::min(site_.most_blocks(first), site_.chosen().shape.stripes);
    const message_grid grid =
        share_teams(teams_, std::min(limit, std::exchange(most_blocks_, ~0U)));
    unsigned first_team = 0;
    for (std::size_t i = 0; i < queues_.size(); ++i) {
      queues_[i].teams = teams_[i];
      queues_[i].first_team = std::exchange(first_team, first_team + teams_[i]);
    }

    params_.queues = static_cast<int>(queues_.size());
    params_.team_threads = grid.team_threads;
    params_.used_bytes =
        sizeof(params_) - decltype(params_.messages)::unused_bytes(messages_.size());
    stats done = std::exchange(done_, {algorithm::direct});
    if (done.transport.empty()) done.transport = site_.rank().island().transport_name();
    done.launches = 1 + fill_tables(stream);
    first.kernels->messages.launch({grid.blocks, grid.threads, stream, 0, first.may_start_early},
                                   site_.context_of(first), params_);
    return done;
  }

  std::size_t held_bytes() const noexcept { return overflow_.held_bytes(); }

 private:
  /// What a team should have to copy in place.
  static constexpr std::size_t team_bytes = 16 * kibibyte;

  /// Enough for one direction of PCIe.
  static constexpr std::size_t remote_teams = 16;

  struct added_message {
    fifo_message message;
    int queue;  ///< Twice the peer's `wait_name`, plus 1 for a send.
    int index;
    unsigned teams;
    const fifo_end* remote;
  };

  int name_of(int peer) const {
    return remote_ == nullptr ? peer : site_.rank().peers().wait_name(peer);
  }

  void add(const call& made, int peer, fifo_message message, std::size_t teams,
           const fifo_end* remote = nullptr) {
    if (added_.empty()) first_ = &made;
    // A launch notes one file.
    if (made.site.file_name() != first_->site.file_name()) message.entry.line = 0;
    if (const int limit = made.signature.max_blocks; limit != 0) {
      most_blocks_ = std::min(most_blocks_, static_cast<unsigned>(limit));
    }
    constexpr std::size_t more_than_any_gpu = 4096;
    added_.push_back({message, 2 * peer + (made.sends ? 1 : 0), static_cast<int>(added_.size()),
                      static_cast<unsigned>(std::clamp<std::size_t>(teams, 1, more_than_any_gpu)),
                      remote});
  }

  void form_queues() {
    std::sort(added_.begin(), added_.end(), [](const added_message& a, const added_message& b) {
      return a.queue != b.queue ? a.queue < b.queue : a.index < b.index;
    });
    messages_.clear();
    queues_.clear();
    teams_.clear();
    for (int last_queue = nobody; const added_message& next : added_) {
      const auto index = static_cast<int>(messages_.size());
      if (std::exchange(last_queue, next.queue) != next.queue) {
        const int peer = next.queue / 2;
        message_queue& queue = queues_.emplace_back();
        queue.end.peer = peer;
        if (next.remote != nullptr) {
          queue.end = *next.remote;
        } else if (peer != site_.rank().island_rank()) {
          queue.end = site_.workspace().fifo_with(peer, next.queue % 2 == 1);
        }
        queue.first_message = index;
        teams_.push_back(0);
      }
      messages_.push_back(next.message);
      queues_.back().last_message = index + 1;
      teams_.back() = std::max(teams_.back(), next.teams);
    }
    added_.clear();
  }

  /// Returns how many kernels that has taken, which is none for up to `inline_ranks` messages.
  std::size_t fill_tables(cudaStream_t stream) {
    const std::size_t queue_bytes = queues_.size() * sizeof(message_queue);
    std::byte* room = nullptr;
    if (messages_.size() > inline_ranks) {
      room = overflow_.reserve(
          queue_bytes + messages_.size() * sizeof(fifo_message),
          [&](std::size_t bytes) { return allocate_uncleared(site_.rank().device(), bytes); });
    }
    const device_workspace& memory = site_.workspace();
    return memory.fill(params_.of_ends, queues_.data(), params_.queues, stream, room) +
           memory.fill(params_.messages, messages_.data(), static_cast<int>(messages_.size()),
                       stream, room == nullptr ? room : room + queue_bytes);
  }

  launch_site& site_;
  remote_fifos* remote_ = nullptr;  ///< Null in a job of one island.
  growing_region overflow_;

  // These keep their memory from launch to launch.
  std::vector<added_message> added_;
  std::vector<fifo_message> messages_;
  std::vector<message_queue> queues_;
  std::vector<unsigned> teams_;
  message_launch params_;

  const call* first_ = nullptr;
  unsigned most_blocks_ = ~0U;
  stats done_{algorithm::direct};
};

}  // namespace plenum::detail
