#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/socket/connection.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/detail/util/deadline.hpp>

#include <poll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <mutex>
#include <span>
#include <thread>
#include <type_traits>
#include <utility>

// One TCP connection seldom fills a fast link. So the byte stream to a peer is cut into runs, which
// go round-robin over several connections, the substreams.

namespace plenum::detail {

struct substream_layout {
  static constexpr std::size_t substreams = 4;

  /// A run fits a socket's buffer, which drains while the next run is written to another socket.
  static constexpr std::size_t run_bytes = 512 * kibibyte;

  static constexpr std::size_t substream_at(std::uint64_t position) {
    return position / run_bytes % substreams;
  }
  static constexpr std::size_t rest_of_run(std::uint64_t position) {
    return run_bytes - position % run_bytes;
  }

  /// How many of the bytes before `position` go through `substream`.
  static constexpr std::uint64_t bytes_before(std::uint64_t position, std::size_t substream) {
    constexpr std::uint64_t cycle = substreams * run_bytes;
    const std::uint64_t start = substream * run_bytes;
    return position / cycle * run_bytes + std::clamp(position % cycle, start, start + run_bytes) -
           start;
  }
};

/// Sends `data` if `Byte` is `const`, and otherwise receives into it.
template <class Byte>
std::size_t move_bytes(connection& conn, std::span<Byte> data) {
  if constexpr (std::is_const_v<Byte>) {
    return conn.send(data);
  } else {
    return conn.receive(data);
  }
}

template <class Byte>
inline constexpr short readiness_for = std::is_const_v<Byte> ? POLLOUT : POLLIN;

/// A helper thread for each substream of one direction, since one core cannot fill a fast link.
template <class Byte>
class socket_helpers {
 public:
  using connections = std::array<connection*, substream_layout::substreams>;

  socket_helpers() = default;
  socket_helpers(const socket_helpers&) = delete;
  socket_helpers& operator=(const socket_helpers&) = delete;

  ~socket_helpers() {
    {
      const std::scoped_lock lock(mutex_);
      stopping_ = true;
    }
    assigned_.notify_all();
    for (std::thread& thread : threads_) {
      if (thread.joinable()) thread.join();
    }
  }

  /// The peer whose transfer is in progress, or -1.
  int peer() const noexcept { return reported_ < job_.data.size() ? peer_ : -1; }

  /// Starts to transfer `data`, which begins at `position` in the stream. Each thread writes to the
  /// eventfd `finished` when it has done its part.
  void start(int peer, const connections& sockets, std::uint64_t position, std::span<Byte> data,
             int finished) {
    for (std::size_t substream = 0; substream < threads_.size(); ++substream) {
      if (!threads_[substream].joinable()) {
        threads_[substream] = std::thread([this, substream] { serve(substream); });
      }
      reached_[substream] = 0;
    }
    {
      const std::scoped_lock lock(mutex_);
      job_ = {sockets, position, data, finished, job_.number + 1};
    }
    assigned_.notify_all();
    peer_ = peer;
    reported_ = 0;
  }

  /// How many bytes the completed prefix of the data has grown since the last call.
  std::size_t collect() {
    std::size_t front = job_.data.size();
    for (const std::atomic<std::size_t>& reached : reached_) {
      front = std::min(front, reached.load());
    }
    if (front == reported_) {
      const std::scoped_lock lock(mutex_);
      if (failure_) std::rethrow_exception(failure_);
    }
    return front - std::exchange(reported_, front);
  }

 private:
  struct job {
    connections sockets = {};
    std::uint64_t position = 0;
    std::span<Byte> data;
    int finished = -1;
    std::uint64_t number = 0;
  };

  void serve(std::size_t substream) noexcept {
    std::unique_lock lock(mutex_);
    for (job mine;;) {
      assigned_.wait(lock, [&] { return stopping_ || job_.number != mine.number; });
      if (stopping_) return;
      mine = job_;
      lock.unlock();
      try {
        transfer(substream, mine);
        lock.lock();
      } catch (...) {
        lock.lock();
        if (!failure_) {
          failure_ = std::current_exception();  // the owner may be reading an earlier one
        }
      }
      eventfd_write(mine.finished, 1);
    }
  }

  void transfer(std::size_t substream, const job& mine) {
    connection& conn = *mine.sockets[substream];
    for (std::size_t at = 0; at < mine.data.size() && !stopping_; reached_[substream] = at) {
      const std::size_t run =
          lesser(substream_layout::rest_of_run(mine.position + at), mine.data.size() - at);
      const bool is_mine = substream_layout::substream_at(mine.position + at) == substream;
      const std::size_t passed = is_mine ? move_bytes(conn, mine.data.subspan(at, run)) : run;
      pollfd interest{conn.descriptor(), readiness_for<Byte>, 0};
      if (passed == 0) await_sockets({&interest, 1}, after(std::chrono::milliseconds(10)));
      at += passed;
    }
  }

  int peer_ = -1;
  std::size_t reported_ = 0;
  std::atomic<std::size_t> reached_[substream_layout::substreams] = {};

  std::mutex mutex_;
  std::condition_variable assigned_;
  job job_;
  std::exception_ptr failure_;
  std::atomic<bool> stopping_ = false;
  std::array<std::thread, substream_layout::substreams> threads_;
};

}  // namespace plenum::detail
