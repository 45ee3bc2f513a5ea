#pragma once

#include <plenum/core/encryption.hpp>
#include <plenum/core/error.hpp>
#include <plenum/core/options.hpp>
#include <plenum/detail/bootstrap/identity.hpp>
#include <plenum/detail/bootstrap/rendezvous.hpp>
#include <plenum/detail/socket/address.hpp>
#include <plenum/detail/socket/connection.hpp>
#include <plenum/detail/socket/frame.hpp>
#include <plenum/detail/socket/listener.hpp>
#include <plenum/detail/util/stopwatch.hpp>
#include <plenum/detail/util/text.hpp>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

namespace plenum::detail {

/// Where a job's rendezvous is served.
struct root {
  std::vector<socket_address> addresses = {};  ///< The server is at one of these.
  secret key{};
  bool may_be_late = false;         ///< Whether the server may not have started yet.
  bool listens_everywhere = false;  ///< True if the user gave a host name.

  /// A key derived from the job's name alone. The server accepts no connection with it, but learns
  /// that a rank of its own job has the wrong key.
  std::optional<secret> name_key = {};
};

/// A rank's connection to a `root_server`.
class socket_rendezvous final : public rendezvous {
 public:
  /// Runs `join`. If that throws, the other ranks get the error too.
  static void run(const root& server, int rank, int size, const options& settings,
                  const join_function& join) {
    socket_rendezvous ranks(server, rank, size, settings, join.interrupt);
    const auto report = [&](errc code, const char* reason, std::vector<int> blamed) {
      if (ranks.is_over_) return;
      if (blamed.empty()) blamed.push_back(rank);
      ranks.report(
          error(code, concat("rank ", rank, " failed while joining: ", reason), std::move(blamed)));
    };
    try {
      if (ranks.openssl_error_) throw error(*ranks.openssl_error_);
      join(ranks);
    } catch (const error& cause) {
      report(static_cast<errc>(cause.code().value()), cause.what(), cause.ranks());
      throw;
    } catch (const std::exception& cause) {
      report(errc::system, cause.what(), {});
      throw;
    }
  }

  addresses hosts() const override {
    if (!is_ip(reached_)) return {};
    const std::string there = to_ip(reached_).address().to_string();
    if (!interface_.empty()) return {interface_address(interface_).to_string(), there};
    const asio::ip::address mine = to_ip(conn_.local_address()).address();
    // On the root's own host, its name may resolve to loopback, which other hosts cannot reach.
    return {mine.is_loopback() && root_listens_everywhere_ ? "" : mine.to_string(), there};
  }

  secret key() const override { return key_; }

  void finish() override {
    exchange({frame::kind::last_round, {}});
    is_over_ = true;
  }

  void all_gather_bytes(const void* mine, std::size_t bytes, void* all) override {
    const std::string gathered =
        exchange({frame::kind::round, {static_cast<const char*>(mine), bytes}});
    if (gathered.size() != bytes * static_cast<std::size_t>(size())) {
      throw error(errc::mismatch, "the ranks are making different kinds of communicator");
    }
    gathered.copy(static_cast<char*>(all), gathered.size());
  }

 private:
  using seconds = stopwatch::seconds;

  socket_rendezvous(const root& server, int rank, int size, const options& settings,
                    std::function<void()> interrupt)
      : rendezvous(rank, size),
        key_(server.key),
        encryption_(chosen_encryption(settings)),
        timeout_(settings.timeout),
        interface_(chosen_interface(settings)),
        root_listens_everywhere_(server.listens_everywhere),
        interrupt_(interrupt ? std::move(interrupt) : [] {}),
        conn_(connect_to(server)) {}

  connection connect_to(const root& server) {
    constexpr int most_rejections = 3;  // a flooded listener may drop a real rank
    int rejections = 0;
    bool is_connected = false;
    stopwatch waited;
    std::string reason;
    for (std::chrono::milliseconds pause(1);;
         pause = std::min(2 * pause, std::chrono::milliseconds(200))) {
      for (const socket_address& address : server.addresses) {
        reached_ = address;
        is_connected = false;
        std::optional<connection> conn;
        try {
          conn = connection::dial(*context_, address);
          // An address that drops packets must not use up the time for the other addresses.
          const seconds left = timeout_ - waited.elapsed();
          const seconds limit =
              waited.elapsed() +
              (server.addresses.size() > 1 ? std::min<seconds>(left, 5 * reply_timeout) : left);
          if (authenticate(*conn, waited, limit)) return std::move(*conn);
          is_connected = conn->has_sent_hello();
          reason = "no answer";
        } catch (const error& cause) {
          if (cause.code() != errc::peer_lost) throw;
          interrupt_();
          reason = cause.what();
          is_connected = conn && conn->has_sent_hello();
          if (is_connected && ++rejections == most_rejections) {
            throw_rejection(server, cause, conn->is_encrypted());
          }
        }
      }
      throw_unless_retryable(server.may_be_late || is_connected, waited.elapsed(), reason);
      std::this_thread::sleep_for(pause);
    }
  }

  [[noreturn]] void throw_rejection(const root& server, const error& cause, bool is_encrypted) {
    try {
      if (server.name_key) {
        const auth_hello hello = auth_hello::of(*server.name_key, rank(), size());
        connection::dial(*context_, reached_).send_all(&hello, sizeof(hello), after(reply_timeout));
      }
    } catch (const error&) {  // NOLINT(bugprone-empty-catch): the root has gone.
    }
    throw hang_up_error(
        cause, concat("; its process has ended, ",
                      is_encrypted ? "or it lacks OpenSSL (PLENUM_ENCRYPT=0 does without), " : "",
                      "or it belongs to another job, or ", differing_keys));
  }

  /// Whether `conn` becomes ready for `event` before `waited` shows `limit`.
  bool await(connection& conn, short event, stopwatch& waited, seconds limit) const {
    if (event == POLLIN && conn.has_buffered_input()) return true;
    for (pollfd interest{conn.descriptor(), event, 0};; interrupt_()) {
      await_sockets({&interest, 1}, after(stopwatch::interval));
      if (interest.revents != 0) return true;
      if (waited.elapsed() > limit) return false;
    }
  }

  /// Returns false if `waited` shows `limit` first.
  bool authenticate(connection& conn, stopwatch& waited, seconds limit) {
    const auth_hello hello = auth_hello::of(key_, rank(), size());
    try {
      conn.begin_handshake(hello, key_, encryption_);
    } catch (const error& cause) {
      if (cause.code() != errc::invalid_usage) throw;
      // It joins only to report this, so that the other ranks need not wait for their timeout.
      openssl_error_ = cause;
      conn.begin_handshake(hello, key_, encryption::off);
    }
    while (!conn.handshake()) {
      if (!await(conn, conn.handshake_event(), waited, limit) || waited.elapsed() > limit) {
        return false;
      }
      interrupt_();
    }
    const bool is_authenticated =
        conn.is_encrypted() || (await(conn, POLLIN, waited, limit) &&
                                answer_challenge(conn, hello, key_, after(reply_timeout)));
    const join_request request{join_request::this_version, encryption_, process_identity(),
                               timeout_.count()};
    return is_authenticated && conn.send_all(&request, sizeof(request), after(reply_timeout));
  }

  void throw_unless_retryable(bool may_answer, seconds waited, const std::string& reason) const {
    if (openssl_error_ && (!may_answer || waited > std::min<seconds>(reply_timeout, timeout_))) {
      throw error(*openssl_error_);
    }
    const std::string what = concat("rank ", rank(), " cannot reach the rendezvous at ",
                                    name_address(reached_), ": ", reason);
    if (!may_answer && waited > std::min<seconds>(redial_period, timeout_)) {
      throw error(errc::unreachable,
                  concat(what, "; an id serves one communicator, while its process lives"));
    }
    if (waited > timeout_) {
      throw error(errc::timeout,
                  concat(what, "; rank 0 did not open it within ", name_duration(timeout_)), {0});
    }
  }

  std::string exchange(const frame& mine) {
    std::optional<frame> answer;
    try {
      if (mine.send(conn_, after(timeout_))) answer = receive();
    } catch (const error& cause) {
      interrupt_();
      is_over_ = true;
      throw hang_up_error(cause, "; its process has ended");
    }
    is_over_ = true;
    if (!answer) {
      throw error(errc::timeout,
                  concat(name_server(), " did not answer for ", name_duration(timeout_)),
                  server_ranks_);
    }
    if (answer->type == frame::kind::failure) throw answer->failure();
    is_over_ = false;
    return std::move(answer->data);
  }

  std::optional<frame> receive() {
    // Wait longer than the server does, because only its error names the missing ranks.
    const seconds limit = timeout_ + reply_timeout;
    for (stopwatch waited; await(conn_, POLLIN, waited, limit);) {
      std::optional<frame> next =
          frame::receive(conn_, most_bytes * static_cast<std::size_t>(size()), after(limit));
      if (!next || next->type != frame::kind::server_rank) return next;
      server_ranks_ = {next->as<int>()};
    }
    return std::nullopt;
  }

  std::string name_server() const {
    return concat(
        "the rendezvous at ", name_address(reached_),
        server_ranks_.empty() ? "" : concat(", served by ", name_ranks(server_ranks_), ","));
  }

  error hang_up_error(const error& cause, std::string_view ending) const {
    return {errc::peer_lost, concat(name_server(), " hung up (", cause.what(), ")", ending),
            server_ranks_};
  }

  void report(const error& cause) noexcept {
    const deadline limit = after(reply_timeout);
    frame::of(cause).try_send(conn_, limit);
    // The server may be a thread of this process, so wait until it has told the other ranks.
    try {
      while (frame::receive(conn_, 0, limit).value_or(frame()).type == frame::kind::server_rank) {
      }
    } catch (const error&) {  // NOLINT(bugprone-empty-catch): the root is gone.
    }
  }

  secret key_;
  encryption encryption_;
  std::optional<error> openssl_error_;  ///< Why this rank cannot encrypt, though it must.
  seconds timeout_;
  std::string interface_;
  bool root_listens_everywhere_;
  std::function<void()> interrupt_;
  std::vector<int> server_ranks_;  ///< A rank in the server's process, if one is known.
  bool is_over_ = false;  ///< Whether the server has finished or failed, and needs no report.
  socket_address reached_;
  std::shared_ptr<socket_context> context_ = socket_context::for_polling();
  connection conn_;
};

}  // namespace plenum::detail
