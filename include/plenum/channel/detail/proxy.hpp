#pragma once

#include <plenum/channel/detail/one_sided.hpp>
#include <plenum/core/error.hpp>
#include <plenum/detail/bootstrap/rendezvous.hpp>
#include <plenum/detail/net/broken_link.hpp>
#include <plenum/detail/shm/island.hpp>
#include <plenum/detail/trace/timeline.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/detail/util/deadline.hpp>
#include <plenum/detail/util/secret.hpp>
#include <plenum/detail/util/table.hpp>
#include <plenum/memory/region.hpp>
#include <plenum/transport/detail/erased.hpp>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <span>
#include <thread>
#include <utility>
#include <vector>

namespace plenum::detail {

/// The proxy thread of a window. It sends this rank's requests in order, and meanwhile stores
/// whatever its peers send. It touches only host memory, and makes no CUDA call.
class window_proxy {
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
        transports_(island_->open_transports(
            world, derive(island_->peer_table().key(), world.all_gather(random_secret())[0]))) {
    for (const int peer : peers) {
      connections_[peer] = std::make_unique<connection>();
      connections_[peer]->transport =
          transports_[island_->peer_table().message_transport_index(peer)].get();
    }
    if (!peers.empty()) thread_ = std::thread([this] { serve(); });
  }

  window_proxy(const window_proxy&) = delete;
  window_proxy& operator=(const window_proxy&) = delete;

  /// A socket that is closed with unread bytes drops those that it has yet to send. So the thread
  /// sends `close` after its last request, and waits for the peers' threads to answer.
  ~window_proxy() {
    closing_ = true;
    if (thread_.joinable()) thread_.join();
  }

  proxy_fifo* fifo() const noexcept { return start_of<proxy_fifo>(fifo_memory_); }

 private:
  using kind = work_request::kind;

  /// A request in transit: first its header, and then its body.
  template <class Byte>
  struct transfer {
    work_request header;
    std::size_t header_left = 0;
    std::span<Byte> body;
    std::int64_t began = 0;

    bool is_pending() const { return header_left != 0 || !body.empty(); }
    std::span<Byte> rest_of_header() { return raw_bytes(&header).last(header_left); }
  };

  struct connection {
    open_transport* transport = nullptr;
    transfer<const std::byte> out;
    transfer<std::byte> in{{}, sizeof(work_request), {}};
    std::vector<packet> packets;  ///< Packets are received here, since a transport may tear them.
    bool sent_close = false;
    bool received_close = false;
  };

  void serve() noexcept {
    constexpr std::chrono::seconds close_timeout(2);
    for (deadline progressed = after({}); !island_->error_state().failed();) {
      const bool is_closing = closing_;
      const bool has_requests = start_next_request();
      std::size_t moved = 0;
      for (const int peer : peers_) moved += progress(peer, is_closing && !has_requests);
      if (moved != 0) report_activity();
      if (moved != 0 || is_closing != was_closing_) progressed = after({});
      was_closing_ = is_closing;
      if (is_closing && (has_passed(progressed + close_timeout) || is_closed())) break;
      if (moved == 0) back_off(progressed);
    }
    transports_ = table<std::unique_ptr<open_transport>>();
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
    to.out = {next.request, sizeof(work_request), {}, now()};
    if (next.request.moves != kind::value) {
      to.out.body = {area_of(next.request).memory.get() + next.request.from, next.request.bytes};
    }
    return &to;
  }

  const region& area_of(const work_request& request) const {
    return request.moves == kind::data ? data_ : words_;
  }

  std::size_t progress(int peer, bool is_leaving) {
    connection& to = *connections_[peer];
    if ((is_leaving || to.received_close) && !to.sent_close && !to.out.is_pending()) {
      to.out = {{}, sizeof(work_request), {}};
      to.sent_close = true;
    }
    try {
      return send(peer, to) + receive(peer, to);
    } catch (const std::exception& cause) {
      if (!to.sent_close && !to.received_close) report_broken_link(*island_, peer, cause);
      to.out = {};
      to.sent_close = to.received_close = true;
      return 0;
    }
  }

  std::int64_t now() const {
    return island_->error_state().timeline() == nullptr ? 0 : timeline::now();
  }

  template <class Byte>
  void trace(activity what, int peer, const transfer<Byte>& done) const {
    if (done.began == 0 || done.header.moves == kind::close) return;
    island_->error_state().timeline()->end(what, peer, done.header.bytes, done.began);
  }

  std::size_t send(int peer, connection& to) const {
    if (!to.out.is_pending()) return 0;
    std::size_t moved = 0;
    if (to.out.header_left != 0) {
      moved = to.transport->send(peer, to.out.rest_of_header());
      to.out.header_left -= moved;
    }
    if (to.out.header_left != 0) return moved;
    const std::size_t more = to.out.body.empty() ? 0 : to.transport->send(peer, to.out.body);
    to.out.body = to.out.body.subspan(more);
    if (to.out.body.empty()) trace(activity::send, peer, to.out);
    return moved + more;
  }

  std::size_t receive(int peer, connection& from) {
    if (from.received_close) return 0;
    transfer<std::byte>& in = from.in;
    std::size_t moved = 0;
    if (in.header_left != 0) {
      moved = from.transport->receive(peer, in.rest_of_header());
      in.header_left -= moved;
      if (in.header_left != 0) return moved;
      in.body = destination_for(from);
      in.began = now();
    }
    const std::size_t more = in.body.empty() ? 0 : from.transport->receive(peer, in.body);
    in.body = in.body.subspan(more);
    if (in.body.empty()) deliver(peer, from);
    return moved + more;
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
    from.in.header_left = sizeof(work_request);
  }

  void report_activity() const {
    ++island_->error_state().mine().proxy_activity;
    island_->backoff_wait().show_progress();
    island_->backoff_wait().notify();
  }

  std::shared_ptr<island> island_;
  region data_;
  region words_;
  region fifo_memory_;
  table<std::unique_ptr<connection>> connections_;
  std::vector<int> peers_;
  // Closed before the memory that they use is freed.
  table<std::unique_ptr<open_transport>> transports_;

  packet completed_ = 0;
  bool has_request_ = false;
  connection* current_ = nullptr;
  bool was_closing_ = false;
  std::atomic<bool> closing_ = false;
  std::thread thread_;
};

}  // namespace plenum::detail
