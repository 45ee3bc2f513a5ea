#pragma once

#include <plenum/communicator/rank_state.hpp>
#include <plenum/core/error.hpp>
#include <plenum/core/stats.hpp>

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <exception>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

namespace plenum {
namespace detail {

/// The calls that a thread has made in its open groups.
class call_queue {
 public:
  /// The calling thread's, while it has a group open.
  static call_queue*& current() noexcept {
    static thread_local call_queue* queue = nullptr;
    return queue;
  }

  std::size_t size() const noexcept { return calls_.size(); }

  void push(std::shared_ptr<rank_state> rank, call request, std::shared_ptr<const void> reduction) {
    request.reduction = reduction.get();
    calls_.push_back({std::move(rank), request, std::move(reduction)});
  }

  void drop_from(std::size_t first) noexcept { calls_.resize(std::min(first, calls_.size())); }

  /// Runs the calls in the order made, each together with the next call of every other rank of its
  /// communicator. One communicator's failure does not keep the peers of another waiting.
  void run() {
    std::vector<std::vector<issued_call>> batches;
    std::vector<family_progress> families;
    for (const deferred& next : calls_) {
      const void* const family = next.rank->family();
      auto known = std::find_if(families.begin(), families.end(),
                                [&](const auto& other) { return other.family == family; });
      if (known == families.end()) {
        known = families.insert(
            known,
            {family, {}, std::vector<std::size_t>(static_cast<std::size_t>(next.rank->size()))});
      }
      const std::size_t turn = known->calls_of_rank[static_cast<std::size_t>(next.rank->rank())]++;
      if (turn == known->batches.size()) {
        known->batches.push_back(batches.size());
        batches.emplace_back();
      }
      batches[known->batches[turn]].push_back({next.rank.get(), &next.request});
    }

    std::exception_ptr first_failure;
    for (const std::vector<issued_call>& batch : batches) {
      try {
        if (batch.size() == 1) {
          batch.front().rank->run(*batch.front().call);
        } else {
          batch.front().rank->run_together(batch);
        }
      } catch (...) {
        if (!first_failure) first_failure = std::current_exception();
      }
    }
    if (first_failure) std::rethrow_exception(first_failure);
  }

 private:
  struct deferred {
    std::shared_ptr<rank_state> rank;
    call request;
    std::shared_ptr<const void> reduction;
  };

  struct family_progress {
    const void* family;
    std::vector<std::size_t> batches;
    std::vector<std::size_t> calls_of_rank;
  };

  std::vector<deferred> calls_;
};

/// Runs a call, or leaves it to the thread's open group.
template <class Reduction>
stats submit(const std::shared_ptr<rank_state>& rank, call& request, const Reduction& reduction) {
  rank->health().throw_if_failed();
  rank->prepare(request);
  if (call_queue* const queue = call_queue::current()) {
    queue->push(rank, request, std::make_shared<const Reduction>(reduction));
    return {};
  }
  request.reduction = &reduction;
  return rank->run(request);
}

}  // namespace detail

/// Holds back the calls that this thread makes, on any communicators, and issues them together
/// when the outermost scope closes. Their buffers must live until then.
///
/// If an exception unwinds a scope, the calls made in it are dropped, and nothing of them is sent.
class group_scope {
 public:
  /// Opens a group on this thread.
  group_scope() noexcept {
    detail::call_queue*& current = detail::call_queue::current();
    if (current == nullptr) current = &own_;
    queue_ = current;
    first_call_ = queue_->size();
  }

  group_scope(const group_scope&) = delete;
  group_scope& operator=(const group_scope&) = delete;

  /// Closes the scope, and so may throw, unless an exception is already under way.
  ~group_scope() noexcept(false) {
    if (queue_ != nullptr && std::uncaught_exceptions() > exceptions_) {
      queue_->drop_from(first_call_);
    }
    close();
  }

  /// Closes the scope early. Scopes close in the reverse of the order they opened.
  void close() {
    if (std::exchange(queue_, nullptr) != &own_) return;
    detail::call_queue::current() = nullptr;
    std::exchange(own_, {}).run();
  }

 private:
  detail::call_queue own_;
  detail::call_queue* queue_;
  std::size_t first_call_;
  int exceptions_ = std::uncaught_exceptions();
};

/// Runs `calls()` in a `group_scope`. This is how one thread drives several ranks.
template <std::invocable Calls>
void group(Calls&& calls) {
  group_scope scope;
  std::invoke(std::forward<Calls>(calls));
  scope.close();
}

}  // namespace plenum
