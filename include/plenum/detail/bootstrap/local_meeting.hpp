#pragma once

#include <plenum/core/error.hpp>
#include <plenum/core/options.hpp>
#include <plenum/detail/bootstrap/identity.hpp>
#include <plenum/detail/bootstrap/network_choice.hpp>
#include <plenum/detail/bootstrap/rendezvous.hpp>
#include <plenum/detail/bootstrap/root_server.hpp>
#include <plenum/detail/bootstrap/socket_rendezvous.hpp>
#include <plenum/detail/socket/address.hpp>
#include <plenum/detail/util/text.hpp>

#include <fcntl.h>
#include <unistd.h>

#include <chrono>
#include <cstdint>
#include <future>
#include <memory>
#include <string>
#include <utility>

// How the ranks of one host meet. An abstract Unix socket leaves nothing behind, even if the job is
// killed, but only one network namespace sees it. So ranks that find themselves in several move to
// a socket in the file system.

namespace plenum::detail {

/// A folder that processes share if they are to share memory, as containers of one job do.
inline constexpr const char* shared_folder = "/dev/shm";

/// Shows whether a job's ranks are in several network namespaces. The job has a range of byte
/// offsets, and each rank holds a read lock on the shared folder at the offset of its namespace.
/// Unlike a file, a lock vanishes with its process. Without that folder, this sees nothing.
class namespace_census {
 public:
  explicit namespace_census(std::uint64_t job)
      : folder_(open(shared_folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC)),
        first_(static_cast<off_t>(job >> 2)),
        mine_(first_ + 1 + static_cast<std::uint32_t>(namespace_identity("/proc/self/ns/net"))) {
    struct flock mark = range(F_RDLCK, mine_, mine_ + 1);
    fcntl(folder_, F_OFD_SETLK, &mark);
  }

  namespace_census(const namespace_census&) = delete;
  namespace_census& operator=(const namespace_census&) = delete;
  ~namespace_census() { close(folder_); }

  bool shows_several() const {
    return is_locked(first_, mine_) || is_locked(mine_ + 1, first_ + (off_t{2} << 32));
  }

 private:
  static struct flock range(short type, off_t begin, off_t end) {
    struct flock bytes{};
    bytes.l_type = type;
    bytes.l_start = begin;
    bytes.l_len = end - begin;
    return bytes;
  }

  bool is_locked(off_t begin, off_t end) const {
    struct flock found = range(F_WRLCK, begin, end);
    return fcntl(folder_, F_OFD_GETLK, &found) == 0 && found.l_type != F_UNLCK;
  }

  int folder_;
  off_t first_;
  off_t mine_;
};

class local_meeting {
 public:
  /// `name` tells the job from all others on the host. `server` has its keys.
  local_meeting(std::uint64_t name, root server, int rank, int size)
      : server_(std::move(server)),
        rank_(rank),
        size_(size),
        path_(concat(shared_folder, "/plenum-", name)),
        census_(name) {
    server_.addresses = {abstract_address(name), path_address(path_)};
  }

  local_meeting(const local_meeting&) = delete;
  local_meeting& operator=(const local_meeting&) = delete;
  ~local_meeting() { remove_file(); }

  void run(const options& settings, const join_function& join) {
    try {
      if (!census_.shows_several()) return meet_in_namespace(settings, join);
    } catch (const error& cause) {
      if (has_met_ || cause.code() != errc::peer_lost || !census_.shows_several()) throw;
    }
    server_.addresses = {path_address(path_)};
    if (rank_ == 0) {
      unlink(path_.c_str());
      serve(nullptr);
      has_file_ = true;
    }
    attend(settings, join);
  }

 private:
  /// Rank 0 stops the server, and so sends away those who wait there, once the census tells it to.
  void meet_in_namespace(const options& settings, const join_function& join) {
    if (rank_ != 0) return attend(settings, join);
    std::shared_ptr<const void> lease;
    serve(&lease);
    std::future<void> watcher;
    std::promise<void> stop;  // its destructor ends the watcher, and that of `watcher` waits for it
    watcher = std::async(std::launch::async, [&, stopped = stop.get_future()] {
      while (stopped.wait_for(std::chrono::milliseconds(20)) == std::future_status::timeout) {
        if (census_.shows_several()) return lease.reset();
      }
    });
    attend(settings, join);
  }

  void serve(std::shared_ptr<const void>* lease) const {
    root_server::start(server_.addresses.front(), server_.key, lease, server_.name_key);
  }

  void attend(const options& settings, const join_function& join) {
    socket_rendezvous::run(server_, rank_, size_, settings, [&](rendezvous& met) {
      fastest_network world(met, settings);
      has_met_ = true;
      remove_file();
      join(world);
    });
  }

  void remove_file() {
    if (std::exchange(has_file_, false)) unlink(path_.c_str());
  }

  root server_;
  int rank_;
  int size_;
  std::string path_;
  namespace_census census_;
  bool has_met_ = false;
  bool has_file_ = false;
};

}  // namespace plenum::detail
