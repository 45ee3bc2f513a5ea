#pragma once

#include <plenum/detail/socket/connection.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/detail/util/deadline.hpp>
#include <plenum/memory/host_memory.hpp>
#include <plenum/transport/detail/tcp_substreams.hpp>

#include <poll.h>
#include <sys/eventfd.h>

#include <algorithm>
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
    } catch (...) {
      failure_ = std::current_exception();
      has_failed_ = true;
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

 private:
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
  std::atomic<bool> is_closing_ = false;
  std::thread thread_{[this] { serve(); }};
};

template <class Byte>
using socket_helpers = std::array<socket_helper<Byte>, substream_layout::substreams>;

/// The transfer in one direction of a link that the helpers are moving, if there is one.
template <class Byte>
class helped_transfer {
 public:
  using connections = std::array<connection*, substream_layout::substreams>;

  helped_transfer() = default;
  helped_transfer(const helped_transfer&) = delete;
  helped_transfer& operator=(const helped_transfer&) = delete;

  ~helped_transfer() {
    for (std::size_t substream = 0; substream < jobs_.size() && jobs_[substream]; ++substream) {
      jobs_[substream]->cancel();
      // A socket stays open for as long as a thread polls it.
      if (is_running()) (*helpers_)[substream].wake();
    }
  }

  bool is_running() const noexcept { return reported_ < bytes_; }

  /// Starts to transfer `data`, which begins at `position` in the stream. Each helper sets the
  /// eventfd `finished` when it has done its part.
  void start(socket_helpers<Byte>& helpers, const connections& sockets, std::uint64_t position,
             std::span<Byte> data, int finished) {
    for (auto& next : jobs_) {
      if (!next) next = std::make_shared<substream_job<Byte>>();
    }
    helpers_ = &helpers;
    bytes_ = data.size();
    reported_ = 0;
    for (std::size_t substream = 0; substream < jobs_.size(); ++substream) {
      if (jobs_[substream]->assign({sockets[substream], substream, position, data, finished})) {
        helpers[substream].add(jobs_[substream]);
      }
    }
  }

  /// How many bytes the completed prefix of the data has grown since the last call.
  std::size_t collect() {
    std::size_t front = bytes_;
    for (const auto& next : jobs_) front = std::min(front, next->reached());
    if (front == reported_) {
      for (const auto& next : jobs_) next->throw_if_failed();
    }
    return front - std::exchange(reported_, front);
  }

 private:
  std::array<typename socket_helper<Byte>::job, substream_layout::substreams> jobs_;
  socket_helpers<Byte>* helpers_ = nullptr;
  std::size_t bytes_ = 0;
  std::size_t reported_ = 0;
};

}  // namespace plenum::detail
