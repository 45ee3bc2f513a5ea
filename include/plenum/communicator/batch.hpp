#pragma once

#include <plenum/communicator/call.hpp>
#include <plenum/communicator/flight_recorder.hpp>
#include <plenum/communicator/rank_state.hpp>
#include <plenum/core/algorithm.hpp>
#include <plenum/core/logger.hpp>
#include <plenum/core/stats.hpp>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace plenum::detail {

inline void record_call(const rank_state& rank, const call& made) noexcept {
  using role = testimony::role;
  const role end = made.sends ? role::sender : role::receiver;
  rank.health().mine().recorder.note(
      {made.signature, static_cast<std::uint64_t>(made.peer), made.site.line(),
       made.is_message() ? end : role::collective, static_cast<std::uint16_t>(rank.device() >= 0)},
      made.site.file_name());
}

inline std::string_view reason_for(algorithm used, const call& made) {
  if (used == made.signature.algorithm) return "the call asks for it";
  if (used == algorithm::packets) return "it is small enough for one step";
  if (used == algorithm::direct) return "it is too large for packets, or its elements are";
  if (made.signature.reproducible) return "the fastest between islands that keeps the rank order";
  if (made.signature.collective == collective_code::all_reduce) {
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
    rank->health().log().write(done.algorithm == algorithm::automatic
                                   ? line + ": run for several ranks at once"
                                   : concat(line, ": ", plenum::to_string(done.algorithm), " over ",
                                            done.transport, " (", reason_for(done.algorithm, *made),
                                            "); steps ", done.steps, ", bytes ", done.bytes,
                                            ", launches ", done.launches));
  }
}

/// Runs a collective on each of some ranks of one family, or any of their messages. The calls of a
/// rank stand together. Returns the stats if there is one rank.
inline stats run_batch(std::span<const issued_call> calls) {
  for (const issued_call& next : calls) record_call(*next.rank, *next.call);
  const auto& [rank, first] = calls.front();
  stats done;
  if (first->is_message()) {
    done = first->carry(calls);
  } else if (calls.size() == 1) {
    done = rank->run(*first);
  } else {
    rank->run_together(calls);
  }
  if (rank->health().log().shows(logger::level::calls)) [[unlikely]] {
    log_calls(calls, done);
  }
  return done;
}

}  // namespace plenum::detail
