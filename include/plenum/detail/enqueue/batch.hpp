#pragma once

#include <plenum/core/algorithm.hpp>
#include <plenum/core/error.hpp>
#include <plenum/core/stats.hpp>
#include <plenum/detail/call/call.hpp>
#include <plenum/detail/comm/rank.hpp>
#include <plenum/detail/fault/flight_recorder.hpp>
#include <plenum/detail/trace/logger.hpp>
#include <plenum/detail/trace/timeline.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/detail/util/table.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace plenum::detail {

/// Adds a call to the rank's flight recorder, unless its kernel will note it.
inline void record_call(const rank_state& rank, const call& call) noexcept {
  if (call.is_noted_by_kernel) return;
  rank.error_state().mine().recorder.note(entry_of(call, rank.device() >= 0),
                                          call.site.file_name());
}

inline std::string_view reason_for(algorithm used, const call& call, bool one_island) {
  if (call.own_algorithm != nullptr) return "the plan says so";
  if (used == call.signature.algorithm) return "the call asks for it";
  if (call.is_message() && call.program != nullptr && used == algorithm::direct) {
    return "it is too large to be buffered, or the receiver has no more room";
  }
  if (used == algorithm::packets) return "it is small enough for one step";
  if (used == algorithm::direct) return "it is too large for packets, or its elements are";
  if (one_island) return "it is large, and the GPUs share PCIe links";
  if (call.signature.reproducible) return "the fastest between islands that keeps the rank order";
  if (call.work() == island_work::uniform) {
    return "the cost model's cheapest between islands for this size and operation";
  }
  return "the schedule between islands for such a call of this size";
}

[[gnu::cold, gnu::noinline]] inline void log_calls(call_batch calls, const stats& done) {
  for (const auto& [rank, call] : calls) {
    std::string line = to_string(call->signature);
    if (call->peer == no_peer) continue;
    if (call->is_message()) {
      line += call->peer == any_source
                  ? " from any rank"
                  : concat(call->sends ? " to rank " : " from rank ", call->peer);
    }
    if (call->site.file_name() != nullptr) {
      line += concat(" at ", call->site.file_name(), ":", call->site.line());
    }
    rank->error_state().log().write(
        done.algorithm == algorithm::automatic
            ? line + ": run for several ranks at once"
            : concat(line, ": ", plenum::to_string(done.algorithm), " over ", done.transport, " (",
                     reason_for(done.algorithm, *call, rank->peers().one_island()), "); steps ",
                     done.steps, ", bytes ", done.bytes, ", launches ", done.launches));
  }
}

/// Marks its own lifetime as a range for the GPU's profilers, and on the timeline of each rank.
class batch_trace_scope {
 public:
  explicit batch_trace_scope(call_batch calls) noexcept
      : calls_(calls),
        begin_(calls.front().rank->error_state().timeline() == nullptr ? 0 : timeline::now()) {
    calls.front().rank->local().push_range(
        calls.front().call->collective->name.data());  // NOLINT(*-stringview-data-usage)
  }
  batch_trace_scope(const batch_trace_scope&) = delete;
  batch_trace_scope& operator=(const batch_trace_scope&) = delete;

  ~batch_trace_scope() {
    calls_.front().rank->local().pop_range();
    if (begin_ != 0) add_to_timelines();
  }

 private:
  [[gnu::noinline]] void add_to_timelines() const noexcept {
    for (const auto& [rank, call] : calls_) {
      timeline* const events = rank->error_state().timeline();
      if (events == nullptr) continue;
      events->end(activity::call, std::max(call->peer, nobody),
                  std::max(call->input_bytes, call->output_bytes), begin_, &call->signature,
                  call->site);
    }
  }

  call_batch calls_;
  std::int64_t begin_;
};

/// Records a batch, passes it to the engine of its first rank, and logs it.
inline stats run_on_engine(call_batch calls) {
  const auto& [rank, first] = calls.front();
  const batch_trace_scope trace(calls);
  if (first->own_algorithm != nullptr) first->own_algorithm->set_up(calls);
  for (const issued_call& next : calls) record_call(*next.rank, *next.call);
  const stats done = rank->run(calls);
  if (rank->error_state().log().shows(logger::level::calls)) [[unlikely]] {
    log_calls(calls, done);
  }
  return done;
}

/// Runs a batch after copying each input that would be overwritten while it is read.
[[gnu::noinline]] inline stats run_on_input_copies(call_batch calls) {
  const auto room_for = [](const call& each) {
    return each.needs_input_copy ? round_up(each.used_input_bytes, 256) : 0;
  };
  table<call> redirected(static_cast<int>(calls.size()));
  table<issued_call> issued(redirected.size());
  int index = 0;
  for_each_rank(calls, [&](call_batch mine) {
    rank_state& rank = *mine.front().rank;
    try {
      std::size_t bytes = 0;
      for (const issued_call& next : mine) bytes += room_for(*next.call);
      std::byte* room = rank.temp_storage(bytes, rank_state::for_input_copies);
      for (const issued_call& next : mine) {
        call& copy = redirected[index] = *next.call;
        issued[index++] = {&rank, &copy};
        if (room_for(copy) == 0) continue;
        rank.local().copy_input(*next.call, room);
        copy.buffers.input = room;
        copy.input_bytes = copy.used_input_bytes;
        room += room_for(copy);
      }
    } catch (const error& cause) {
      rank.error_state().fail(cause);  // the peers may already be waiting in this call
      throw;
    }
  });
  return run_on_engine(issued);
}

/// Runs a batch. Every call passes through here, whether it is immediate, grouped or `async`. The
/// stats mean something only if the batch has one rank.
inline stats run_batch(call_batch calls) {
  const auto needs_copy = [](const issued_call& next) { return next.call->needs_input_copy; };
  if (std::any_of(calls.begin(), calls.end(), needs_copy)) [[unlikely]] {
    return run_on_input_copies(calls);
  }
  return run_on_engine(calls);
}

}  // namespace plenum::detail
