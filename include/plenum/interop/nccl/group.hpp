#pragma once

#include <plenum/communicator/group.hpp>
#include <plenum/core/error.hpp>
#include <plenum/detail/enqueue/group_queue.hpp>
#include <plenum/interop/nccl/member.hpp>
#include <plenum/interop/nccl/results.hpp>

#include <cstddef>
#include <exception>
#include <functional>
#include <future>
#include <memory>
#include <thread>
#include <utility>
#include <vector>

namespace plenum::detail::nccl {

/// Work that waits for other ranks, and so gets a thread.
struct job {
  std::function<void()> work;
  bool blocks = true;
  std::shared_ptr<member> parent = {};  ///< On which it runs, after the jobs before it.
  std::shared_ptr<member> child = {};   ///< Which it makes.
  ncclComm_t* shown = nullptr;          ///< Where the caller has the child's handle.

  member::outcome start() {
    std::promise<member::failure> promise;
    member::outcome end = promise.get_future().share();
    if (child) child->enqueue(end);
    std::thread([work = std::move(work),
                 previous = parent ? parent->enqueue(end) : member::outcome(),
                 promise = std::move(promise)]() mutable {
      if (previous.valid()) previous.wait();
      member::failure failure;
      try {
        work();
      } catch (const error& cause) {
        failure = cause;
      } catch (const std::exception& cause) {
        failure = error(errc::system, cause.what());
      }
      work = nullptr;  // so that no member outlives ncclCommDestroy on this thread
      promise.set_value(std::move(failure));
    }).detach();
    return end;
  }

  void forget_child() const {
    if (child && member::all().take(child->handle())) *shown = nullptr;
  }
};

/// What a thread has put off until `ncclGroupEnd`.
class group {
 public:
  group() = default;
  group(const group&) = delete;
  group& operator=(const group&) = delete;
  ~group() {
    guarded([this] { drop_calls(); });
  }

  static void open() {
    std::unique_ptr<group>& mine = current();
    if (!mine) mine = std::make_unique<group>();
    ++mine->depth_;
  }

  static ncclResult_t close() {
    std::unique_ptr<group>& mine = current();
    if (!mine) misuse("no group is open; call ncclGroupStart first");
    if (--mine->depth_ != 0) return ncclSuccess;
    return std::exchange(mine, nullptr)->run();
  }

  /// As `guarded`, for what a group puts off. After a failure, the group runs nothing.
  template <class Work>
  static ncclResult_t attempt(const Work& work) noexcept {
    return guarded([&] {
      try {
        return work();
      } catch (...) {
        if (current() && !current()->failure_) current()->failure_ = std::current_exception();
        throw;
      }
    });
  }

  /// Keeps `user` until its call is issued, and then lets it make way.
  static void hold(member::caller user) {
    current() ? current()->callers_.push_back(std::move(user)) : user.make_way();
  }

  static ncclResult_t submit(job next) {
    open();
    try {
      current()->jobs_.push_back(std::move(next));
    } catch (...) {
      current()->failure_ = std::current_exception();
    }
    return close();
  }

 private:
  static std::unique_ptr<group>& current() noexcept {
    static thread_local std::unique_ptr<group> open_group;
    return open_group;
  }

  void drop_calls() {
    if (!calls_) return;
    group_queue::current()->drop_from(first_call_);
    issue_calls();
  }

  void issue_calls() { std::exchange(calls_, nullptr)->close(); }

  ncclResult_t run() {
    try {
      if (failure_) std::rethrow_exception(failure_);
      issue_calls();
    } catch (...) {
      for (const job& next : jobs_) next.forget_child();
      throw;
    }
    for (const member::caller& user : callers_) user.make_way();
    callers_.clear();
    return run_jobs();
  }

  ncclResult_t run_jobs() {
    std::vector<member::outcome> ends;
    ends.reserve(jobs_.size());
    for (job& next : jobs_) ends.push_back(next.start());

    ncclResult_t result = ncclSuccess;
    for (std::size_t index = 0; const job& next : jobs_) {
      const member::outcome& end = ends[index++];
      try {
        if (next.blocks) (next.child ? next.child : next.parent)->await(end);
        if (!next.blocks) result = ncclInProgress;
      } catch (...) {
        next.forget_child();
        if (!failure_) failure_ = std::current_exception();
      }
    }
    if (failure_) std::rethrow_exception(failure_);
    return result;
  }

  int depth_ = 0;
  std::unique_ptr<group_scope> calls_ = std::make_unique<group_scope>();
  std::size_t first_call_ = group_queue::current()->size();
  std::vector<member::caller> callers_;
  std::vector<job> jobs_;
  std::exception_ptr failure_;
};

}  // namespace plenum::detail::nccl
