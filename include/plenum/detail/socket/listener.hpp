#pragma once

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

#include <poll.h>
#include <sys/socket.h>

#include <atomic>
#include <cerrno>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <list>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace plenum::detail {

/// What a `listener` asks of a connection.
struct house_rules {
  /// Whether a greeting is not enough. Where anyone could have listened first, one may be replayed.
  bool challenges = false;
  std::chrono::duration<double> patience = std::chrono::seconds(10);

  /// Is shown each greeting that does not prove the secret, before its connection is dropped.
  std::function<void(const auth_hello&)> on_wrong_key = {};
};

/// A listener that lets in only those who know a secret. Others are dropped without an answer.
class listener {
 public:
  /// Of the connections that have shown nothing yet: a process holds so many, and beyond them a few
  /// for each listener. The oldest makes way.
  static constexpr std::size_t most_strangers = 128;
  static constexpr std::size_t few_strangers = 8;

  struct accepted {
    connection line;
    auth_hello said = {};
  };

  /// An unspecified IPv6 address takes IPv4 as well.
  listener(socket_context& context, const socket_address& where, const secret& key,
           house_rules rules = {})
      : context_(context),
        acceptor_(context),
        family_(where.family()),
        key_(key),
        rules_(std::move(rules)) {
    const int descriptor = socket(family_, SOCK_STREAM | socket_flags, 0);
    if (descriptor < 0) throw_no_descriptor("open a socket");
    acceptor_.assign({family_, 0}, descriptor);
    guard_ = fork_guard(descriptor);
    boost::system::error_code failure;
    if (where.is_ip()) acceptor_.set_option(asio::socket_base::reuse_address(true));
    if (family_ == AF_INET6) acceptor_.set_option(asio::ip::v6_only(false));
    if (acceptor_.bind(where.to_native(), failure) ||
        acceptor_.listen(asio::socket_base::max_listen_connections, failure)) {
      throw error(errc::system,
                  concat("cannot listen on ", where.to_string(), ": ", failure.message(),
                         failure == asio::error::address_in_use ? "; choose another port" : ""));
    }
  }

  listener(const listener&) = delete;
  listener& operator=(const listener&) = delete;
  ~listener() { all_strangers -= counted_; }

  /// Listens on every address of this host.
  static socket_address everywhere(std::uint16_t port) {
    const int probe = socket(AF_INET6, SOCK_STREAM | socket_flags, 0);
    if (probe < 0 && errno == EAFNOSUPPORT) return {asio::ip::address_v4::any(), port};
    own_descriptor(probe, "open a socket");
    return {asio::ip::address_v6::any(), port};
  }

  /// Any free port at an IP address, or at all if that is empty.
  static socket_address any_port_of(const std::string& host) {
    return host.empty() ? everywhere(0) : socket_address(asio::ip::make_address(host), 0);
  }

  socket_address address() const { return socket_address(acceptor_.local_endpoint()); }

  /// The next connection that has shown the secret, if there is one. It does not block.
  std::optional<accepted> admit() {
    for (queue* const waiting : {&challenged_, &strangers_}) {
      for (auto next = waiting->begin(); next != waiting->end();) {
        if (std::optional<accepted> known = examine(*waiting, next++)) return known;
      }
    }
    for (std::size_t turn = 0; make_way(), turn < most_strangers && accept(); ++turn) {
      if (auto known = examine(strangers_, std::prev(strangers_.end()))) return known;
    }
    return std::nullopt;
  }

  /// Adds the sockets whose readiness `admit` waits for.
  void watch(std::vector<pollfd>& sockets) {
    sockets.push_back({acceptor_.native_handle(), POLLIN, 0});
    for (queue* const waiting : {&challenged_, &strangers_}) {
      for (visitor& next : *waiting) sockets.push_back({next.line.descriptor(), POLLIN, 0});
    }
  }

 private:
  struct visitor : accepted {
    deadline limit;
    std::size_t heard = 0;
    std::uint64_t question = 0;
    std::uint64_t answer = 0;

    /// Whether all of `value` has arrived.
    template <class T>
    bool receive(T& value) {
      heard += line.receive(raw_bytes(&value).subspan(heard));
      return heard == sizeof(T);
    }
  };

  using queue = std::list<visitor>;

  void make_way() {
    const std::size_t elsewhere = all_strangers - counted_;
    while (strangers_.size() > few_strangers && strangers_.size() + elsewhere > most_strangers) {
      strangers_.pop_front();
    }
    all_strangers += strangers_.size() - counted_;
    counted_ = strangers_.size();
  }

  bool accept() {
    // Without a descriptor to spare, `accept4` fails even if nobody is there.
    pollfd knock{acceptor_.native_handle(), POLLIN, 0};
    if (poll(&knock, 1, 0) <= 0) return false;
    const int descriptor = accept4(knock.fd, nullptr, nullptr, socket_flags);
    if (descriptor < 0 && (errno == EMFILE || errno == ENFILE)) {
      queue& crowd = strangers_.size() > few_strangers ? strangers_ : challenged_;
      if (crowd.size() <= few_strangers) throw_no_descriptor("open a socket");
      crowd.pop_front();
    }
    if (descriptor < 0) return false;
    strangers_.push_back({{connection(context_, family_, descriptor)}, after(rules_.patience)});
    return true;
  }

  std::optional<accepted> examine(queue& waiting, queue::iterator next) {
    const bool is_challenged = &waiting == &challenged_;
    std::optional<accepted> known;
    try {
      if (!(is_challenged ? next->receive(next->answer) : next->receive(next->said))) {
        if (!has_passed(next->limit) && next->line.is_with_my_user()) return std::nullopt;
      } else if (is_challenged ? next->answer == next->said.answer(key_, next->question)
                               : next->said.proves(key_) && next->line.is_with_my_user()) {
        if (rules_.challenges && !is_challenged) return put_question(next);
        known.emplace(std::move(*next));
      } else if (!is_challenged && rules_.on_wrong_key && next->line.is_with_my_user()) {
        rules_.on_wrong_key(next->said);
      }
    } catch (const error&) {  // NOLINT(bugprone-empty-catch): it hung up, and is dropped.
    }
    waiting.erase(next);
    return known;
  }

  std::nullopt_t put_question(queue::iterator next) {
    next->heard = 0;
    next->question = random_secret()[0];
    const challenge reply{next->said.auth_response(key_), next->question};
    next->line.send(raw_bytes(&reply));  // a new socket has room for it
    if (std::cmp_greater_equal(challenged_.size(), most_ranks)) challenged_.pop_front();
    challenged_.splice(challenged_.end(), strangers_, next);
    return std::nullopt;
  }

  socket_context& context_;
  asio::basic_socket_acceptor<asio::generic::stream_protocol> acceptor_;
  fork_guard guard_;
  int family_;
  secret key_;
  house_rules rules_;
  static inline std::atomic<std::size_t> all_strangers = 0;
  std::size_t counted_ = 0;  ///< This listener's part of them.
  queue strangers_;
  queue challenged_;
};

/// A guest's side of a challenge. False if `limit` passes first; throws if the listener hangs up,
/// or does not know the secret.
inline bool pass_challenge(connection& line, const auth_hello& hello, const secret& key,
                           deadline limit) {
  challenge reply;
  if (!line.receive_all(&reply, sizeof(reply), limit)) return false;
  if (reply.auth_response != hello.auth_response(key)) {
    throw error(errc::peer_lost, "another program listens there");
  }
  const std::uint64_t answer = hello.answer(key, reply.question);
  return line.send_all(&answer, sizeof(answer), limit);
}

}  // namespace plenum::detail
