#pragma once

#include <plenum/core/encryption.hpp>
#include <plenum/core/error.hpp>
#include <plenum/detail/socket/asio.hpp>
#include <plenum/detail/socket/async_listener.hpp>
#include <plenum/detail/socket/connection.hpp>
#include <plenum/detail/socket/control_thread.hpp>
#include <plenum/detail/socket/listener.hpp>
#include <plenum/detail/util/secret.hpp>
#include <plenum/memory/host_memory.hpp>

#include <sys/eventfd.h>

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

namespace plenum::detail {

/// Accepts a rank's data connections on the control thread, and keeps them until the rank asks.
/// A TLS handshake needs an answer, and a peer must be able to send while the rank is in no call.
class tcp_acceptor {
 public:
  /// It writes to the eventfd `event` whenever `take` has something new.
  tcp_acceptor(const socket_address& where, const secret& key, encryption required,
               std::shared_ptr<const int> event)
      : listener_(std::make_shared<async_listener>(thread_->context(), where, key,
                                                   listener_policy{.required = required})),
        address_(listener_->address()),
        inbox_(std::make_shared<inbox>(std::move(event))) {
    asio::post(thread_->context(), [source = listener_, to = inbox_] {
      source->start([to](listener::accepted made) { to->add(std::move(made)); },
                    [to](const error& cause) { to->add(cause); });
    });
  }

  tcp_acceptor(const tcp_acceptor&) = delete;
  tcp_acceptor& operator=(const tcp_acceptor&) = delete;

  /// The listener belongs to the control thread, so that thread destroys it.
  ~tcp_acceptor() {
    asio::post(thread_->context(), [last = std::move(listener_)] {});
  }

  socket_address address() const { return address_; }

  /// The next authenticated connection, if there is one. Throws if this rank cannot accept any.
  std::optional<listener::accepted> take() { return inbox_->take(); }

 private:
  class inbox {
   public:
    explicit inbox(std::shared_ptr<const int> event) : event_(std::move(event)) {}

    void add(listener::accepted made) {
      // Otherwise all data that arrives would wake the control thread.
      made.conn.move_to(*polled_);
      const std::scoped_lock lock(mutex_);
      waiting_.try_emplace({made.hello.rank, made.hello.number}, std::move(made));
      eventfd_write(*event_, 1);
    }

    void add(const error& cause) {
      const std::scoped_lock lock(mutex_);
      trouble_ = cause;
      eventfd_write(*event_, 1);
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

  std::shared_ptr<control_thread> thread_ = control_thread::get();
  std::shared_ptr<async_listener> listener_;
  socket_address address_;
  std::shared_ptr<inbox> inbox_;
};

}  // namespace plenum::detail
