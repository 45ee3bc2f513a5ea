#pragma once

#include <plenum/detail/bootstrap/rendezvous.hpp>
#include <plenum/detail/call/call.hpp>
#include <plenum/detail/comm/remote_fifos.hpp>
#include <plenum/detail/net/broken_link.hpp>
#include <plenum/detail/net/network.hpp>
#include <plenum/detail/net/peer_stall.hpp>
#include <plenum/detail/net/proxy.hpp>
#include <plenum/detail/net/proxy_fifo_end.hpp>
#include <plenum/detail/net/proxy_memory.hpp>
#include <plenum/detail/shm/island.hpp>
#include <plenum/detail/trace/timeline.hpp>
#include <plenum/detail/util/secret.hpp>
#include <plenum/detail/util/table.hpp>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace plenum::detail {

/// Carries a device rank's messages to and from other islands, through a `proxy_fifo_end` for each
/// peer and direction that it has used.
///
/// A send ends once it is in its FIFO, and a graph may never launch its receive. So a late peer or
/// a broken connection is an error only while a kernel waits for that peer.
class message_proxy final : public remote_fifos, proxy_task {
 public:
  /// The private words that the kernels' ends need.
  static std::size_t state_words(int ranks) {
    return 2 * static_cast<std::size_t>(ranks) * fifo_end::readers;
  }

  /// All ranks of the job construct it together.
  message_proxy(rendezvous& world, std::shared_ptr<island> members, proxy_memory& memory,
                packet* states, const fifo_shape& shape)
      : island_(std::move(members)),
        memory_(memory),
        states_(states),
        shape_(shape),
        lanes_(2 * job_.size()),
        network_(world, *island_, derive(job_.key(), "device messages")) {}

  bool is_idle() const { return !service_.has_unsent_data(); }

  const fifo_shape& shape() const noexcept override { return shape_; }
  std::string_view transport_name() const noexcept override { return network_.transport_name(); }

  const fifo_end& expect(const call& message, std::size_t slots) override {
    const int index = 2 * message.peer + (message.sends ? 1 : 0);
    if (!lanes_[index]) add_lane(index, message);
    lane& used = *lanes_[index];
    if (message.signature.captured) {
      used.has_graphs = true;
    } else {
      used.expected += slots;
    }
    service_->wake();
    return used.fifo.kernels_end();
  }

 private:
  struct lane {
    lane(proxy_fifo_end end, island& members) : fifo(std::move(end)), stall(members) {}

    proxy_fifo_end fifo;
    peer_stall stall;
    std::atomic<std::uint64_t> expected = 0;  ///< The slots of the messages that are not captured.
    std::atomic<bool> has_graphs = false;
    std::exception_ptr failure = nullptr;  ///< What the transport has thrown.
    std::int64_t began = 0;                ///< When the first of `traced_bytes` moved.
    std::size_t traced_bytes = 0;
  };

  void add_lane(int index, const call& message) {
    const fifo_end kernels{.state = states_ + static_cast<std::size_t>(index) * fifo_end::readers,
                           .peer = job_.wait_name(message.peer),
                           .sends = message.sends};
    // Allocating may wait for kernels, so it must not hold up the proxy.
    const auto between_polls = [&](const auto& change) { service_->between_polls(change); };
    region flags = memory_.for_flags(proxy_fifo_end::control_bytes(shape_));
    region data = memory_.for_data(network_, proxy_fifo_end::data_bytes(shape_), message.sends,
                                   between_polls);
    lanes_[index] = std::make_unique<lane>(
        proxy_fifo_end(shape_, std::move(flags), std::move(data), message.peer, kernels), *island_);
    between_polls([&] { used_.push_back(lanes_[index].get()); });
  }

  bool has_unsent_data() const noexcept override {
    return std::ranges::any_of(used_, [&](const lane* next) {
      return next->fifo.sends() && next->fifo.demand() > 0 && !next->failure &&
             !island_->is_gone(next->fifo.peer());
    });
  }

  void flush() noexcept override { network_.flush(); }

  found poll() noexcept override {
    memory_.prepare_thread();
    found most = found::nothing;
    for (lane* const next : used_) {
      if (!errors_.failed()) most = std::max(most, poll(*next));
    }
    if (!errors_.failed()) return most;
    network_.abandon();
    for (lane* const next : used_) next->stall.restart();
    return found::nothing;
  }

  found poll(lane& next) {
    proxy_fifo_end& fifo = next.fifo;
    const bool is_expected = fifo.position() < next.expected || fifo.demand() > 0;
    if (!is_expected && !next.has_graphs) return found::nothing;
    if (advance(next)) return found::progress;
    if (!fifo.is_awaited()) {
      next.stall.restart();
      return is_expected && !next.failure ? found::pending_work : found::possible_work;
    }
    show_proxy_activity(*island_);
    if (next.failure) report(next);
    next.stall.check(fifo.peer(), [&] { return name_message(fifo); });
    return found::pending_work;
  }

  bool advance(lane& next) {
    const std::uint64_t before = next.fifo.position();
    std::size_t moved = 0;
    attempt(next, [&] { moved = next.fifo.advance(network_); });
    if (moved == 0 && next.fifo.position() == before) return false;
    next.stall.restart();
    show_proxy_activity(*island_);
    island_->backoff_wait().show_progress();
    if (timeline* const trace = errors_.timeline()) {
      if (next.traced_bytes == 0) next.began = timeline::now();
      next.traced_bytes += moved;
      if (next.fifo.position() == before) return true;
      trace->end(next.fifo.sends() ? activity::send : activity::receive, next.fifo.peer(),
                 std::exchange(next.traced_bytes, 0), next.began);
    }
    return true;
  }

  template <class Use>
  void attempt(lane& next, const Use& use_transport) const noexcept {
    try {
      if (!next.failure) use_transport();
    } catch (const std::exception& cause) {
      next.failure = std::current_exception();
      // A send may have ended already, and then no kernel would ever wait to hear of this.
      if (is_own_fault(cause)) report(next);
    }
  }

  void report(const lane& broken) const {
    try {
      std::rethrow_exception(broken.failure);
    } catch (const std::exception& cause) {
      report_broken_link(*island_, broken.fifo.peer(), cause);
    }
  }

  /// The rank's last message of a FIFO, as far as its flight record has that.
  std::string name_message(const proxy_fifo_end& fifo) const {
    const call_history history = errors_.history_of(island_->island_rank());
    const auto part = fifo.sends() ? call_entry::role::sender : call_entry::role::receiver;
    const auto* const end = history.calls + history.count;
    const auto* const last = std::find_if(history.calls, end, [&](const call_entry& next) {
      return next.part == part && std::cmp_equal(next.number, fifo.peer());
    });
    return concat("for rank ", fifo.peer(), fifo.sends() ? " to receive a " : " to send a ",
                  last == end ? "message" : to_string(last->call));
  }

  bool wait(std::chrono::nanoseconds limit) noexcept override {
    const auto waits = [](const lane* next) { return next->fifo.is_posted() && !next->failure; };
    const auto first = std::ranges::find_if(used_, waits);
    if (first == used_.end() || errors_.failed()) return false;
    attempt(**first, [&] { network_.wait((*first)->fifo.peer(), limit); });
    return true;
  }

  std::shared_ptr<island> island_;
  const peer_table& job_ = island_->peer_table();
  error_state& errors_ = island_->error_state();
  proxy_memory& memory_;
  packet* states_;
  fifo_shape shape_;
  table<std::unique_ptr<lane>> lanes_;  ///< At twice the peer, plus 1 for a send.

  // These belong to the proxy's thread.
  std::vector<lane*> used_;
  network network_;  // closed before the memory that it uses is freed

  proxy::service service_{*island_, *this};
};

}  // namespace plenum::detail
