#pragma once

#include <plenum/channel/detail/one_sided.hpp>
#include <plenum/core/error.hpp>
#include <plenum/detail/bootstrap/rendezvous.hpp>
#include <plenum/detail/net/broken_link.hpp>
#include <plenum/detail/net/network.hpp>
#include <plenum/detail/net/proxy.hpp>
#include <plenum/detail/shm/island.hpp>
#include <plenum/detail/trace/timeline.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/detail/util/deadline.hpp>
#include <plenum/detail/util/secret.hpp>
#include <plenum/detail/util/table.hpp>
#include <plenum/memory/region.hpp>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

namespace plenum::detail {

/// What the rank's `proxy` does for a window. It sends this rank's requests in order, and meanwhile
/// stores whatever its peers send. It touches only host memory.
class window_proxy final : proxy_task {
 public:
  static std::size_t fifo_bytes(int ranks) {
    return sizeof(proxy_fifo) + static_cast<std::size_t>(ranks) * sizeof(packet);
  }

  /// `peers` are in other islands, and each of them must list this rank as its peer.
  window_proxy(rendezvous& world, std::shared_ptr<island> members, const std::vector<int>& peers,
               region data, region words, region fifo)
      : island_(std::move(members)),
        data_(std::move(data)),
        words_(std::move(words)),
        fifo_memory_(std::move(fifo)),
        connections_(island_->peer_table().size()),
        peers_(peers),
        network_(world, *island_,
                 derive(island_->peer_table().key(), world.all_gather(random_secret())[0])) {
    for (const int peer : peers) connections_[peer] = std::make_unique<connection>();
    if (peers.empty()) return;
    network_.register_memory(data_, network::owner::program);
    service_.emplace(*island_, static_cast<proxy_task&>(*this));
  }

  /// A socket that is closed with unread bytes drops those that it has yet to send. So the proxy
  /// sends `close` after its last request, and waits for the peers to answer.
  ~window_proxy() {
    closing_ = true;
    if (!service_) return;
    (*service_)->wake();
    poll_until(deadline::max(), [this] { return has_ended_.load(); });
  }

  proxy_fifo* fifo() const noexcept { return start_of<proxy_fifo>(fifo_memory_); }

 private:
  using kind = work_request::kind;

  /// A request in transit: first its header, and then its body.
  struct transfer {
    enum class stage { done, unposted, posted };

    stage reached = stage::done;
    work_request header = {};
    std::int64_t began = 0;
    network::request of_header = {};
    network::request of_body = {};

    bool is_pending() const { return reached != stage::done; }
  };
  using stage = transfer::stage;

  struct connection {
    transfer out;
    transfer in{stage::unposted};
    std::vector<packet> packets;  ///< Packets are received here, since a transport may tear them.
    bool sent_close = false;
    bool received_close = false;
  };

  found poll() noexcept override {
    if (has_ended_) return found::nothing;
    if (island_->error_state().failed()) return end();
    const bool is_closing = closing_;
    const bool has_requests = start_next_request();
    is_used_ = is_used_ || has_requests || is_closing;
    if (!is_due()) return found::possible_work;
    std::size_t moved = 0;
    for (const int peer : peers_) moved += progress(peer, is_closing && !has_requests);
    if (moved != 0) {
      is_used_ = true;
      report_activity();
    }
    if (is_closing) {
      if (moved != 0 || close_by_ == deadline::max()) close_by_ = after(std::chrono::seconds(2));
      if (has_passed(close_by_) || is_closed()) return end();
    }
    return moved != 0 ? found::progress : found::possible_work;
  }

  /// Many programs register NCCL windows only for their collectives, which a poll of every peer in
  /// each round would slow down. So an unused window looks only now and then.
  bool is_due() {
    if (is_used_) return true;
    if (!has_passed(next_look_)) return false;
    next_look_ = after(std::chrono::milliseconds(1));
    return true;
  }

  /// A request may come from this rank at any time, which would not end a transport's sleep.
  bool wait(std::chrono::nanoseconds /*limit*/) noexcept override { return false; }

  found end() noexcept {
    network_.close();
    has_ended_ = true;
    return found::nothing;
  }

  bool is_closed() const {
    return std::ranges::all_of(peers_, [this](int peer) {
      const connection& to = *connections_[peer];
      return to.sent_close && to.received_close && !to.out.is_pending();
    });
  }

  /// Starts the next request once the previous one has been sent. False if the queue is empty.
  bool start_next_request() {
    for (; current_ == nullptr || !current_->out.is_pending(); current_ = begin(next_slot())) {
      if (std::exchange(has_request_, false)) {
        std::atomic_ref(fifo()->completed).store(++completed_);
        island_->backoff_wait().notify();
      }
      current_ = nullptr;
      if (std::atomic_ref(next_slot().sequence).load() != completed_ + 1) return false;
    }
    return true;
  }

  proxy_fifo::slot& next_slot() const { return fifo()->slots[completed_ % proxy_fifo::capacity]; }

  /// Returns the request's connection, or null if the peer has closed it and freed its window.
  connection* begin(const proxy_fifo::slot& next) {
    has_request_ = true;
    connection& to = *connections_[next.request.peer];
    if (to.sent_close) return nullptr;
    to.out = {stage::unposted, next.request, now()};
    return &to;
  }

  const region& area_of(const work_request& request) const {
    return request.moves == kind::data ? data_ : words_;
  }

  std::size_t progress(int peer, bool is_leaving) {
    connection& to = *connections_[peer];
    if ((is_leaving || to.received_close) && !to.sent_close && !to.out.is_pending()) {
      to.out = {stage::unposted};
      to.sent_close = true;
    }
    try {
      return send(peer, to) + receive(peer, to);
    } catch (const std::exception& cause) {
      if (!to.sent_close && !to.received_close) report_broken_link(*island_, peer, cause);
      to.out.reached = stage::done;
      to.sent_close = to.received_close = true;
      return 0;
    }
  }

  std::int64_t now() const {
    return island_->error_state().timeline() == nullptr ? 0 : timeline::now();
  }

  void trace(activity what, int peer, const transfer& done) const {
    if (done.began == 0 || done.header.moves == kind::close) return;
    island_->error_state().timeline()->end(what, peer, done.header.bytes, done.began);
  }

  std::size_t send(int peer, connection& to) {
    transfer& out = to.out;
    if (!out.is_pending()) return 0;
    if (std::exchange(out.reached, stage::posted) == stage::unposted) {
      out.of_header = network_.post(peer, raw_bytes(&std::as_const(out.header)));
      out.of_body = network_.post(peer, source_of(out.header));
    }
    std::size_t moved = network::test(out.of_header);
    if (out.of_header.is_pending()) return moved;
    moved += network::test(out.of_body);
    if (out.of_body.is_pending()) return moved;
    out.reached = stage::done;
    trace(activity::send, peer, out);
    return moved;
  }

  std::size_t receive(int peer, connection& from) {
    if (from.received_close) return 0;
    transfer& in = from.in;
    if (std::exchange(in.reached, stage::posted) == stage::unposted) {
      in.of_header = network_.post(peer, raw_bytes(&in.header));
    }
    std::size_t moved = 0;
    if (in.of_header.is_pending()) {
      moved = network::test(in.of_header);
      if (in.of_header.is_pending()) return moved;
      in.of_body = network_.post(peer, destination_for(from));
      in.began = now();
    }
    moved += network::test(in.of_body);
    if (!in.of_body.is_pending()) deliver(peer, from);
    return moved;
  }

  std::span<const std::byte> source_of(const work_request& request) const {
    if (request.moves == kind::value || request.moves == kind::close) return {};
    return {area_of(request).memory.get() + request.from, request.bytes};
  }

  std::span<std::byte> destination_for(connection& from) const {
    const work_request& request = from.in.header;
    const std::size_t bytes = request.moves == kind::value ? sizeof(packet) : request.bytes;
    const std::size_t room = area_of(request).size;
    const bool is_aligned =
        request.moves == kind::data || (request.to | bytes) % sizeof(packet) == 0;
    if (request.moves > kind::close || request.to > room || bytes > room - request.to ||
        !is_aligned) {
      throw error(errc::peer_lost, "it sent bytes that are no put");
    }
    if (request.moves == kind::data) return {data_.memory.get() + request.to, bytes};
    from.packets.resize(request.moves == kind::words ? bytes / sizeof(packet) : 0);
    return std::as_writable_bytes(std::span(from.packets));
  }

  void deliver(int peer, connection& from) const {
    const work_request& request = from.in.header;
    auto* const words = start_of<packet>(words_);
    std::size_t word = request.to / sizeof(packet);
    if (request.moves == kind::close) {
      from.received_close = true;
      std::atomic_ref(fifo()->closed_peers()[peer]).store(1);
    } else if (request.moves == kind::value) {
      std::atomic_ref(words[word]).store(request.from);
    } else if (request.moves == kind::words) {
      for (const packet next : from.packets) {
        std::atomic_ref(words[word++]).store(next, std::memory_order_release);
      }
    }
    trace(activity::receive, peer, from.in);
    from.in.reached = stage::unposted;
  }

  void report_activity() const {
    show_proxy_activity(*island_);
    island_->backoff_wait().show_progress();
    island_->backoff_wait().notify();
  }

  std::shared_ptr<island> island_;
  region data_;
  region words_;
  region fifo_memory_;
  table<std::unique_ptr<connection>> connections_;
  std::vector<int> peers_;
  network network_;  // closed before the memory that it uses is freed

  packet completed_ = 0;
  bool has_request_ = false;
  connection* current_ = nullptr;
  bool is_used_ = false;
  deadline next_look_ = after({});
  deadline close_by_ = deadline::max();
  std::atomic<bool> closing_ = false;
  std::atomic<bool> has_ended_ = false;
  std::optional<proxy::service> service_;
};

}  // namespace plenum::detail
