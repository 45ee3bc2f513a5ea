#pragma once

#include <plenum/core/algorithm.hpp>
#include <plenum/core/stats.hpp>
#include <plenum/detail/call/call.hpp>
#include <plenum/detail/comm/rank.hpp>
#include <plenum/detail/enqueue/input_copies.hpp>
#include <plenum/detail/fault/flight_recorder.hpp>
#include <plenum/detail/trace/logger.hpp>
#include <plenum/detail/trace/timeline.hpp>

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace plenum::detail {

inline void record_call(const rank_state& rank, const call& made) noexcept {
  using role = call_history::role;
  const role end = made.sends ? role::sender : role::receiver;
  rank.error_state().mine().recorder.note(
      {made.signature, static_cast<std::uint64_t>(made.peer), made.site.line(),
       made.is_message() ? end : role::collective, static_cast<std::uint16_t>(rank.device() >= 0)},
      made.site.file_name());
}

inline std::string_view reason_for(algorithm used, const call& made) {
  if (made.own_algorithm != nullptr) return "the plan says so";
  if (used == made.signature.algorithm) return "the call asks for it";
  if (used == algorithm::packets) return "it is small enough for one step";
  if (used == algorithm::direct) return "it is too large for packets, or its elements are";
  if (made.signature.reproducible) return "the fastest between islands that keeps the rank order";
  if (made.work() == island_work::uniform) {
    return "the cost model's cheapest between islands for this size and operation";
  }
  return "the schedule between islands for such a call of this size";
}

[[gnu::cold, gnu::noinline]] inline void log_calls(std::span<const issued_call> calls,
                                                   const stats& done) {
  for (const auto& [rank, made] : calls) {
    std::string line = to_string(made->signature);
    if (made->is_message()) line += concat(made->sends ? " to rank " : " from rank ", made->peer);
    if (made->site.file_name() != nullptr) {
      line += concat(" at ", made->site.file_name(), ":", made->site.line());
    }
    rank->error_state().log().write(
        done.algorithm == algorithm::automatic
            ? line + ": run for several ranks at once"
            : concat(line, ": ", plenum::to_string(done.algorithm), " over ", done.transport, " (",
                     reason_for(done.algorithm, *made), "); steps ", done.steps, ", bytes ",
                     done.bytes, ", launches ", done.launches));
  }
}

/// Shows a batch to profilers, and on the timelines of its ranks, for as long as it lives.
class shown_batch {
 public:
  explicit shown_batch(std::span<const issued_call> calls) noexcept
      : calls_(calls),
        begin_(calls.front().rank->error_state().timeline() == nullptr ? 0 : timeline::now()) {
    calls.front().rank->local().push_range(
        calls.front().call->collective->name.data());  // NOLINT(*-stringview-data-usage)
  }
  shown_batch(const shown_batch&) = delete;
  shown_batch& operator=(const shown_batch&) = delete;

  ~shown_batch() {
    calls_.front().rank->local().pop_range();
    if (begin_ != 0) add_to_timelines();
  }

 private:
  [[gnu::noinline]] void add_to_timelines() const noexcept {
    for (const auto& [rank, made] : calls_) {
      timeline* const line = rank->error_state().timeline();
      if (line == nullptr) continue;
      line->end(activity::call, made->peer, std::max(made->input_bytes, made->output_bytes), begin_,
                &made->signature, made->site);
    }
  }

  std::span<const issued_call> calls_;
  std::int64_t begin_;
};

/// As `run_batch`, where no input needs a copy.
inline stats run_as_they_are(std::span<const issued_call> calls) {
  const auto& [rank, first] = calls.front();
  const shown_batch shown(calls);
  if (first->own_algorithm != nullptr) first->own_algorithm->set_up(calls);
  for (const issued_call& next : calls) record_call(*next.rank, *next.call);
  const stats done = rank->run(calls);
  if (rank->error_state().log().shows(logger::level::calls)) [[unlikely]] {
    log_calls(calls, done);
  }
  return done;
}

/// Runs a collective on each of some ranks of one family, or any of their messages. The calls of a
/// rank stand together. Returns the stats if there is one rank.
inline stats run_batch(std::span<const issued_call> calls) {
  if (input_copies::are_needed(calls)) [[unlikely]] {
    return run_as_they_are(input_copies(calls).calls());
  }
  return run_as_they_are(calls);
}

}  // namespace plenum::detail
