#pragma once

#include <plenum/detail/socket/asio.hpp>
#include <plenum/detail/socket/connection.hpp>
#include <plenum/detail/util/per_process.hpp>

#include <exception>
#include <functional>
#include <future>
#include <memory>
#include <thread>
#include <utility>

namespace plenum::detail {

/// The one thread of a process that serves the rendezvous, heartbeats, diagnosis and shrink of all
/// communicators. It runs for as long as anything holds it. Its handlers must not block or throw,
/// and so call neither CUDA nor the user's code.
class control_thread {
 public:
  static std::shared_ptr<control_thread> get() { return shared_in_process<control_thread>(); }

  control_thread() = default;
  control_thread(const control_thread&) = delete;
  control_thread& operator=(const control_thread&) = delete;

  /// The last holder may be one of the thread's own handlers.
  ~control_thread() {
    work_.reset();
    thread_.get_id() == std::this_thread::get_id() ? thread_.detach() : thread_.join();
  }

  socket_context& context() const noexcept { return *context_; }

  /// Runs `task` on the thread, waits for it, and passes on what it throws.
  template <class Task>
  void run(const Task& task) const {
    std::exception_ptr thrown;
    std::promise<void> done;
    const std::future<void> has_run = done.get_future();
    asio::post(*context_, [&task, &thrown, done = std::move(done)]() mutable {
      try {
        task();
      } catch (...) {
        thrown = std::current_exception();
      }
      done.set_value();
    });
    has_run.wait();
    if (thrown) std::rethrow_exception(thrown);
  }

 private:
  std::shared_ptr<socket_context> context_ = std::make_shared<socket_context>();
  asio::executor_work_guard<asio::io_context::executor_type> work_{context_->get_executor()};
  std::thread thread_{[context = context_] { context->run(); }};
};

/// A completion handler that calls `action(object)`, unless the operation was cancelled or the
/// object has been destroyed. So an owner ends an object's operations by dropping it.
template <class T, class Action>
auto while_alive(std::weak_ptr<T> object, Action action) {
  return [object = std::move(object), action](const boost::system::error_code& result = {}) {
    if (result == asio::error::operation_aborted) return;
    if (const std::shared_ptr<T> held = object.lock()) std::invoke(action, *held);
  };
}

}  // namespace plenum::detail
