#pragma once

#include <plenum/core/encryption.hpp>
#include <plenum/core/error.hpp>
#include <plenum/core/options.hpp>
#include <plenum/detail/control/control_link.hpp>
#include <plenum/detail/socket/address.hpp>
#include <plenum/detail/socket/async_listener.hpp>
#include <plenum/detail/socket/control_thread.hpp>
#include <plenum/detail/socket/frame.hpp>
#include <plenum/detail/topology/peer_table.hpp>
#include <plenum/detail/util/secret.hpp>
#include <plenum/detail/util/stopwatch.hpp>
#include <plenum/detail/util/table.hpp>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <exception>
#include <functional>
#include <future>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace plenum::detail {

/// One rank's links to other ranks, which carry heartbeats and failures apart from the data.
///
/// The communicators that `split` and `shrink` make share their parent's network. Each subscribes
/// to a *channel* of it, and a *node* is a rank of the first communicator. There is a link to each
/// node that any of them has asked for. Only the control thread may use the network.
class control_network final : public std::enable_shared_from_this<control_network>,
                              control_link::owner {
 public:
  using seconds = stopwatch::seconds;
  using channel_id = std::uint64_t;

  /// Gives a node's `departure` frame, after the channel's subscriber has left.
  using farewell = std::function<frame(int)>;

  /// Hears of all nodes, also of those that are not in its communicator.
  class subscriber {
   public:
    /// There is a new connection. Frames may have been lost with an earlier one.
    virtual void on_link(int node) = 0;
    virtual void on_frame(int node, const frame& message) = 0;
    virtual void on_end(int node) = 0;

    /// Runs after each of those events, and at every tick. Returns whether it needs fast ticks.
    virtual bool step() = 0;

   protected:
    ~subscriber() = default;
  };

  static constexpr std::chrono::milliseconds fast_tick{10};

  /// Ranks that see each other's Unix sockets use those. `host` is where it listens for the others.
  control_network(socket_context& context, const peer_table& job, const std::string& host,
                  encryption mode)
      : context_(context),
        node_(job.rank()),
        key_(job.key()),
        encryption_(mode),
        addresses_(job.size()) {
    for (int node = 0; node < job.size(); ++node) {
      if (node != node_ && job.on_my_host(node)) addresses_[node] = local_address_of(node);
    }
    const auto listen_at = [&](const socket_address& where) {
      listeners_.push_back(std::make_shared<async_listener>(context, where, key_of(node_),
                                                            listener_policy{.required = mode}));
    };
    if (std::ranges::any_of(addresses_, [](auto& next) { return next.length != 0; })) {
      listen_at(local_address_of(node_));
    }
    if (!job.one_host()) listen_at(listener::any_port_of(host));
  }

  /// Where the nodes of other hosts reach this one.
  socket_address address() const {
    return listeners_.empty() ? socket_address() : listeners_.back()->address();
  }

  /// Begins to accept and make links. `remote` gives each node's `address()`.
  void start(const std::function<socket_address(int)>& remote) {
    for (int node = 0; node < addresses_.size(); ++node) {
      if (addresses_[node].length == 0) addresses_[node] = remote(node);
    }
    for (const std::shared_ptr<async_listener>& next : listeners_) {
      next->start([this](listener::accepted made) { accept(std::move(made)); },
                  [this](const error& cause) { on_trouble(cause); });
    }
    tick();
  }

  void stop_listening() noexcept { listeners_.clear(); }

  void subscribe(channel_id channel, subscriber& reader) { subscribers_[channel] = &reader; }

  /// After the last subscriber, the network closes. The result is then valid, and tells when the
  /// peers have closed their ends: closing first could discard what they have not read.
  std::future<void> unsubscribe(channel_id channel, farewell answer) {
    subscribers_.erase(channel);
    if (answer) farewells_[channel] = std::move(answer);
    if (!subscribers_.empty()) return {};
    stop_listening();
    for (auto& [node, link] : links_) link.close();
    closing_limit_ = after(std::chrono::milliseconds(250));
    std::future<void> closed = closed_.emplace().get_future();
    tick();
    return closed;
  }

  /// The time that this process has run.
  seconds now() noexcept override { return clock_.elapsed(); }

  /// Grows with the job, so that a coordinator receives at most 10,000 heartbeats a second.
  seconds heartbeat_interval() const { return seconds(std::max(0.1, 1e-4 * addresses_.size())); }

  /// Keeps a link to `node` from now on.
  void reach(int node) {
    if (!links_.contains(node)) link_to(node).dial_if_due();
  }

  /// Null unless either node has reached for the other.
  control_link* find(int node) {
    const auto found = links_.find(node);
    return found == links_.end() ? nullptr : &found->second;
  }

  std::map<int, control_link>& links() noexcept { return links_; }

  /// Drops the frame if there is no connection.
  void send(int node, channel_id channel, const frame& message) {
    if (control_link* const link = find(node)) {
      link->send(
          {message.type,
           std::string(reinterpret_cast<const char*>(&channel), sizeof(channel)) + message.data});
    }
  }

  /// Why a connection could not be made since the last call, such as a lack of descriptors.
  std::string take_trouble() { return std::exchange(trouble_, {}); }

  /// Has the channel's subscriber step soon, once for any number of calls.
  void request_step(channel_id channel) {
    if (due_.empty()) {
      asio::post(context_, while_alive(weak_from_this(), &control_network::step_due));
    }
    due_.insert(channel);
  }

 private:
  secret key_of(int node) const { return derive(key_, concat("control ", node)); }

  socket_address local_address_of(int node) const {
    return abstract_address(sign(key_of(node), "address"));
  }

  control_link& link_to(int node) {
    return links_
        .try_emplace(node, static_cast<control_link::owner&>(*this), context_,
                     control_link::ends{node_, node, addresses_[node], key_of(node), encryption_})
        .first->second;
  }

  void accept(listener::accepted made) {
    const int node = made.hello.rank;
    if (node < 0 || node >= addresses_.size() || node == node_) return;
    const std::uint64_t proof = made.hello.auth_response(key_of(node_));
    link_to(node).accept(std::move(made), proof);
  }

  template <class Event>
  void tell_all(const Event& event) {
    for (const auto& [channel, reader] : subscribers_) event(*reader);
    tick_within(seconds());
  }

  void on_open(int node) override {
    tell_all([&](subscriber& reader) { reader.on_link(node); });
  }

  void on_end(int node) override {
    tell_all([&](subscriber& reader) { reader.on_end(node); });
  }

  void on_break() override { tick_within(seconds()); }
  void on_trouble(const std::exception& cause) override { trouble_ = cause.what(); }

  void on_frame(int node, frame message) override {
    const auto channel = message.as<channel_id>();
    message.data.erase(0, sizeof(channel));
    if (const auto found = subscribers_.find(channel); found != subscribers_.end()) {
      found->second->on_frame(node, message);
      request_step(channel);
    } else if (message.type != frame::kind::departure) {
      const auto answer = farewells_.find(channel);
      send(node, channel,
           answer == farewells_.end() ? frame{frame::kind::departure, {}} : answer->second(node));
    }
  }

  void step_due() {
    for (const channel_id channel : std::exchange(due_, {})) {
      const auto found = subscribers_.find(channel);
      if (found != subscribers_.end() && found->second->step()) tick_within(fast_tick);
    }
  }

  void tick() {
    next_tick_ = deadline::max();
    if (closing_limit_ != deadline::max()) return continue_closing();
    const bool pings = now() >= next_ping_;
    if (pings) next_ping_ = now() + heartbeat_interval() - stopwatch::interval / 2;
    bool is_busy = false;
    for (auto& [node, link] : links_) {
      is_busy = link.dial_if_due() || is_busy;
      if (pings) link.ping();
    }
    for (const auto& [channel, reader] : subscribers_) is_busy = reader->step() || is_busy;
    tick_within(is_busy ? fast_tick : stopwatch::interval);
  }

  void continue_closing() {
    const auto is_awaited = [](auto& next) {
      return next.second.is_open() && next.second.silence() < std::chrono::seconds(1);
    };
    if (std::ranges::any_of(links_, is_awaited) && !has_passed(closing_limit_)) {
      return tick_within(fast_tick);
    }
    links_.clear();
    timer_.cancel();
    if (closed_) closed_->set_value();
    closed_.reset();
  }

  void tick_within(seconds delay) {
    if (after(delay) >= next_tick_) return;
    next_tick_ = after(delay);
    timer_.expires_after(std::chrono::duration_cast<asio::steady_timer::duration>(delay));
    timer_.async_wait(while_alive(weak_from_this(), &control_network::tick));
  }

  socket_context& context_;
  int node_;
  secret key_;
  encryption encryption_;
  table<socket_address> addresses_;
  std::vector<std::shared_ptr<async_listener>> listeners_;
  std::map<int, control_link> links_;
  std::string trouble_;

  std::map<channel_id, subscriber*> subscribers_;
  std::map<channel_id, farewell> farewells_;
  std::set<channel_id> due_;

  stopwatch clock_;
  seconds next_ping_{};
  asio::steady_timer timer_{context_};
  deadline next_tick_ = deadline::max();

  std::optional<std::promise<void>> closed_;
  deadline closing_limit_ = deadline::max();
};

}  // namespace plenum::detail
