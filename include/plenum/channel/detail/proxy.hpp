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

/// The network thread behind exposed memory. It carries out this rank's orders in turn, and
/// meanwhile stores whatever its peers send. It touches only host memory, and makes no CUDA call.
class window_proxy {
 public:
  static std::size_t fifo_bytes(int ranks) {
    return sizeof(proxy_fifo) + static_cast<std::size_t>(ranks) * sizeof(packet);
  }

  /// `peers` are in other islands, and each has this rank among its own.
  window_proxy(rendezvous& world, std::shared_ptr<island> members, const std::vector<int>& peers,
               region data, region words, region fifo)
      : island_(std::move(members)),
        data_(std::move(data)),
        words_(std::move(words)),
        fifo_memory_(std::move(fifo)),
        lines_(island_->peer_table().size()),
        peers_(peers),
        transports_(island_->open_transports(
            world, derive(island_->peer_table().key(), world.all_gather(random_secret())[0]))) {
    for (const int peer : peers) {
      lines_[peer] = std::make_unique<line>();
      lines_[peer]->way = transports_[island_->peer_table().message_transport_index(peer)].get();
    }
    if (!peers.empty()) thread_ = std::thread([this] { serve(); });
  }

  window_proxy(const window_proxy&) = delete;
  window_proxy& operator=(const window_proxy&) = delete;

  /// A socket that closes with unread bytes drops those it has yet to send. So the thread says
  /// goodbye after its last order, and stays for the peers' threads to answer.
  ~window_proxy() {
    closing_ = true;
    if (thread_.joinable()) thread_.join();
  }

  proxy_fifo* fifo() const noexcept { return start_of<proxy_fifo>(fifo_memory_); }

 private:
  using kind = work_request::kind;

  /// An order on the wire: its header, and then its body.
  template <class Byte>
  struct transfer {
    work_request header;
    std::size_t header_left = 0;
    std::span<Byte> body;
    std::int64_t began = 0;

    bool is_pending() const { return header_left != 0 || !body.empty(); }
    std::span<Byte> rest_of_header() { return raw_bytes(&header).last(header_left); }
  };

  struct line {
    open_transport* way = nullptr;
    transfer<const std::byte> out;
    transfer<std::byte> in{{}, sizeof(work_request), {}};
    std::vector<packet> landing;  ///< Packets arrive here, since a transport may tear them.
    bool said_goodbye = false;
    bool heard_goodbye = false;
  };

  void serve() noexcept {
    constexpr std::chrono::seconds patience(2);
    for (deadline progressed = after({}); !island_->error_state().failed();) {
      const bool is_closing = closing_;
      const bool has_orders = take_order();
      std::size_t moved = 0;
      for (const int peer : peers_) moved += attend(peer, is_closing && !has_orders);
      if (moved != 0) show_life();
      if (moved != 0 || is_closing != was_closing_) progressed = after({});
      was_closing_ = is_closing;
      if (is_closing && (has_passed(progressed + patience) || is_closed())) break;
      if (moved == 0) rest_since(progressed);
    }
    transports_ = table<std::unique_ptr<open_transport>>();
  }

  bool is_closed() const {
    return std::ranges::all_of(peers_, [this](int peer) {
      const line& to = *lines_[peer];
      return to.said_goodbye && to.heard_goodbye && !to.out.is_pending();
    });
  }

  /// Begins the next order once the last has gone. False if there is none.
  bool take_order() {
    for (; current_ == nullptr || !current_->out.is_pending(); current_ = begin(next_slot())) {
      if (std::exchange(has_order_, false)) {
        std::atomic_ref(fifo()->served).store(++served_);
        island_->backoff_wait().notify();
      }
      current_ = nullptr;
      if (std::atomic_ref(next_slot().ticket_plus_one).load() != served_ + 1) return false;
    }
    return true;
  }

  proxy_fifo::slot& next_slot() const { return fifo()->slots[served_ % proxy_fifo::capacity]; }

  /// Null if the peer has gone, and its memory with it.
  line* begin(const proxy_fifo::slot& next) {
    has_order_ = true;
    line& to = *lines_[next.placed.peer];
    if (to.said_goodbye) return nullptr;
    to.out = {next.placed, sizeof(work_request), {}, now()};
    if (next.placed.moves != kind::value) {
      to.out.body = {area_of(next.placed).memory.get() + next.placed.from, next.placed.bytes};
    }
    return &to;
  }

  const region& area_of(const work_request& order) const {
    return order.moves == kind::data ? data_ : words_;
  }

  std::size_t attend(int peer, bool is_leaving) {
    line& to = *lines_[peer];
    if ((is_leaving || to.heard_goodbye) && !to.said_goodbye && !to.out.is_pending()) {
      to.out = {{}, sizeof(work_request), {}};
      to.said_goodbye = true;
    }
    try {
      return send(peer, to) + receive(peer, to);
    } catch (const std::exception& cause) {
      if (!to.said_goodbye && !to.heard_goodbye) blame_link(*island_, peer, cause);
      to.out = {};
      to.said_goodbye = to.heard_goodbye = true;
      return 0;
    }
  }

  std::int64_t now() const {
    return island_->error_state().timeline() == nullptr ? 0 : timeline::now();
  }

  template <class Byte>
  void trace(activity what, int peer, const transfer<Byte>& done) const {
    if (done.began == 0 || done.header.moves == kind::goodbye) return;
    island_->error_state().timeline()->end(what, peer, done.header.bytes, done.began);
  }

  std::size_t send(int peer, line& to) const {
    if (!to.out.is_pending()) return 0;
    std::size_t moved = 0;
    if (to.out.header_left != 0) {
      moved = to.way->send(peer, to.out.rest_of_header());
      to.out.header_left -= moved;
    }
    if (to.out.header_left != 0) return moved;
    const std::size_t more = to.out.body.empty() ? 0 : to.way->send(peer, to.out.body);
    to.out.body = to.out.body.subspan(more);
    if (to.out.body.empty()) trace(activity::send, peer, to.out);
    return moved + more;
  }

  std::size_t receive(int peer, line& from) {
    if (from.heard_goodbye) return 0;
    transfer<std::byte>& in = from.in;
    std::size_t moved = 0;
    if (in.header_left != 0) {
      moved = from.way->receive(peer, in.rest_of_header());
      in.header_left -= moved;
      if (in.header_left != 0) return moved;
      in.body = room_for(from);
      in.began = now();
    }
    const std::size_t more = in.body.empty() ? 0 : from.way->receive(peer, in.body);
    in.body = in.body.subspan(more);
    if (in.body.empty()) deliver(peer, from);
    return moved + more;
  }

  std::span<std::byte> room_for(line& from) const {
    const work_request& order = from.in.header;
    const std::size_t bytes = order.moves == kind::value ? sizeof(packet) : order.bytes;
    const std::size_t room = area_of(order).size;
    const bool is_aligned = order.moves == kind::data || (order.to | bytes) % sizeof(packet) == 0;
    if (order.moves > kind::goodbye || order.to > room || bytes > room - order.to || !is_aligned) {
      throw error(errc::peer_lost, "it sent bytes that are no put");
    }
    if (order.moves == kind::data) return {data_.memory.get() + order.to, bytes};
    from.landing.resize(order.moves == kind::words ? bytes / sizeof(packet) : 0);
    return std::as_writable_bytes(std::span(from.landing));
  }

  void deliver(int peer, line& from) const {
    const work_request& order = from.in.header;
    auto* const words = start_of<packet>(words_);
    std::size_t word = order.to / sizeof(packet);
    if (order.moves == kind::goodbye) {
      from.heard_goodbye = true;
      std::atomic_ref(fifo()->farewells()[peer]).store(1);
    } else if (order.moves == kind::value) {
      std::atomic_ref(words[word]).store(order.from);
    } else if (order.moves == kind::words) {
      for (const packet next : from.landing) {
        std::atomic_ref(words[word++]).store(next, std::memory_order_release);
      }
    }
    trace(activity::receive, peer, from.in);
    from.in.header_left = sizeof(work_request);
  }

  void show_life() const {
    ++island_->error_state().mine().proxy_activity;
    island_->backoff_wait().show_progress();
    island_->backoff_wait().notify();
  }

  std::shared_ptr<island> island_;
  region data_;
  region words_;
  region fifo_memory_;
  table<std::unique_ptr<line>> lines_;
  std::vector<int> peers_;
  table<std::unique_ptr<open_transport>>
      transports_;  // closed before the memory that they use goes

  packet served_ = 0;
  bool has_order_ = false;
  line* current_ = nullptr;
  bool was_closing_ = false;
  std::atomic<bool> closing_ = false;
  std::thread thread_;
};

}  // namespace plenum::detail
