#pragma once

#include <plenum/detail/enqueue/group_queue.hpp>
#include <plenum/detail/enqueue/submit.hpp>

#include <concepts>
#include <cstddef>
#include <exception>
#include <functional>
#include <memory>
#include <utility>

namespace plenum {
/// Defers the calls that this thread makes, on any communicators, and issues them together when the
/// outermost scope closes. Their buffers must live until then; the group itself keeps alive those
/// that were passed as temporaries.
///
/// If an exception unwinds a scope, the calls made in it are dropped without sending anything.
class group_scope {
 public:
  /// Opens a group on this thread.
  group_scope() {
    detail::group_queue*& current = detail::group_queue::current();
    if (current == nullptr) {
      own_ = detail::make_group_queue();
      current = own_.get();
    }
    queue_ = current;
    first_call_ = queue_->size();
  }

  group_scope(const group_scope&) = delete;
  group_scope& operator=(const group_scope&) = delete;

  /// Calls `close()`, which may block and throw. During unwinding it drops the scope's calls.
  ~group_scope() noexcept(false) {
    if (queue_ != nullptr && std::uncaught_exceptions() > exceptions_) {
      queue_->drop_from(first_call_);
    }
    close();
  }

  /// Closes the scope. The outermost scope then issues the calls, blocks as they would, and throws
  /// the first failure. Scopes must close in the reverse of the order in which they opened.
  void close() {
    if (std::exchange(queue_, nullptr) == nullptr || !own_) return;
    detail::group_queue::current() = nullptr;
    own_->run();
  }

 private:
  std::unique_ptr<detail::group_queue> own_;
  detail::group_queue* queue_;
  std::size_t first_call_;
  int exceptions_ = std::uncaught_exceptions();
};

/// Runs `calls()` in a `group_scope`, so that the calls it makes are issued together when it
/// returns. Use it to drive several ranks from one thread, or for messages that must run
/// concurrently.
template <std::invocable Calls>
void group(Calls&& calls) {
  group_scope scope;
  std::invoke(std::forward<Calls>(calls));
  scope.close();
}

}  // namespace plenum
