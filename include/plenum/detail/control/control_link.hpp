#pragma once

#include <plenum/core/encryption.hpp>
#include <plenum/core/error.hpp>
#include <plenum/core/options.hpp>
#include <plenum/detail/socket/address.hpp>
#include <plenum/detail/socket/auth.hpp>
#include <plenum/detail/socket/connection.hpp>
#include <plenum/detail/socket/frame.hpp>
#include <plenum/detail/socket/frame_connection.hpp>
#include <plenum/detail/socket/listener.hpp>
#include <plenum/detail/util/secret.hpp>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <utility>

namespace plenum::detail {

/// The link between two nodes of the control network. It outlasts its connections: if one breaks,
/// both ends dial again. It ends only when the peer says goodbye, or its address refuses.
class control_link {
 public:
  using seconds = std::chrono::duration<double>;

  enum class ending : std::uint8_t {
    none,
    goodbye,
    absent,  ///< Its address refuses, and it was never linked. It may have left long ago.
    death,   ///< Its connection broke without a goodbye, and its address refuses.
  };

  class owner {
   public:
    virtual seconds now() noexcept = 0;
    virtual void on_open(int node) = 0;
    virtual void on_frame(int node, frame message) = 0;
    virtual void on_break() = 0;
    virtual void on_end(int node) = 0;
    virtual void on_trouble(const std::exception& cause) = 0;

   protected:
    ~owner() = default;
  };

  struct ends {
    int own_node;
    int node;
    socket_address address;
    secret key;  ///< That of the peer's listener.
    encryption mode;
  };

  /// A frame may carry two sets of ranks.
  static constexpr std::size_t most_bytes = frame::most_bytes + most_ranks / 4;

  control_link(owner& network, socket_context& context, const ends& between)
      : owner_(network), context_(context), ends_(between), last_heard_(network.now()) {}

  control_link(const control_link&) = delete;
  control_link& operator=(const control_link&) = delete;

  bool is_open() const noexcept { return current_ != nullptr; }
  ending end() const noexcept { return end_; }

  /// Whether the address has refused the latest attempts.
  bool is_refused() const noexcept { return refused_since_.has_value(); }

  /// Nothing but the end of its process makes a Unix socket refuse. Over TCP, a firewall can too.
  bool is_local() const { return !is_ip(ends_.address); }

  /// The time since the peer's last frame, or else since the link was made.
  seconds silence() const { return owner_.now() - last_heard_; }

  /// Drops the frame if there is no connection.
  void send(const frame& message) {
    if (is_open()) return current_->conn->send(message.encode());
    // The peer may have accepted a connection already, and must not take its end for a death.
    const bool is_leaving =
        message.type == frame::kind::departure || message.type == frame::kind::goodbye;
    if (is_leaving && dialed_.conn) dialed_.conn->send(message.encode());
  }

  /// Skips a peer that has stopped answering, to keep room in its socket for other frames.
  void ping() {
    constexpr int most_unanswered = 30;
    if (unanswered_ < most_unanswered) send({frame::kind::ping, {}});
    unanswered_ = std::min(unanswered_ + 1, most_unanswered);
  }

  /// Says goodbye, and dials no more.
  void close() {
    send({frame::kind::goodbye, {}});
    end_ = ending::goodbye;
  }

  /// Forgets that the peer was taken for dead, since it has joined a new communicator.
  void revive() {
    end_ = ending::none;
    refused_since_.reset();
    last_heard_ = owner_.now();
  }

  /// Returns whether it wants to be called again soon.
  bool dial_if_due() {
    if (is_open() || end_ != ending::none) return false;
    // After a partition, the peer may have given up a handshake without this end hearing of it.
    const bool is_stuck = dialed_.conn && dialed_.conn->is_in_handshake() &&
                          owner_.now() >= next_dial_ + handshake_timeout;
    if (is_stuck) dialed_.conn.reset();
    if (!dialed_.conn && owner_.now() >= next_dial_) dial();
    return silence() < 2 * redial_period || is_refused();
  }

  /// A hello's number rises with each attempt, so a recorded one cannot displace the connection.
  void accept(listener::accepted made, std::uint64_t proof) {
    if (made.hello.number <= accepted_.hello.number) return;
    attach(accepted_, std::move(made.conn), made.hello);
    accepted_.conn->send(frame::of(frame::kind::auth_response, proof).encode());
    open(accepted_);
  }

 private:
  /// Both ends may dial at once, so there can be two. Frames are sent over the newer.
  struct slot {
    std::shared_ptr<frame_connection> conn;
    auth_hello hello;
    bool is_open = false;  ///< Whether the other end has authenticated.
  };

  void dial() {
    next_dial_ = owner_.now() + std::clamp<seconds>(silence() / 8, std::chrono::milliseconds(20),
                                                    redial_period / 5);
    try {
      const auth_hello hello = auth_hello::of(ends_.key, ends_.own_node, dialed_.hello.number + 1);
      connection conn = connection::dial(context_, ends_.address);
      conn.begin_handshake(hello, ends_.key, ends_.mode);
      attach(dialed_, std::move(conn), hello);
    } catch (const connection_error& cause) {
      note_attempt(cause.is_refusal());
    } catch (const std::exception& cause) {
      owner_.on_trouble(cause);
    }
  }

  void attach(slot& place, connection conn, const auth_hello& hello) {
    place = {std::make_shared<frame_connection>(std::move(conn)), hello};
    place.conn->start([this, &place] { read(place); });
  }

  void open(slot& made) {
    made.is_open = was_open_ = true;
    current_ = &made;
    revive();
    owner_.on_open(ends_.node);
  }

  void read(slot& from) {
    try {
      while (std::optional<frame> message = from.conn->next(most_bytes)) {
        if (!from.is_open &&
            (message->type != frame::kind::auth_response ||
             message->as<std::uint64_t>() != from.hello.auth_response(ends_.key))) {
          throw connection_error("another program now has its port",
                                 connection_error::kind::refusal);
        }
        last_heard_ = owner_.now();
        unanswered_ = 0;
        if (!from.is_open) open(from);
        if (message->type == frame::kind::goodbye) return finish(ending::goodbye);
        if (message->type != frame::kind::ping && message->type != frame::kind::auth_response) {
          owner_.on_frame(ends_.node, std::move(*message));
        }
      }
    } catch (const connection_error& cause) {
      drop(from, cause.is_refusal());
    } catch (const error&) {
      drop(from, !from.is_open);
    }
  }

  void drop(slot& broken, bool is_refusal) {
    broken.conn.reset();
    if (!std::exchange(broken.is_open, false)) return note_attempt(is_refusal);
    if (current_ != &broken) return;
    slot& other = &broken == &dialed_ ? accepted_ : dialed_;
    current_ = other.is_open ? &other : nullptr;
    is_open() ? owner_.on_open(ends_.node) : owner_.on_break();
  }

  void note_attempt(bool is_refusal) {
    if (is_open() || end_ != ending::none) return;
    if (!is_refusal) return refused_since_.reset();
    refused_since_ = refused_since_.value_or(owner_.now());
    if (is_local() || owner_.now() - *refused_since_ >= redial_period) {
      finish(was_open_ ? ending::death : ending::absent);
    }
  }

  void finish(ending how) {
    for (slot* const next : {&dialed_, &accepted_}) *next = {nullptr, next->hello};
    current_ = nullptr;
    end_ = how;
    owner_.on_end(ends_.node);
  }

  owner& owner_;
  socket_context& context_;
  ends ends_;
  slot dialed_;
  slot accepted_;
  slot* current_ = nullptr;
  bool was_open_ = false;
  ending end_ = ending::none;
  seconds last_heard_;
  seconds next_dial_{};
  std::optional<seconds> refused_since_;
  int unanswered_ = 0;
};

}  // namespace plenum::detail
