#pragma once

#include <plenum/core/encryption.hpp>
#include <plenum/core/error.hpp>
#include <plenum/detail/socket/connection.hpp>
#include <plenum/detail/socket/listener.hpp>
#include <plenum/detail/util/secret.hpp>
#include <plenum/memory/host_memory.hpp>
#include <plenum/transport/detail/tcp_listener.hpp>

#include <sys/eventfd.h>

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

namespace plenum::detail {

/// Accepts a rank's data connections on the control thread, and keeps them until the rank asks.
/// A TLS handshake needs an answer, and a peer must be able to send while the rank is in no call.
class tcp_acceptor {
 public:
  tcp_acceptor(const std::string& host, const secret& key, encryption required)
      : listener_(tcp_listener::get(host, required)),
        subscription_(listener_->subscribe(
            {key, [to = inbox_](listener::accepted made) { to->add(std::move(made)); },
             [to = inbox_](const error& cause) { to->add(cause); }})) {}

  tcp_acceptor(const tcp_acceptor&) = delete;
  tcp_acceptor& operator=(const tcp_acceptor&) = delete;
  ~tcp_acceptor() { listener_->unsubscribe(subscription_); }

  socket_address address() const { return listener_->address(); }
  std::uint32_t subscription() const noexcept { return subscription_; }

  /// An eventfd that is set whenever `take` may have something new. It is made on first use.
  int event() { return inbox_->event(); }

  /// The next authenticated connection, if there is one. Throws if this rank cannot accept any.
  std::optional<listener::accepted> take() { return inbox_->take(); }

 private:
  class inbox {
   public:
    int event() {
      const std::scoped_lock lock(mutex_);
      if (!event_) event_ = own_descriptor(eventfd(1, EFD_CLOEXEC | EFD_NONBLOCK), "make an event");
      return *event_;
    }

    void add(listener::accepted made) {
      // Otherwise all data that arrives would wake the control thread.
      made.conn.move_to(*polled_);
      const std::scoped_lock lock(mutex_);
      waiting_.try_emplace({made.hello.rank, made.hello.number}, std::move(made));
      if (event_) eventfd_write(*event_, 1);
    }

    void add(const error& cause) {
      const std::scoped_lock lock(mutex_);
      trouble_ = cause;
      if (event_) eventfd_write(*event_, 1);
    }

    std::optional<listener::accepted> take() {
      const std::scoped_lock lock(mutex_);
      if (!waiting_.empty()) return std::move(waiting_.extract(waiting_.begin()).mapped());
      if (const std::optional<error> cause = std::exchange(trouble_, std::nullopt)) {
        if (cause->code() != errc::system) throw error(*cause);
        // The listener tries again, so a lack of descriptors counts only if it still holds.
        own_descriptor(eventfd(0, EFD_CLOEXEC), "open a socket");
      }
      return std::nullopt;
    }

   private:
    std::shared_ptr<const int> event_;
    std::shared_ptr<socket_context> polled_ = socket_context::for_polling();
    std::mutex mutex_;

    /// By rank and number. So a peer's come in the order of dialing, and a replay takes no room.
    std::map<std::pair<int, int>, listener::accepted> waiting_;
    std::optional<error> trouble_;
  };

  std::shared_ptr<inbox> inbox_ = std::make_shared<inbox>();
  std::shared_ptr<tcp_listener> listener_;
  std::uint32_t subscription_;
};

}  // namespace plenum::detail
