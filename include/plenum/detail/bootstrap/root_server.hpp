#pragma once

#include <plenum/core/encryption.hpp>
#include <plenum/core/error.hpp>
#include <plenum/core/options.hpp>
#include <plenum/detail/bootstrap/identity.hpp>
#include <plenum/detail/bootstrap/rendezvous.hpp>
#include <plenum/detail/socket/address.hpp>
#include <plenum/detail/socket/async_listener.hpp>
#include <plenum/detail/socket/control_thread.hpp>
#include <plenum/detail/socket/frame.hpp>
#include <plenum/detail/socket/frame_connection.hpp>
#include <plenum/detail/util/serialized_error.hpp>
#include <plenum/detail/util/stopwatch.hpp>
#include <plenum/detail/util/text.hpp>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace plenum::detail {

/// Serves one rendezvous on the control thread: it accepts a connection from every rank, then
/// relays all-gather rounds between them. If anything fails, it sends the error to all ranks.
///
/// It has no setting for encryption. It accepts each rank as it comes, so that ranks that disagree
/// can be told so, and relays nothing until it has compared their settings.
class root_server : public std::enable_shared_from_this<root_server> {
 public:
  /// Returns the address on which the server listens. If `lease` is given, it receives an object
  /// whose destruction stops the wait for ranks. For `name_key`, see `root::name_key`.
  static socket_address start(const socket_address& where, const secret& key,
                              std::shared_ptr<const void>* lease = nullptr,
                              const std::optional<secret>& name_key = {}) {
    const auto server = std::make_shared<root_server>(where, key, name_key);
    const socket_address bound = server->listener_->address();
    if (lease != nullptr) {
      *lease = {nullptr, [thread = server->thread_, weak = server->weak_from_this()](const void*) {
                  asio::post(thread->context(), while_alive(weak, &root_server::give_up));
                }};
    }
    asio::post(server->thread_->context(), [server] { server->serve(); });
    return bound;
  }

  root_server(const socket_address& where, const secret& key,
              const std::optional<secret>& name_key) {
    const auto on_wrong_key = [this, name_key](const auth_hello& hello) {
      if (name_key && hello.proves(*name_key) && hello.rank >= 0 && hello.rank < most_ranks) {
        rejected_.try_emplace(hello.rank, after(reply_timeout));
      }
    };
    listener_ = std::make_shared<async_listener>(
        thread_->context(), where, key,
        listener_policy{
            .uses_challenge = true, .required = encryption::off, .on_wrong_key = on_wrong_key});
  }

 private:
  using seconds = stopwatch::seconds;

  /// After a rank has failed, the ranks that are still on their way get this long to hear why.
  static constexpr std::chrono::seconds wait_for_latecomers{1};

  /// Which process a rank is in, as its `join_request` tells.
  enum class process : std::uint8_t { other, unknown, own };

  struct member {
    std::shared_ptr<frame_connection> conn;  ///< Null once it has ended.
    auth_hello hello;
    bool is_exposed;  ///< Whether its connection leaves the machine without TLS.
    encryption mode = encryption::off;
    bool has_joined = false;
    process place = process::unknown;
    std::optional<frame> part = {};
  };

  void serve() {
    self_ = shared_from_this();
    // Without OpenSSL it listens a little longer, so that the ranks that need it are turned away
    // and do not take this server for one that is late.
    listener_->start([this](listener::accepted next) { accept(std::move(next)); },
                     [this](const error& cause) {
                       cause.code() == errc::invalid_usage ? note_loss(cause) : fail(cause);
                     });
  }

  /// Runs one step of the server, which may destroy it. What the step throws fails the rendezvous.
  template <class Step>
  void guarded(const Step& step) noexcept {
    const std::shared_ptr<root_server> held = shared_from_this();
    try {
      step();
    } catch (const error& cause) {
      fail(cause);
    } catch (const std::exception& cause) {
      fail({errc::system, concat("the rendezvous failed: ", cause.what())});
    }
  }

  void accept(listener::accepted next) {
    const bool is_exposed =
        !next.conn.is_encrypted() && next.conn.needs_tls(encryption::between_machines);
    member& added = members_.emplace_back(
        member{std::make_shared<frame_connection>(std::move(next.conn)), next.hello, is_exposed});
    added.conn->start([this, &added] { guarded([&] { read(added); }); });
    if (members_.size() != 1) return;
    waited_.restart();
    await_tick();
  }

  void await_tick() {
    timer_.expires_after(stopwatch::interval);
    timer_.async_wait(while_alive(weak_from_this(), [](root_server& self) {
      self.await_tick();
      self.guarded([&] { self.check_time(); });
    }));
  }

  void check_time() {
    const seconds waited = waited_.elapsed();
    if (has_failed_) return waited > reply_timeout ? close() : void();
    if (loss_ && waited > wait_for_latecomers) throw error(*loss_);
    if (waited > timeout_) throw loss_.value_or(absence_error());
    // A rank with the wrong key fails the job early, so that nobody waits for the whole timeout. An
    // outsider could guess the job's name, so the real rank still gets a moment to connect.
    for (const auto& [rank, limit] : rejected_) {
      if (rank >= size_ || joined_.contains(rank) || !has_passed(limit)) continue;
      throw error(errc::mismatch,
                  concat("rank ", rank, " came with another key than rank 0: ", differing_keys),
                  {rank});
    }
  }

  void read(member& from) {
    if (!from.has_joined) {
      std::optional<join_request> request;
      blaming(from, [&] { request = from.conn->next_value<join_request>(); });
      from.has_joined = request.has_value();
      if (request && !has_failed_) admit(from, *request);
    }
    if (from.has_joined) blaming(from, [&] { receive_parts(from); });
    advance();
  }

  /// Takes the rank for lost if `receive` throws.
  template <class Receive>
  void blaming(member& from, const Receive& receive) {
    try {
      receive();
    } catch (const error& cause) {
      from.conn.reset();
      const int rank = from.hello.rank;
      note_loss(
          {errc::peer_lost, concat("rank ", rank, " left while joining: ", cause.what()), {rank}});
    }
  }

  void receive_parts(member& from) {
    while (std::optional<frame> part = from.conn->next()) {
      if (part->type == frame::kind::failure) {
        note_loss(part->failure());
      } else if (from.part || part->data.size() > rendezvous::most_bytes) {
        throw error(errc::peer_lost, "it sent more than the protocol allows");
      } else {
        from.part = std::move(part);
        ++parts_;
      }
    }
  }

  void note_loss(const error& cause) {
    if (loss_ || has_failed_) return;
    loss_ = cause;
    waited_.restart();
  }

  void admit(member& next, const join_request& request) {
    const auto [rank, size, nonce, proof] = next.hello;
    // This comes before the checks, because it decides who hears first if they fail.
    next.place = request.process == process_ ? process::own : process::other;
    if (request.version != join_request::this_version) {
      throw error(errc::mismatch,
                  concat("rank ", rank, " was built with another version of plenum"), {rank});
    }
    if (size > most_ranks) {
      throw_invalid_argument("a communicator has at most ", most_ranks, " ranks, not ", size);
    }
    if (joined_.empty()) size_ = size;
    if (size != size_ || rank < 0 || rank >= size) {
      throw error(errc::mismatch,
                  concat("rank ", rank, " joined as one of ", size, " ranks, but rank ",
                         joined_.empty() ? rank : joined_.begin()->first, " as one of ", size_),
                  {rank});
    }
    if (!joined_.emplace(rank, &next).second) {
      throw error(errc::mismatch, concat("two processes joined as rank ", rank), {rank});
    }
    timeout_ = std::min(timeout_, seconds(request.timeout_seconds));
    next.mode = request.mode;
    if (!own_rank_.empty()) {
      next.conn->send(own_rank_);
    } else if (next.place == process::own) {
      own_rank_ = frame::of(frame::kind::server_rank, rank).encode();
      send_to_all(own_rank_);
    }
    if (std::cmp_less(joined_.size(), size_)) return;
    listener_.reset();
    waited_.restart();
  }

  /// Relays an all-gather, if all its parts have come.
  void advance() {
    if (has_failed_) {
      if (std::ranges::none_of(members_, [](auto& next) { return next.conn != nullptr; })) close();
      return;
    }
    if (loss_ && !listener_) throw error(*loss_);
    if (listener_ || parts_ < size_) return;
    require_same_encryption();
    frame gathered;
    for (const auto& [rank, next] : joined_) {
      const frame part = std::exchange(next->part, std::nullopt).value_or(frame());
      gathered.type = part.type;
      gathered.data += part.data;
    }
    parts_ = 0;
    waited_.restart();
    send_to_all(gathered.encode());
    if (gathered.type != frame::kind::round) close();
  }

  /// It runs only once all ranks have joined, so that all of them hear the error.
  void require_same_encryption() const {
    const encryption mode = joined_.begin()->second->mode;
    for (const auto& [rank, next] : joined_) {
      if (next->mode != mode) {
        throw error(errc::mismatch,
                    concat("encryption is ", name_encryption(mode), " for rank 0, but ",
                           name_encryption(next->mode), " for rank ", rank,
                           "; give all ranks the same PLENUM_ENCRYPT and options.encrypt, or the "
                           "same call of ncclSetEncryption"),
                    {rank});
      }
      // This also keeps anyone from altering an unencrypted request to say that it is encrypted.
      if (mode != encryption::off && next->is_exposed) {
        throw error(errc::invalid_usage,
                    concat("rank ", rank,
                           " took the rendezvous for one on its own machine and did not encrypt, "
                           "but came from another, as through a tunnel; set PLENUM_ENCRYPT=always "
                           "on all ranks"),
                    {rank});
      }
    }
  }

  static const char* name_encryption(encryption mode) {
    if (mode == encryption::off) return "off";
    return mode == encryption::always ? "always on" : "on";
  }

  error absence_error() const {
    std::vector<int> absent;
    for (int rank = 0; rank < size_ && absent.size() < std::size(serialized_error{}.blamed);
         ++rank) {
      const auto found = joined_.find(rank);
      if (found == joined_.end() || (!listener_ && !found->second->part)) absent.push_back(rank);
    }
    return {errc::timeout,
            concat(name_ranks(absent), listener_ ? " did not join within " : " fell silent for ",
                   name_duration(timeout_), listener_ ? "" : " while joining"),
            absent};
  }

  /// Serves this process's ranks last: once they have their reply, the process may exit.
  void send_to_all(const std::string& bytes) {
    for (const process place : {process::other, process::unknown, process::own}) {
      for (const member& next : members_) {
        if (next.conn && next.place == place) next.conn->send(bytes);
      }
    }
  }

  void give_up() {
    if (listener_) fail(loss_.value_or(error(errc::peer_lost, "a rank was lost before it joined")));
  }

  /// Closing a socket with unread data resets the connection, which could discard the error. So the
  /// ranks get a moment to close first.
  void fail(const error& cause) {
    if (std::exchange(has_failed_, true)) return;
    listener_.reset();
    waited_.restart();
    send_to_all(frame::of(cause).encode());
    advance();
  }

  void close() {
    joined_.clear();
    members_.clear();
    self_.reset();
  }

  std::shared_ptr<control_thread> thread_ = control_thread::get();
  std::shared_ptr<root_server> self_;  ///< The server owns itself until it has finished.
  std::uint64_t process_ = process_identity();
  std::shared_ptr<async_listener> listener_;  ///< Null once all ranks have joined.
  asio::steady_timer timer_{thread_->context()};
  std::list<member> members_;
  std::map<int, member*> joined_;
  std::map<int, deadline> rejected_;  ///< Ranks that knew the job's name, but not its key.
  std::string own_rank_;              ///< The `server_rank` frame, once that rank has joined.
  int size_ = 0;
  int parts_ = 0;
  seconds timeout_ = seconds::max();
  stopwatch waited_;
  std::optional<error> loss_;
  bool has_failed_ = false;
};

}  // namespace plenum::detail
