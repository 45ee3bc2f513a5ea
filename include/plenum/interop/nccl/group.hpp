#pragma once

#include <plenum/communicator/group.hpp>
#include <plenum/core/error.hpp>
#include <plenum/detail/enqueue/group_queue.hpp>
#include <plenum/interop/nccl/comm_state.hpp>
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

/// Work that waits for other ranks, such as creating a communicator, and so runs on its own thread.
struct task {
  std::function<void()> work;
  bool blocks = true;
  std::shared_ptr<comm_state> parent = {};  ///< It follows this one's earlier tasks.
  std::shared_ptr<comm_state> child = {};   ///< The communicator that it creates.
  ncclComm_t* new_handle = nullptr;         ///< The caller's variable for the child's handle.

  comm_state::outcome start() {
    std::promise<comm_state::failure> promise;
    comm_state::outcome end = promise.get_future().share();
    if (child) child->enqueue(end);
    std::thread([work = std::move(work),
                 previous = parent ? parent->enqueue(end) : comm_state::outcome(),
                 promise = std::move(promise)]() mutable {
      if (previous.valid()) previous.wait();
      comm_state::failure failure;
      try {
        work();
      } catch (const error& cause) {
        failure = cause;
      } catch (const std::exception& cause) {
        failure = error(errc::system, cause.what());
      }
      work = nullptr;  // release the communicators before ncclCommDestroy can run
      promise.set_value(std::move(failure));
    }).detach();
    return end;
  }

  void forget_child() const {
    if (child && comm_state::all().take(child->handle())) *new_handle = nullptr;
  }
};

/// The calls and tasks that a thread has deferred until `ncclGroupEnd`.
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

  /// Like `guarded`, for work that a group defers. After a failure, the open group runs nothing.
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

  /// Keeps `guard` until its call has been issued, and then yields to the peers.
  static void hold(comm_state::call_guard guard) {
    current() ? current()->active_calls_.push_back(std::move(guard)) : guard.yield_to_peers();
  }

  /// Issues a one-sided call, or leaves it to the open group. That issues its waits last, so that
  /// they hold up none of its other calls.
  static void defer(comm_state::call_guard guard, bool is_wait, std::function<void()> issue) {
    if (!current()) return issue();
    (is_wait ? current()->waits_ : current()->signals_).push_back(std::move(issue));
    hold(std::move(guard));
  }

  /// Adds a task to the open group, or starts it at once if there is none.
  static ncclResult_t submit(task next) {
    open();
    try {
      current()->tasks_.push_back(std::move(next));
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
      for (const auto* const deferred : {&signals_, &waits_}) {
        for (const std::function<void()>& issue : *deferred) issue();
      }
    } catch (...) {
      for (const task& next : tasks_) next.forget_child();
      throw;
    }
    for (const comm_state::call_guard& guard : active_calls_) guard.yield_to_peers();
    active_calls_.clear();
    return run_tasks();
  }

  ncclResult_t run_tasks() {
    std::vector<comm_state::outcome> ends;
    ends.reserve(tasks_.size());
    for (task& next : tasks_) ends.push_back(next.start());

    ncclResult_t result = ncclSuccess;
    for (std::size_t index = 0; const task& next : tasks_) {
      const comm_state::outcome& end = ends[index++];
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
  std::vector<comm_state::call_guard> active_calls_;
  std::vector<std::function<void()>> signals_;
  std::vector<std::function<void()>> waits_;
  std::vector<task> tasks_;
  std::exception_ptr failure_;
};

}  // namespace plenum::detail::nccl
