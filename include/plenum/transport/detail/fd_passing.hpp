#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/socket/address.hpp>
#include <plenum/detail/socket/connection.hpp>
#include <plenum/detail/socket/listener.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/detail/util/deadline.hpp>
#include <plenum/detail/util/secret.hpp>
#include <plenum/memory/host_memory.hpp>

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <cerrno>
#include <cstddef>
#include <cstring>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

namespace plenum::detail {

/// A file descriptor, and the size of the memory behind it.
struct shared_file {
  std::shared_ptr<const int> descriptor;
  std::size_t size = 0;
};

/// A message that carries a `shared_file` over a Unix socket.
struct descriptor_message {
  std::size_t size = 0;
  iovec data{&size, sizeof(size)};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {};
  msghdr header{nullptr, 0, &data, 1, control, sizeof(control), 0};

  static void send(connection& conn, const shared_file& file) {
    descriptor_message message;
    message.size = file.size;
    const cmsghdr rights{CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
    std::memcpy(message.control, &rights, sizeof(rights));
    std::memcpy(message.control + CMSG_LEN(0), file.descriptor.get(), sizeof(int));
    // The receiver reports a failure.
    sendmsg(conn.descriptor(), &message.header, MSG_NOSIGNAL);
  }

  static shared_file receive(connection& conn, deadline limit) {
    descriptor_message message;
    const auto arrived = [&] {
      return recvmsg(conn.descriptor(), &message.header, MSG_CMSG_CLOEXEC) >= 0 ||
             (errno != EAGAIN && errno != EINTR);
    };
    if (!conn.repeat(POLLIN, limit, arrived)) throw error(errc::timeout, "it does not answer");
    if ((message.header.msg_flags & MSG_CTRUNC) != 0) {
      throw error(errc::system,
                  "this process has no descriptor left (raise the limit with ulimit -n)");
    }
    if (load_as<cmsghdr>(message.control).cmsg_type != SCM_RIGHTS) {
      throw error(errc::peer_lost, "it hung up");
    }
    return {own_descriptor(load_as<int>(message.control + CMSG_LEN(0)), "receive a descriptor"),
            message.size};
  }
};

/// While it lives, its thread sends every client that knows the key the file that it asks for.
class descriptor_server {
 public:
  /// Gives the file with an index. If it throws, the server refuses all clients from then on.
  using source = std::function<shared_file(int)>;

  descriptor_server(const socket_address& where, const secret& key, source files)
      : listener_(std::make_unique<listener>(*io_, where, key)),
        stop_(own_descriptor(eventfd(0, EFD_CLOEXEC), "make an event")),
        thread_([this, files = std::move(files)] { serve(files); }) {}

  descriptor_server(const descriptor_server&) = delete;
  descriptor_server& operator=(const descriptor_server&) = delete;

  ~descriptor_server() {
    eventfd_write(*stop_, 1);
    thread_.join();
  }

 private:
  void serve(const source& files) noexcept {
    try {
      for (std::vector<pollfd> sockets{{}}; sockets.front().revents == 0;) {
        while (std::optional<listener::accepted> next = listener_->try_accept()) {
          descriptor_message::send(next->conn, files(next->hello.number));
        }
        sockets = {{*stop_, POLLIN, 0}};
        listener_->watch(sockets);
        await_sockets(sockets, deadline::max());
      }
    } catch (const std::exception&) {
      listener_.reset();  // so that the peers are refused at once
    }
  }

  std::shared_ptr<socket_context> io_ = socket_context::for_polling();
  std::unique_ptr<listener> listener_;
  std::shared_ptr<const int> stop_;
  std::thread thread_;
};

/// Gets the file with this `index` from the `descriptor_server` at `where`.
inline shared_file fetch_descriptor(const socket_address& where, const secret& key, int index,
                                    deadline limit) {
  const std::shared_ptr<socket_context> io = socket_context::for_polling();
  try {
    connection conn = connection::dial(*io, where);
    const auth_hello hello = auth_hello::of(key, 0, index);
    conn.send_all(&hello, sizeof(hello), limit);
    return descriptor_message::receive(conn, limit);
  } catch (const error& cause) {
    if (cause.code() != errc::peer_lost) throw;
    throw error(errc::peer_lost,
                concat("a peer has ended, or has no descriptor left (raise the limit with ulimit "
                       "-n): ",
                       cause.what()));
  }
}

}  // namespace plenum::detail
