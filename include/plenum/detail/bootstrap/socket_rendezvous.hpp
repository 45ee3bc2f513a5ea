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
#include <cstring>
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
  std::vector<socket_address> addresses = {};  ///< Any of which may be the one.
  secret key{};
  bool may_be_late = false;         ///< Whether it may not have started yet.
  bool listens_everywhere = false;  ///< As it does when it is known by a name.

  /// Made of the job's name alone. It admits nobody, but tells the root that a rank of its own job
  /// has another key.
  std::optional<secret> name_key = {};
};

/// A rank's end of the rendezvous between processes.
class socket_rendezvous final : public rendezvous {
 public:
  /// Runs `join`. If that fails, the other ranks hear why.
  static void run(const root& server, int rank, int size, const options& settings,
                  const join_function& join) {
    socket_rendezvous ranks(server, rank, size, settings);
    const auto tell = [&](errc code, const char* reason, std::vector<int> blamed) {
      if (ranks.dismissed_) return;
      if (blamed.empty()) blamed.push_back(rank);
      ranks.tell(
          error(code, concat("rank ", rank, " failed while joining: ", reason), std::move(blamed)));
    };
    try {
      join(ranks);
    } catch (const error& cause) {
      tell(static_cast<errc>(cause.code().value()), cause.what(), cause.ranks());
      throw;
    } catch (const std::exception& cause) {
      tell(errc::system, cause.what(), {});
      throw;
    }
  }

  addresses hosts() const override {
    if (!reached_.is_ip()) return {};
    const std::string there = reached_.ip().address().to_string();
    if (!interface_.empty()) return {interface_address(interface_).to_string(), there};
    const asio::ip::address mine = line_.local_address().ip().address();
    // The root's name may lead to loopback on its own host, where other hosts cannot follow.
    return {mine.is_loopback() && root_listens_everywhere_ ? "" : mine.to_string(), there};
  }

  secret key() const override { return key_; }

  void finish() override {
    ask({frame::kind::last_round, {}});
    dismissed_ = true;
  }

 private:
  socket_rendezvous(const root& server, int rank, int size, const options& settings)
      : rendezvous(rank, size),
        key_(server.key),
        timeout_(settings.timeout),
        interface_(chosen_interface(settings)),
        root_listens_everywhere_(server.listens_everywhere),
        line_(reach(server)) {}

  connection reach(const root& server) {
    constexpr int most_rebuffs = 3;  // a flood of strangers may cost a rank its turn
    int rebuffs = 0;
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
          connection line = connection::dial(context_, address);
          // An address that swallows packets must leave time for the others.
          const deadline share =
              server.addresses.size() > 1 ? std::min(limit, after(5 * grace)) : limit;
          is_connected = line.send_all(&hello, sizeof(hello), share);
          if (is_connected && introduce(line, hello, server.key, share, limit)) return line;
          reason = "no answer";
        } catch (const error& cause) {
          if (cause.code() != errc::peer_lost) throw;
          reason = cause.what();
          if (is_connected && ++rebuffs == most_rebuffs) throw_rejection(server, cause);
        }
      }
      give_up_if_hopeless(server.may_be_late || is_connected, limit, reason);
      std::this_thread::sleep_for(pause);
    }
  }

  [[noreturn]] void throw_rejection(const root& server, const error& cause) {
    try {
      if (server.name_key) {
        const auth_hello hello = auth_hello::of(*server.name_key, rank(), size());
        connection::dial(context_, reached_).send_all(&hello, sizeof(hello), after(grace));
      }
    } catch (const error&) {  // NOLINT(bugprone-empty-catch): the root has gone.
    }
    const char* const ending = "; its process has ended, or it belongs to another job, or ";
    throw hang_up(cause, concat(ending, differing_keys));
  }

  bool introduce(connection& line, const auth_hello& hello, const secret& key, deadline share,
                 deadline limit) const {
    const introduction about{introduction::this_version, process_identity(), timeout_.count()};
    return pass_challenge(line, hello, key, share) && line.send_all(&about, sizeof(about), limit);
  }

  void give_up_if_hopeless(bool may_answer, deadline limit, const std::string& reason) const {
    const std::string what = concat("rank ", rank(), " cannot reach the rendezvous at ",
                                    reached_.to_string(), ": ", reason);
    if (!may_answer) {
      throw error(errc::unreachable,
                  concat(what, "; an id serves one communicator, while its process lives"));
    }
    if (has_passed(limit)) {
      throw error(errc::timeout,
                  concat(what, "; rank 0 did not open it within ", name_duration(timeout_)), {0});
    }
  }

  void all_gather_bytes(const void* mine, std::size_t bytes, void* all) override {
    const std::string gathered = ask({frame::kind::round, {static_cast<const char*>(mine), bytes}});
    if (gathered.size() != bytes * static_cast<std::size_t>(size())) {
      throw error(errc::mismatch, "the ranks are making different kinds of communicator");
    }
    gathered.copy(static_cast<char*>(all), gathered.size());
  }

  std::string ask(const frame& mine) {
    const deadline limit =
        after(timeout_ + grace);  // the root knows who is missing, so it goes first
    std::optional<frame> answer;
    dismissed_ = true;
    try {
      if (mine.send(line_, limit)) {
        answer = frame::receive(line_, most_bytes * static_cast<std::size_t>(size()), limit);
      }
    } catch (const error& cause) {
      throw hang_up(cause, "; its process has ended");
    }
    if (!answer) {
      throw error(errc::timeout, concat("the rendezvous at ", reached_.to_string(),
                                        " did not answer for ", name_duration(timeout_)));
    }
    if (answer->type == frame::kind::failure) throw answer->failure();
    dismissed_ = false;
    return std::move(answer->data);
  }

  error hang_up(const error& cause, std::string_view ending) const {
    return {errc::peer_lost, concat("the rendezvous at ", reached_.to_string(), " hung up (",
                                    cause.what(), ")", ending)};
  }

  void tell(const error& cause) noexcept {
    const deadline limit = after(grace);
    frame::of(cause).offer(line_, limit);
    // The root may live in this process, which must last until the others have been told.
    try {
      frame::receive(line_, 0, limit);
    } catch (const error&) {  // NOLINT(bugprone-empty-catch): the root is gone.
    }
  }

  secret key_;
  std::chrono::duration<double> timeout_;
  std::string interface_;
  bool root_listens_everywhere_;
  bool dismissed_ = false;
  socket_address reached_;
  socket_context context_;
  connection line_;
};

}  // namespace plenum::detail
