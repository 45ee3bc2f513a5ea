#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/bootstrap/rendezvous.hpp>
#include <plenum/detail/util/threads.hpp>

#include <condition_variable>
#include <cstddef>
#include <cstring>
#include <mutex>
#include <string>

namespace plenum::detail {

/// The rendezvous of threads in one process.
class local_rendezvous final : public rendezvous {
 public:
  struct shared_state {
    std::mutex mutex;
    std::condition_variable changed;
    std::string rounds[2];  // a fast rank fills one while a slow rank still reads the other
    std::size_t round = 0;
    int arrived = 0;
    bool broken = false;
    bool has_new_threads = false;
  };

  /// Runs `join` once for each of `size` ranks, all at once, on new threads.
  static void run(int size, const join_function& join) {
    shared_state shared;
    shared.has_new_threads = true;
    run_on_threads(
        size, [&](int rank) { run_rank(shared, rank, size, join); },
        [&](int /*rank*/) { abort(shared); });
  }

  /// Runs `join` for one rank on the calling thread. Its peers do the same on their threads.
  static void run_rank(shared_state& shared, int rank, int size, const join_function& join) {
    local_rendezvous mine(shared, rank, size);
    join(mine);
  }

  /// Runs `join` for a communicator of one rank.
  static void run_alone(const join_function& join) {
    shared_state own;
    run_rank(own, 0, 1, join);
  }

  /// Makes all waiting ranks throw. Call it when one rank has failed.
  static void abort(shared_state& shared) {
    const std::scoped_lock lock(shared.mutex);
    shared.broken = true;
    shared.changed.notify_all();
  }

  bool is_on_callers_thread() const override { return !shared_.has_new_threads; }

  void all_gather_bytes(const void* mine, std::size_t bytes, void* all) override {
    std::unique_lock lock(shared_.mutex);
    const std::size_t round = shared_.round;
    std::string& gathered = shared_.rounds[round % 2];
    gathered.resize(bytes * static_cast<std::size_t>(size()));
    std::memcpy(gathered.data() + bytes * static_cast<std::size_t>(rank()), mine, bytes);
    if (++shared_.arrived == size()) {
      shared_.arrived = 0;
      ++shared_.round;
      shared_.changed.notify_all();
    }
    shared_.changed.wait(lock, [&] { return shared_.round != round || shared_.broken; });
    if (shared_.round == round) throw error(errc::aborted, "another rank failed while joining");
    std::memcpy(all, gathered.data(), gathered.size());
  }

 private:
  local_rendezvous(shared_state& shared, int rank, int size)
      : rendezvous(rank, size), shared_(shared) {}

  shared_state& shared_;
};

}  // namespace plenum::detail
