#pragma once

#include <plenum/detail/socket/connection.hpp>
#include <plenum/detail/socket/connection_error.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/detail/util/deadline.hpp>
#include <plenum/memory/host_memory.hpp>
#include <plenum/transport/detail/tcp_substreams.hpp>

#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <sys/eventfd.h>

#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <mutex>
#include <span>
#include <thread>
#include <utility>
#include <vector>

// One core cannot fill a fast link, so helper threads move the substreams of a large transfer. All
// transports of a process share them. Each class here sends if `Byte` is `const`, and otherwise
// receives.

namespace plenum::detail {

/// The runs of a transfer that go through one substream.
template <class Byte>
class substream_job {
 public:
  struct description {
    connection* conn = nullptr;
    std::size_t substream = 0;
    std::uint64_t position = 0;  ///< Where `data` begins in the stream.
    std::span<Byte> data;        ///< The whole transfer.
    int finished = -1;           ///< An eventfd, which is set when the job ends.
  };

  enum class outcome { moved, blocked, ended };

  /// Takes a new job once the last has ended. Returns whether it has any bytes to move.
  bool assign(const description& next) {
    const std::scoped_lock lock(mutex_);
    job_ = next;
    return !skip_other_runs(0);
  }

  /// Moves up to a run without blocking. If it is `blocked`, it says what to poll for.
  outcome advance(std::vector<pollfd>& awaited) {
    if (is_cancelled_) return outcome::ended;  // before the lock, which `cancel` may be waiting for
    const std::scoped_lock lock(mutex_);
    if (is_cancelled_) return outcome::ended;
    try {
      const std::size_t moved = move_bytes(*job_.conn, run_at(reached_));
      if (moved == 0) awaited.push_back({job_.conn->descriptor(), readiness_for<Byte>, 0});
      if (!skip_other_runs(reached_ + moved)) return moved == 0 ? outcome::blocked : outcome::moved;
    } catch (const connection_error& cause) {
      was_reset_ = cause.is_reset();
      keep_exception();
    } catch (...) {
      keep_exception();
    }
    eventfd_write(job_.finished, 1);
    return outcome::ended;
  }

  /// Afterwards the job touches neither its data nor its descriptors.
  void cancel() {
    is_cancelled_ = true;
    const std::scoped_lock lock(mutex_);
  }

  /// The offset in the transfer of the first byte that it has yet to move.
  std::size_t reached() const noexcept { return reached_; }

  void throw_if_failed() const {
    if (has_failed_) std::rethrow_exception(failure_);
  }

  /// Whether a reset of its connection has ended it. Ask only after `cancel`.
  bool was_reset() const noexcept { return was_reset_; }

 private:
  void keep_exception() noexcept {
    failure_ = std::current_exception();
    has_failed_ = true;
  }

  std::span<Byte> run_at(std::size_t at) const {
    return job_.data.subspan(
        at, lesser(substream_layout::rest_of_run(job_.position + at), job_.data.size() - at));
  }

  /// Returns whether that is the end of the transfer.
  bool skip_other_runs(std::size_t at) {
    while (at < job_.data.size() &&
           substream_layout::substream_at(job_.position + at) != job_.substream) {
      at += run_at(at).size();
    }
    reached_ = at;
    return at == job_.data.size();
  }

  std::mutex mutex_;
  description job_;
  std::exception_ptr failure_;
  bool was_reset_ = false;
  std::atomic<std::size_t> reached_ = 0;
  std::atomic<bool> has_failed_ = false;
  std::atomic<bool> is_cancelled_ = false;
};

/// A thread that advances its jobs in turn, so that one whose peer is late holds up no other.
template <class Byte>
class socket_helper {
 public:
  using job = std::shared_ptr<substream_job<Byte>>;

  socket_helper() = default;
  socket_helper(const socket_helper&) = delete;
  socket_helper& operator=(const socket_helper&) = delete;

  ~socket_helper() {
    is_closing_ = true;
    wake();
    thread_.join();
  }

  void add(job next) {
    {
      const std::scoped_lock lock(mutex_);
      added_.push_back(std::move(next));
    }
    wake();
  }

  /// Lets the thread use the caller's cores, and otherwise only those of earlier callers. A proxy's
  /// are near its GPU, and so near the memory that it transfers.
  void add_callers_cores() {
    cpu_set_t callers;
    if (sched_getaffinity(0, sizeof(callers), &callers) != 0) return;
    const std::scoped_lock lock(mutex_);
    CPU_OR(&cores_, &cores_, &callers);
    pthread_setaffinity_np(thread_.native_handle(), sizeof(cores_), &cores_);
  }

  void wake() const noexcept { eventfd_write(*event_, 1); }

 private:
  using outcome = typename substream_job<Byte>::outcome;

  /// A call's next piece tends to come within this time, and waking a thread would delay it.
  static constexpr std::chrono::microseconds lingering{300};

  void serve() {
    std::vector<job> jobs;
    std::vector<pollfd> awaited;
    deadline awake_until = deadline::min();
    while (!is_closing_) {
      {
        const std::scoped_lock lock(mutex_);
        jobs.insert(jobs.end(), added_.begin(), added_.end());
        added_.clear();
      }
      awaited.assign(1, {*event_, POLLIN, 0});
      bool has_moved = false;
      std::erase_if(jobs, [&](const job& next) {
        const outcome result = next->advance(awaited);
        has_moved = has_moved || result != outcome::blocked;
        return result == outcome::ended;
      });
      if (has_moved) {
        awake_until = after(lingering);
      } else if (jobs.empty() && !has_passed(awake_until)) {
        std::this_thread::yield();
      } else {
        poll(awaited.data(), awaited.size(), -1);
        eventfd_t count = 0;
        if (awaited.front().revents != 0) eventfd_read(*event_, &count);
      }
    }
  }

  std::shared_ptr<const int> event_ =
      own_descriptor(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "make an event");
  std::mutex mutex_;
  std::vector<job> added_;
  cpu_set_t cores_ = {};
  std::atomic<bool> is_closing_ = false;
  std::thread thread_{[this] { serve(); }};
};

template <class Byte>
using socket_helpers = std::array<socket_helper<Byte>, substream_layout::substreams>;

}  // namespace plenum::detail
