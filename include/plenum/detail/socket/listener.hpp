#pragma once

#include <plenum/core/encryption.hpp>
#include <plenum/core/error.hpp>
#include <plenum/core/options.hpp>
#include <plenum/detail/socket/address.hpp>
#include <plenum/detail/socket/asio.hpp>
#include <plenum/detail/socket/auth.hpp>
#include <plenum/detail/socket/connection.hpp>
#include <plenum/detail/socket/fork_guard.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/detail/util/deadline.hpp>
#include <plenum/detail/util/secret.hpp>
#include <plenum/memory/host_memory.hpp>

#include <poll.h>
#include <sys/socket.h>

#include <atomic>
#include <cerrno>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace plenum::detail {

/// How long a client has to authenticate.
inline constexpr std::chrono::seconds handshake_timeout{10};

/// How a `listener` authenticates connections.
struct listener_policy {
  /// Whether a client must also answer a challenge. This is needed at a well-known address, where
  /// another program could have listened earlier and recorded a hello. A TLS handshake serves as
  /// one.
  bool uses_challenge = false;
  std::chrono::duration<double> auth_timeout = handshake_timeout;

  /// Which clients it drops unless they use TLS. Any client may.
  encryption required = encryption::between_machines;

  /// Called with each hello that has the wrong key, before its connection is dropped.
  std::function<void(const auth_hello&)> on_wrong_key = {};

  /// For a listener with many keys: the one that a hello must prove, in place of its own.
  std::function<const secret*(const auth_hello&)> key_for = {};
};

/// A listening socket that accepts only clients that know a key. It drops others without a reply.
/// The hello comes before TLS, so a stranger costs no key exchange and never reaches OpenSSL.
class listener {
 public:
  /// Limits on connections that have not sent a hello yet. All listeners of a process share the
  /// first, and each may keep the second regardless. The oldest connection is dropped first.
  static constexpr std::size_t most_unauthenticated = 128;
  static constexpr std::size_t reserved_unauthenticated = 8;

  /// The limit on TLS handshakes in progress. Each holds some 100 KiB, and may be a replay.
  static constexpr std::size_t most_tls_handshakes = 4096;

  struct accepted {
    connection conn;
    auth_hello hello = {};
  };

  /// The unspecified IPv6 address accepts IPv4 connections too.
  listener(socket_context& context, const socket_address& where, const secret& key,
           listener_policy policy = {})
      : context_(context),
        acceptor_(context),
        family_(family_of(where)),
        key_(key),
        policy_(std::move(policy)) {
    const int descriptor = socket(family_, SOCK_STREAM | socket_flags, 0);
    if (descriptor < 0) throw_no_descriptor("open a socket");
    acceptor_.assign({family_, 0}, descriptor);
    guard_ = fork_guard(descriptor);
    boost::system::error_code failure;
    if (is_ip(where)) acceptor_.set_option(asio::socket_base::reuse_address(true));
    if (family_ == AF_INET6) acceptor_.set_option(asio::ip::v6_only(false));
    if (acceptor_.bind(to_native(where), failure) ||
        acceptor_.listen(asio::socket_base::max_listen_connections, failure)) {
      throw error(errc::system,
                  concat("cannot listen on ", name_address(where), ": ", failure.message(),
                         failure == asio::error::address_in_use ? "; choose another port" : ""));
    }
  }

  listener(const listener&) = delete;
  listener& operator=(const listener&) = delete;
  ~listener() { unauthenticated_in_process -= counted_; }

  /// The address that stands for all of this host's addresses.
  static socket_address everywhere(std::uint16_t port) {
    const int probe = socket(AF_INET6, SOCK_STREAM | socket_flags, 0);
    if (probe < 0 && errno == EAFNOSUPPORT) return from_ip(asio::ip::address_v4::any(), port);
    own_descriptor(probe, "open a socket");
    return from_ip(asio::ip::address_v6::any(), port);
  }

  /// Any free port at the IP address `host`, or at all addresses if `host` is empty.
  static socket_address any_port_of(const std::string& host) {
    return host.empty() ? everywhere(0) : from_ip(asio::ip::make_address(host), 0);
  }

  socket_address address() const { return from_native(acceptor_.local_endpoint()); }

  /// The next authenticated connection, if there is one. It does not block.
  std::optional<accepted> try_accept() {
    for (queue* const waiting : {&challenged_, &unauthenticated_}) {
      for (auto next = waiting->begin(); next != waiting->end();) {
        if (std::optional<accepted> result = authenticate(*waiting, next++)) return result;
      }
    }
    for (std::size_t turn = 0; drop_oldest(), turn < most_unauthenticated && accept(); ++turn) {
      if (auto result = authenticate(unauthenticated_, std::prev(unauthenticated_.end()))) {
        return result;
      }
    }
    return std::nullopt;
  }

  /// Appends the sockets to poll before the next `try_accept`.
  void watch(std::vector<pollfd>& sockets) {
    sockets.push_back({acceptor_.native_handle(), POLLIN, 0});
    for (queue* const waiting : {&challenged_, &unauthenticated_}) {
      for (pending& next : *waiting) sockets.push_back({next.conn.descriptor(), POLLIN, 0});
    }
  }

  /// Has the context call `handler` when `try_accept` may have something new. It may do so once for
  /// each socket.
  template <class Handler>
  void async_wait(const Handler& handler) {
    const auto arm = [&](auto& socket, std::weak_ptr<const void>& wait) {
      if (!wait.expired()) return;
      auto token = std::make_shared<bool>();
      wait = token;
      socket.async_wait(asio::socket_base::wait_read,
                        [handler, token](const boost::system::error_code& result) mutable {
                          token.reset();
                          handler(result);
                        });
    };
    arm(acceptor_, wait_);
    for (queue* const waiting : {&challenged_, &unauthenticated_}) {
      for (pending& next : *waiting) arm(next.conn, next.wait);
    }
  }

  /// Whether any connection has yet to authenticate.
  bool has_pending() const noexcept { return !challenged_.empty() || !unauthenticated_.empty(); }

 private:
  struct pending : accepted {
    deadline limit;
    std::weak_ptr<const void> wait = {};  ///< Lives while an `async_wait` has found no input.
    std::size_t received = 0;
    std::uint64_t nonce = 0;
    std::uint64_t answer = 0;

    /// Whether all of `value` has arrived.
    template <class T>
    bool receive(T& value) {
      received += conn.receive(raw_bytes(&value).subspan(received));
      return received == sizeof(T);
    }
  };

  using queue = std::list<pending>;

  void drop_oldest() {
    const std::size_t elsewhere = unauthenticated_in_process - counted_;
    while (unauthenticated_.size() > reserved_unauthenticated &&
           unauthenticated_.size() + elsewhere > most_unauthenticated) {
      unauthenticated_.pop_front();
    }
    unauthenticated_in_process += unauthenticated_.size() - counted_;
    counted_ = unauthenticated_.size();
  }

  bool accept() {
    // With no descriptor left, `accept4` fails even if no connection is pending, so poll first.
    pollfd ready{acceptor_.native_handle(), POLLIN, 0};
    if (poll(&ready, 1, 0) <= 0) return false;
    native_endpoint peer;
    auto peer_size = static_cast<socklen_t>(peer.capacity());
    const int descriptor = accept4(ready.fd, peer.data(), &peer_size, socket_flags);
    if (descriptor < 0 && (errno == EMFILE || errno == ENFILE)) {
      queue& victims =
          unauthenticated_.size() > reserved_unauthenticated ? unauthenticated_ : challenged_;
      if (victims.size() <= reserved_unauthenticated) throw_no_descriptor("open a socket");
      victims.pop_front();
    }
    if (descriptor < 0) return false;
    peer.resize(peer_size);
    unauthenticated_.push_back(
        {{connection(context_, from_native(peer), descriptor)}, after(policy_.auth_timeout)});
    return true;
  }

  enum class verdict : std::uint8_t { undecided, challenged, admitted, refused };

  std::optional<accepted> authenticate(queue& waiting, queue::iterator next) {
    if (!next->wait.expired() && !has_passed(next->limit)) return std::nullopt;
    verdict found = verdict::refused;
    try {
      found = &waiting == &challenged_ ? check_answer(*next) : check_hello(*next);
    } catch (const connection_error&) {  // NOLINT(bugprone-empty-catch): it hung up, or failed TLS.
    } catch (...) {
      waiting.erase(next);
      throw;
    }
    if (found == verdict::undecided && !has_passed(next->limit)) return std::nullopt;
    if (found == verdict::challenged) {
      const std::size_t most = next->conn.is_encrypted() ? most_tls_handshakes : most_ranks;
      if (challenged_.size() >= most) challenged_.pop_front();
      challenged_.splice(challenged_.end(), waiting, next);
      return std::nullopt;
    }
    std::optional<accepted> result;
    if (found == verdict::admitted) result.emplace(std::move(*next));
    waiting.erase(next);
    return result;
  }

  /// What the listener sends during a handshake fits a new socket's buffer, so it waits only to
  /// read.
  verdict check_hello(pending& client) const {
    if (!client.conn.is_with_my_user()) return verdict::refused;
    if (!client.receive(client.hello)) return verdict::undecided;
    const secret* const key = policy_.key_for ? policy_.key_for(client.hello) : &key_;
    if (key != nullptr && client.hello.proves_with_tls(*key)) {
      client.conn.accept_tls(client.hello, *key);
      return client.conn.handshake() ? verdict::admitted : verdict::challenged;
    }
    if (key == nullptr || !client.hello.proves(*key)) {
      if (policy_.on_wrong_key) policy_.on_wrong_key(client.hello);
      return verdict::refused;
    }
    if (client.conn.needs_tls(policy_.required)) return verdict::refused;
    if (!policy_.uses_challenge) return verdict::admitted;
    client.received = 0;
    client.nonce = random_secret()[0];
    const challenge reply{client.hello.auth_response(key_), client.nonce};
    client.conn.send(raw_bytes(&reply));
    return verdict::challenged;
  }

  verdict check_answer(pending& client) const {
    if (client.conn.is_encrypted()) {
      return client.conn.handshake() ? verdict::admitted : verdict::undecided;
    }
    if (!client.receive(client.answer)) return verdict::undecided;
    const bool is_right = client.answer == client.hello.answer(key_, client.nonce);
    return is_right ? verdict::admitted : verdict::refused;
  }

  socket_context& context_;
  asio::basic_socket_acceptor<asio::generic::stream_protocol> acceptor_;
  fork_guard guard_;
  std::weak_ptr<const void> wait_;
  int family_;
  secret key_;
  listener_policy policy_;
  static inline std::atomic<std::size_t> unauthenticated_in_process = 0;
  std::size_t counted_ = 0;  ///< This listener's share of that count.
  queue unauthenticated_;
  queue challenged_;
};

/// Answers a listener's challenge. Returns false if `limit` passes first. Throws if the listener
/// hangs up or does not know the key.
inline bool answer_challenge(connection& conn, const auth_hello& hello, const secret& key,
                             deadline limit) {
  challenge reply;
  if (!conn.receive_all(&reply, sizeof(reply), limit)) return false;
  if (reply.auth_response != hello.auth_response(key)) {
    throw error(errc::peer_lost, "another program listens there");
  }
  const std::uint64_t answer = hello.answer(key, reply.nonce);
  return conn.send_all(&answer, sizeof(answer), limit);
}

}  // namespace plenum::detail
