#pragma once

#include <plenum/communicator/rank_state.hpp>
#include <plenum/core/bytes.hpp>
#include <plenum/core/error.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <utility>
#include <vector>

namespace plenum::detail {

/// The calls that a thread has made in its open groups. The n-th calls of the ranks of one
/// communicator form a batch, which runs as one.
class call_queue {
 public:
  /// The calling thread's, while it has a group open. Shared libraries see the same one.
  [[gnu::visibility("default")]] static call_queue*& current() noexcept {
    static thread_local call_queue* queue = nullptr;
    return queue;
  }

  call_queue() = default;
  call_queue(const call_queue&) = delete;
  call_queue& operator=(const call_queue&) = delete;
  virtual ~call_queue() = default;

  std::size_t size() const noexcept { return calls_.size(); }

  /// Virtual, so that only files which open a group generate its code.
  virtual void push(std::shared_ptr<rank_state> rank, call request,
                    std::shared_ptr<const void> reduction) {
    request.reduction = reduction.get();
    calls_.push_back({std::move(rank), request, std::move(reduction)});
  }

  void drop_from(std::size_t first) noexcept { calls_.resize(std::min(first, calls_.size())); }

  /// One communicator's failure does not keep the peers of another waiting.
  void run() {
    const bool one_communicator = form_batches() == 1;
    for (std::size_t next = 0; next < batches_.size(); ++next) schedule(next, one_communicator);

    std::exception_ptr first_failure;
    for (const std::size_t next : order_) {
      try {
        run(batches_[next]);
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
    std::size_t batch = 0;

    bool writes(const void* memory, std::size_t bytes) const {
      return overlap(request.buffers.output, request.signature.bytes(), memory, bytes);
    }

    bool must_precede(const deferred& later) const {
      const auto [input, output] = later.request.buffers;
      const std::size_t bytes = later.request.signature.bytes();
      return rank == later.rank || writes(input, bytes) || writes(output, bytes) ||
             later.writes(request.buffers.input, request.signature.bytes());
    }
  };

  struct batch {
    std::vector<std::size_t> calls;
    bool visited = false;
    bool scheduled = false;
  };

  /// Returns the number of communicators.
  std::size_t form_batches() {
    struct family {
      std::uint64_t identity;
      std::vector<std::size_t> calls_of_rank;
      std::vector<std::size_t> batches = {};
    };
    std::vector<family> families;
    for (std::size_t index = 0; index < calls_.size(); ++index) {
      const rank_state& rank = *calls_[index].rank;
      std::size_t which = 0;
      while (which < families.size() && families[which].identity != rank.family()) ++which;
      if (which == families.size()) {
        families.push_back(
            {rank.family(), std::vector<std::size_t>(static_cast<std::size_t>(rank.size()))});
      }
      family& known = families[which];
      const std::size_t turn = known.calls_of_rank[static_cast<std::size_t>(rank.rank())]++;
      if (turn == known.batches.size()) {
        known.batches.push_back(batches_.size());
        batches_.emplace_back();
      }
      calls_[index].batch = known.batches[turn];
      batches_[known.batches[turn]].calls.push_back(index);
    }
    return families.size();
  }

  /// Appends a batch to the order, after those with a call that one of its own must follow.
  void schedule(std::size_t which, bool in_turn) {  // NOLINT(misc-no-recursion)
    batch& next = batches_[which];
    if (next.scheduled) return;
    if (std::exchange(next.visited, true)) {
      refuse(
          "the ranks of a group use one buffer on several communicators in different orders; "
          "make their calls in one order");
    }
    for (const std::size_t mine : next.calls) {
      for (std::size_t earlier = first_unscheduled_; !in_turn && earlier < mine; ++earlier) {
        const deferred& other = calls_[earlier];
        if (other.batch != which && other.must_precede(calls_[mine])) schedule(other.batch, false);
      }
    }
    next.scheduled = true;
    order_.push_back(which);
    while (first_unscheduled_ < calls_.size() &&
           batches_[calls_[first_unscheduled_].batch].scheduled) {
      ++first_unscheduled_;
    }
  }

  void run(const batch& next) const {
    std::vector<issued_call> issued;
    issued.reserve(next.calls.size());
    for (const std::size_t index : next.calls) {
      issued.push_back({calls_[index].rank.get(), &calls_[index].request});
    }
    if (issued.size() == 1) {
      issued.front().rank->run(*issued.front().call);
    } else {
      issued.front().rank->run_together(issued);
    }
  }

  std::vector<deferred> calls_;
  std::vector<batch> batches_;
  std::vector<std::size_t> order_;
  std::size_t first_unscheduled_ = 0;
};

}  // namespace plenum::detail
