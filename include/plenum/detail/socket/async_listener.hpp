#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/socket/asio.hpp>
#include <plenum/detail/socket/control_thread.hpp>
#include <plenum/detail/socket/listener.hpp>

#include <chrono>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <utility>

namespace plenum::detail {

/// A `listener` on the control thread. It hands over each authenticated connection, until its
/// owner drops it.
class async_listener : public std::enable_shared_from_this<async_listener> {
 public:
  async_listener(socket_context& context, const socket_address& where, const secret& key,
                 listener_policy policy = {})
      : listener_(context, where, key, std::move(policy)), timer_(context) {}

  socket_address address() const { return listener_.address(); }

  /// After an error, such as a lack of descriptors, it tries again a little later.
  void start(std::function<void(listener::accepted)> on_accept,
             std::function<void(const error&)> on_error) {
    on_accept_ = std::move(on_accept);
    on_error_ = std::move(on_error);
    accept_next();
  }

 private:
  static constexpr std::chrono::milliseconds pause_after_error{20};

  void accept_next() {
    const auto again = while_alive(weak_from_this(), &async_listener::accept_next);
    const auto again_after = [&](std::chrono::milliseconds pause) {
      timer_.expires_after(pause);
      timer_.async_wait(again);
    };
    try {
      if (std::optional<listener::accepted> next = listener_.try_accept()) {
        asio::post(timer_.get_executor(), again);
        return on_accept_(std::move(*next));
      }
      listener_.async_wait(again);
      // Clients that stay silent are dropped in time.
      if (listener_.has_pending()) again_after(std::chrono::seconds(1));
    } catch (const error& cause) {
      again_after(pause_after_error);
      on_error_(cause);
    } catch (const std::exception& cause) {
      again_after(pause_after_error);
      on_error_({errc::system, cause.what()});
    }
  }

  listener listener_;
  asio::steady_timer timer_;
  std::function<void(listener::accepted)> on_accept_;
  std::function<void(const error&)> on_error_;
};

}  // namespace plenum::detail
