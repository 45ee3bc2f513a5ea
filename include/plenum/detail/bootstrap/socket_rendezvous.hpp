#pragma once

#include <plenum/core/error.hpp>
#include <plenum/core/options.hpp>
#include <plenum/detail/bootstrap/identity.hpp>
#include <plenum/detail/bootstrap/rendezvous.hpp>
#include <plenum/detail/socket/address.hpp>
#include <plenum/detail/socket/connection.hpp>
#include <plenum/detail/socket/frame.hpp>
#include <plenum/detail/socket/listener.hpp>
#include <plenum/detail/util/text.hpp>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <exception>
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
    socket_rendezvous ranks(server, rank, size, settings);
    const auto report = [&](errc code, const char* reason, std::vector<int> blamed) {
      if (ranks.is_over_) return;
      if (blamed.empty()) blamed.push_back(rank);
      ranks.report(
          error(code, concat("rank ", rank, " failed while joining: ", reason), std::move(blamed)));
    };
    try {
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
  socket_rendezvous(const root& server, int rank, int size, const options& settings)
      : rendezvous(rank, size),
        key_(server.key),
        timeout_(settings.timeout),
        interface_(chosen_interface(settings)),
        root_listens_everywhere_(server.listens_everywhere),
        conn_(connect_to(server)) {}

  connection connect_to(const root& server) {
    constexpr int most_rejections = 3;  // a flooded listener may drop a real rank
    int rejections = 0;
    bool is_connected = false;
    const deadline limit = after(timeout_);
    std::string reason;
    for (std::chrono::milliseconds pause(1);;
         pause = std::min(2 * pause, std::chrono::milliseconds(200))) {
      for (const socket_address& address : server.addresses) {
        reached_ = address;
        const auth_hello hello = auth_hello::of(server.key, rank(), size());
        is_connected = false;
        try {
          connection conn = connection::dial(context_, address);
          // An address that drops packets must not use up the time for the other addresses.
          const deadline attempt_limit =
              server.addresses.size() > 1 ? std::min(limit, after(5 * reply_timeout)) : limit;
          is_connected = conn.send_all(&hello, sizeof(hello), attempt_limit);
          if (is_connected && authenticate(conn, hello, server.key, attempt_limit, limit)) {
            return conn;
          }
          reason = "no answer";
        } catch (const error& cause) {
          if (cause.code() != errc::peer_lost) throw;
          reason = cause.what();
          if (is_connected && ++rejections == most_rejections) throw_rejection(server, cause);
        }
      }
      throw_unless_retryable(server.may_be_late || is_connected, limit, reason);
      std::this_thread::sleep_for(pause);
    }
  }

  [[noreturn]] void throw_rejection(const root& server, const error& cause) {
    try {
      if (server.name_key) {
        const auth_hello hello = auth_hello::of(*server.name_key, rank(), size());
        connection::dial(context_, reached_).send_all(&hello, sizeof(hello), after(reply_timeout));
      }
    } catch (const error&) {  // NOLINT(bugprone-empty-catch): the root has gone.
    }
    const char* const ending = "; its process has ended, or it belongs to another job, or ";
    throw hang_up_error(cause, concat(ending, differing_keys));
  }

  bool authenticate(connection& conn, const auth_hello& hello, const secret& key,
                    deadline attempt_limit, deadline limit) const {
    const join_request request{join_request::this_version, process_identity(), timeout_.count()};
    return answer_challenge(conn, hello, key, attempt_limit) &&
           conn.send_all(&request, sizeof(request), limit);
  }

  void throw_unless_retryable(bool may_answer, deadline limit, const std::string& reason) const {
    const std::string what = concat("rank ", rank(), " cannot reach the rendezvous at ",
                                    name_address(reached_), ": ", reason);
    if (!may_answer) {
      throw error(errc::unreachable,
                  concat(what, "; an id serves one communicator, while its process lives"));
    }
    if (has_passed(limit)) {
      throw error(errc::timeout,
                  concat(what, "; rank 0 did not open it within ", name_duration(timeout_)), {0});
    }
  }

  std::string exchange(const frame& mine) {
    // Wait longer than the server does, because only its error names the missing ranks.
    const deadline limit = after(timeout_ + reply_timeout);
    std::optional<frame> answer;
    is_over_ = true;
    try {
      if (mine.send(conn_, limit)) {
        answer = frame::receive(conn_, most_bytes * static_cast<std::size_t>(size()), limit);
      }
    } catch (const error& cause) {
      throw hang_up_error(cause, "; its process has ended");
    }
    if (!answer) {
      throw error(errc::timeout, concat("the rendezvous at ", name_address(reached_),
                                        " did not answer for ", name_duration(timeout_)));
    }
    if (answer->type == frame::kind::failure) throw answer->failure();
    is_over_ = false;
    return std::move(answer->data);
  }

  error hang_up_error(const error& cause, std::string_view ending) const {
    return {errc::peer_lost, concat("the rendezvous at ", name_address(reached_), " hung up (",
                                    cause.what(), ")", ending)};
  }

  void report(const error& cause) noexcept {
    const deadline limit = after(reply_timeout);
    frame::of(cause).try_send(conn_, limit);
    // The server may be a thread of this process, so wait until it has told the other ranks.
    try {
      frame::receive(conn_, 0, limit);
    } catch (const error&) {  // NOLINT(bugprone-empty-catch): the root is gone.
    }
  }

  secret key_;
  std::chrono::duration<double> timeout_;
  std::string interface_;
  bool root_listens_everywhere_;
  bool is_over_ = false;  ///< Whether the server has finished or failed, and needs no report.
  socket_address reached_;
  socket_context context_;
  connection conn_;
};

}  // namespace plenum::detail
