#pragma once

#include <plenum/bootstrap/address.hpp>
#include <plenum/bootstrap/connection.hpp>
#include <plenum/bootstrap/doorman.hpp>
#include <plenum/bootstrap/frame.hpp>
#include <plenum/bootstrap/identity.hpp>
#include <plenum/bootstrap/rendezvous.hpp>
#include <plenum/core/error.hpp>
#include <plenum/core/options.hpp>
#include <plenum/core/text.hpp>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstring>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <utility>
#include <vector>

namespace plenum::detail {

/// Where a job's rendezvous is served.
struct root {
  std::vector<socket_address> addresses;  ///< Any of which may be the one.
  secret key{};
  bool may_be_late = false;         ///< Whether it may not have started yet.
  bool listens_everywhere = false;  ///< As it does when it is known by a name.
};

/// A rank's connection to the root.
class root_line final : public lifeline {
 public:
  socket_context context;
  std::optional<connection> socket;
  std::vector<int> ranks_at_root;

  // NOLINTBEGIN(bugprone-unchecked-optional-access): it is connected before it is handed out.
  connection& line() { return *socket; }
  // NOLINTEND(bugprone-unchecked-optional-access)

  void tell(const error& cause) noexcept override {
    const deadline limit = after(grace);
    frame::of(cause).offer(line(), limit);
    // The root may live in this process, which must last until the others have been told.
    try {
      for (auto echo = frame::receive(line(), 0, limit);
           echo && echo->type != frame::kind::failure;) {
        echo = frame::receive(line(), 0, limit);
      }
    } catch (const error&) {  // NOLINT(bugprone-empty-catch): the root is gone.
    }
  }

  bool listen(const std::function<void(int)>& gone,
              const std::function<void(const error&)>& failed) override {
    try {
      for (pollfd interest{line().descriptor(), POLLIN, 0}; poll(&interest, 1, 0) > 0;) {
        const std::optional<frame> news = frame::receive(line(), 0, after(grace));
        if (!news) return false;
        if (news->type == frame::kind::failure) {
          failed(news->failure());
          return false;
        }
        gone(news->as<int>());
      }
      return true;
    } catch (const error&) {
      for (const int rank : ranks_at_root) gone(rank);
      return false;
    }
  }
};

/// A rank's end of the rendezvous between processes.
class socket_rendezvous final : public rendezvous {
 public:
  /// Runs `join`. If that fails, the other ranks hear why.
  static void run(const root& server, int rank, int size, const options& settings,
                  const join_function& join) {
    socket_rendezvous ranks(server, rank, size, settings);
    const auto tell = [&](errc code, const char* reason, std::vector<int> blamed) {
      if (!ranks.root_ || ranks.dismissed_) return;
      if (blamed.empty()) blamed.push_back(rank);
      ranks.root_->tell(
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
    const asio::ip::address mine = root_->line().local_address().ip().address();
    // The root's name may lead to loopback on its own host, where other hosts cannot follow.
    return {mine.is_loopback() && root_listens_everywhere_ ? "" : mine.to_string(), there};
  }

  std::unique_ptr<lifeline> finish() override {
    const std::string listed = ask({frame::kind::last_round, {}});
    root_->ranks_at_root.resize(listed.size() / sizeof(int));
    listed.copy(reinterpret_cast<char*>(root_->ranks_at_root.data()),
                root_->ranks_at_root.size() * sizeof(int));
    return std::move(root_);
  }

 private:
  socket_rendezvous(const root& server, int rank, int size, const options& settings)
      : rendezvous(rank, size),
        timeout_(settings.timeout),
        interface_(chosen_interface(settings)),
        root_listens_everywhere_(server.listens_everywhere) {
    root_->socket.emplace(reach(server));
  }

  connection reach(const root& server) {
    const struct {
      greeting hello;
      introduction about;
    } opening{{server.key, rank(), size()},
              {introduction::this_version, process_identity(), timeout_.count()}};

    const deadline limit = after(timeout_);
    std::string reason;
    for (std::chrono::milliseconds pause(1);;
         pause = std::min(2 * pause, std::chrono::milliseconds(200))) {
      for (const socket_address& address : server.addresses) {
        reached_ = address;
        try {
          connection line = connection::dial(root_->context, address);
          // An address that swallows packets must leave time for the others.
          const deadline share =
              server.addresses.size() > 1 ? std::min(limit, after(5 * grace)) : limit;
          if (line.send_all(&opening, sizeof(opening), share)) return line;
          reason = "no answer";
        } catch (const error& cause) {
          if (cause.code() != errc::peer_lost) throw;
          reason = cause.what();
        }
      }
      const std::string what = concat("rank ", rank(), " cannot reach the rendezvous at ",
                                      reached_.to_string(), ": ", reason);
      if (!server.may_be_late) {
        throw error(errc::unreachable,
                    concat(what, "; an id serves one communicator, while its process lives"));
      }
      if (has_passed(limit)) {
        throw error(errc::timeout,
                    concat(what, "; rank 0 did not open it within ", name_duration(timeout_)), {0});
      }
      std::this_thread::sleep_for(pause);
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
    const auto subject = [&] { return concat("the rendezvous at ", reached_.to_string()); };
    std::optional<frame> answer;
    dismissed_ = true;
    try {
      if (mine.send(root_->line(), limit)) {
        answer =
            frame::receive(root_->line(), most_bytes * static_cast<std::size_t>(size()), limit);
      }
    } catch (const error& cause) {
      throw error(errc::peer_lost,
                  concat(subject(), " hung up (", cause.what(),
                         "); its process has ended, or it belongs to another job"));
    }
    if (!answer) {
      throw error(errc::timeout,
                  concat(subject(), " did not answer for ", name_duration(timeout_)));
    }
    if (answer->type == frame::kind::failure) throw answer->failure();
    dismissed_ = false;
    return std::move(answer->data);
  }

  std::chrono::duration<double> timeout_;
  std::string interface_;
  bool root_listens_everywhere_;
  bool dismissed_ = false;
  socket_address reached_;
  std::unique_ptr<root_line> root_ = std::make_unique<root_line>();
};

}  // namespace plenum::detail
