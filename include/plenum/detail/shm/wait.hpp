#pragma once

// Every user's file includes this header, so it defines only the spinning phase of a wait.

#include <plenum/core/config.hpp>
#include <plenum/core/error.hpp>
#include <plenum/detail/fault/error_state.hpp>
#include <plenum/detail/trace/timeline.hpp>
#include <plenum/detail/util/spin.hpp>

#include <cstdint>
#include <string_view>

namespace plenum::detail {

/// How a host thread waits for other ranks: it spins, then yields, then sleeps. Ranks are
/// identified by their `peer_table::wait_name`.
class backoff_wait {
  struct never {
    bool operator()(int /*missing*/) const noexcept { return false; }
  };

 public:
  PLENUM_DECL explicit backoff_wait(detail::error_state& errors);

  detail::error_state& error_state() const noexcept { return errors_; }

  /// Wakes the threads that sleep until this rank stores something.
  void notify() const noexcept { mine_.event_count.notify_all(); }

  /// Shows that this rank is working, which keeps its peers from timing out.
  void show_progress() const noexcept {
    mine_.progress.store(mine_.progress.load(std::memory_order_relaxed) + 1,
                         std::memory_order_relaxed);
  }

  /// Calls `poll()`, which returns a rank that is still missing, until it returns `nobody`. Returns
  /// false once the communicator has failed. `late(missing)` gives the error for a timeout. Only
  /// the missing rank wakes a sleeping thread, so set `serves_others` if `poll` has work to do for
  /// other ranks too; the thread then sleeps only briefly. `sleep(missing)` may sleep in a better
  /// place, and says whether it has.
  template <class Poll, class Late, class Sleep = never>
  bool wait(Poll& poll, const Late& late, bool serves_others = false,
            const Sleep& sleep = {}) const {
    int missing = poll();
    if (missing == nobody) return true;
    traced step(errors_.timeline(), activity::wait);
    for (int spin = 0; spin < spins_; ++spin) {
      if (errors_.timeline() != nullptr) step.peer = rank_named(missing);
      relax_cpu();
      missing = poll();
      if (missing == nobody) return true;
    }
    return yield_then_sleep(
        {&poll, [](void* erased) -> int { return (*static_cast<Poll*>(erased))(); }, &late,
         [](const void* erased, int name) -> error {
           return (*static_cast<const Late*>(erased))(name);
         },
         &sleep,
         [](const void* erased, int name) -> bool {
           return (*static_cast<const Sleep*>(erased))(name);
         }},
        serves_others, step);
  }

  template <class Poll>
  bool wait(Poll& poll) const {
    return wait(poll, [this](int name) { return timeout_error(name, "within a call"); });
  }

  /// The error "rank 0 waited 30 s `where` for rank 1".
  PLENUM_DECL error timeout_error(int name, std::string_view where) const;

  // The members of `peer_table` with these names, for files that do not include it.
  PLENUM_DECL int rank() const noexcept;
  PLENUM_DECL int rank_named(int name) const noexcept;

 private:
  /// The arguments of `wait` without their types. This compiles faster than `std::function`.
  struct callbacks {
    void* poll;
    int (*call_poll)(void*);
    const void* late;
    error (*call_late)(const void*, int);
    const void* sleep;
    bool (*call_sleep)(const void*, int);
  };

  PLENUM_DECL bool yield_then_sleep(const callbacks& caller, bool serves_others,
                                    traced& step) const;
  PLENUM_DECL std::uint64_t progress_behind(int island_rank) const;

  detail::error_state& errors_;
  rank_status& mine_;
  int spins_;
};

}  // namespace plenum::detail

#if PLENUM_INCLUDE_HOST_IPP
#include <plenum/detail/shm/wait.ipp>
#endif
