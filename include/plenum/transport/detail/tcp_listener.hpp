#pragma once

#include <plenum/core/encryption.hpp>
#include <plenum/core/error.hpp>
#include <plenum/detail/socket/asio.hpp>
#include <plenum/detail/socket/async_listener.hpp>
#include <plenum/detail/socket/control_thread.hpp>
#include <plenum/detail/socket/listener.hpp>
#include <plenum/detail/util/per_process.hpp>
#include <plenum/detail/util/secret.hpp>

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

namespace plenum::detail {

/// The one listening socket that serves all `transport::tcp` of a process which have the same
/// settings, so that an idle communicator costs no descriptor. Each is a subscriber with a key of
/// its own, and a client names the subscriber in the high half of its hello's nonce.
class tcp_listener {
 public:
  /// The control thread calls these.
  struct subscriber {
    secret key;
    std::function<void(listener::accepted)> on_accept;
    std::function<void(const error&)> on_error;
  };

  static std::uint64_t nonce_of(std::uint32_t subscription, std::uint32_t rest) {
    return std::uint64_t{subscription} << 32 | rest;
  }

  static std::shared_ptr<tcp_listener> get(const std::string& host, encryption required) {
    struct registry {
      std::mutex mutex;
      std::map<std::pair<std::string, encryption>, std::weak_ptr<tcp_listener>> all;
    };
    auto& known = of_this_process<registry>();
    const std::scoped_lock lock(known.mutex);
    std::weak_ptr<tcp_listener>& entry = known.all[{host, required}];
    std::shared_ptr<tcp_listener> found = entry.lock();
    if (!found) entry = found = std::make_shared<tcp_listener>(host, required);
    return found;
  }

  tcp_listener(const std::string& host, encryption required)
      : listener_(std::make_shared<async_listener>(
            thread_->context(), listener::any_port_of(host), secret{},
            listener_policy{.required = required,
                            .key_for =
                                [all = subscribers_](const auth_hello& hello) {
                                  const subscriber* const named = all->named_by(hello);
                                  return named == nullptr ? nullptr : &named->key;
                                }})),
        address_(listener_->address()) {
    asio::post(thread_->context(), [source = listener_, all = subscribers_] {
      source->start(
          [all](listener::accepted made) {
            if (const subscriber* const named = all->named_by(made.hello)) {
              named->on_accept(std::move(made));
            }
          },
          [all](const error& cause) {
            for (const auto& [number, next] : all->by_number) next.on_error(cause);
          });
    });
  }

  tcp_listener(const tcp_listener&) = delete;
  tcp_listener& operator=(const tcp_listener&) = delete;

  /// The socket belongs to the control thread, so that thread destroys it.
  ~tcp_listener() {
    asio::post(thread_->context(), [last = std::move(listener_)] {});
  }

  socket_address address() const { return address_; }

  /// Returns the number by which clients name it.
  std::uint32_t subscribe(subscriber added) {
    std::uint32_t number = 0;
    thread_->run(
        [&] { subscribers_->by_number.emplace(number = subscribers_->made++, std::move(added)); });
    return number;
  }

  void unsubscribe(std::uint32_t number) {
    asio::post(thread_->context(), [all = subscribers_, number] { all->by_number.erase(number); });
  }

 private:
  /// Only the control thread uses it.
  struct subscriber_table {
    std::map<std::uint32_t, subscriber> by_number;
    std::uint32_t made = 0;

    const subscriber* named_by(const auth_hello& hello) const {
      const auto found = by_number.find(static_cast<std::uint32_t>(hello.nonce >> 32));
      return found == by_number.end() ? nullptr : &found->second;
    }
  };

  std::shared_ptr<control_thread> thread_ = control_thread::get();
  std::shared_ptr<subscriber_table> subscribers_ = std::make_shared<subscriber_table>();
  std::shared_ptr<async_listener> listener_;
  socket_address address_;
};

}  // namespace plenum::detail
