#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/fault/diagnose.hpp>
#include <plenum/detail/fault/error_state.hpp>
#include <plenum/detail/fault/history.hpp>
#include <plenum/detail/fault/mismatch.hpp>
#include <plenum/detail/topology/peer_table.hpp>
#include <plenum/detail/util/deadline.hpp>

#include <algorithm>
#include <chrono>
#include <optional>
#include <string>
#include <string_view>

// Words the failures that a GPU has found, from what it has left in the status block.

namespace plenum::detail {

/// A snapshot of the job in which only the ranks of this island are known.
inline job_snapshot island_snapshot(const error_state& errors) {
  using enum rank_snapshot::state;
  using clock = std::chrono::steady_clock;
  const peer_table& job = errors.peer_table();
  const std::string elsewhere = errors.waits_elsewhere();
  job_snapshot all(job.size());
  for (int peer = 0; peer < job.island_size(); ++peer) {
    const rank_status& theirs = errors.status_block().status_of(peer);
    const clock::duration alive(theirs.last_alive.load(std::memory_order_relaxed));
    const bool is_silent =
        alive.count() != 0 && clock::now().time_since_epoch() - alive > std::chrono::seconds(1);
    rank_snapshot& next =
        all[job.member(peer)] = {errors.history_of(peer), is_silent ? silent : present};
    if (theirs.left) next.status = gone;
    if (job.in_my_process(job.member(peer))) next.elsewhere = elsewhere;
  }
  return all;
}

inline constexpr std::string_view why_a_stream_is_late =
    ", which has not made the call, or whose stream is held up, or whose graph was not launched";

/// The error for a rank's GPU that has waited too long in `call` for `peer`. It follows the ranks
/// that wait for each other, as a diagnosis on the host does.
inline error diagnose_stream_timeout(const error_state& errors, int rank, int peer,
                                     const call_entry& call, std::string_view advice = {}) {
  job_snapshot all = island_snapshot(errors);
  put_first(all[rank].history, call);
  const bool is_collective = call.part == call_entry::role::collective;
  const std::string site = name_site(all[rank].history, 0);
  const std::string where = concat(to_string(call.call), site.empty() ? "" : " at ", site);
  const std::string what =
      is_collective
          ? concat(" in ", where, " for rank ", peer)
          : concat(" for rank ", peer,
                   call.part == call_entry::role::sender ? " to receive a " : " to send a ", where);
  const error own(
      errc::timeout,
      concat("rank ", rank, " waited ", name_duration(errors.timeout()), what, why_a_stream_is_late,
             advice,
             is_collective ? "" : "; a cycle of sends of over 1 MiB must use plenum::group"),
      {peer});
  return with_record(diagnose(own, rank, all), all);
}

/// The error for a mismatch whose calls are not on record.
inline error other_call_error(std::string_view subject, int rank, int peer) {
  return {errc::mismatch,
          concat(subject, " met rank ", peer,
                 " in another call; ranks must replay their graphs in one order"),
          {std::min(rank, peer), std::max(rank, peer)}};
}

/// The last collective that a rank's kernels have noted.
inline std::optional<call_entry> last_noted_collective(const kernel_status& status) {
  const note_list started = started_calls(status);
  for (unsigned i = 0; i < started.count; ++i) {
    if (started.notes[i].entry.part == call_entry::role::collective) return started.notes[i].entry;
  }
  return std::nullopt;
}

/// Finds the call in which the kernels of `rank` met another. The peers' notes cross the bus
/// separately from their flags, so they may be a moment late.
inline error diagnose_kernel_mismatch(const error_state& errors, int rank, const error& otherwise) {
  job_snapshot all;
  poll_until(after(std::chrono::milliseconds(100)), [&] {
    all = island_snapshot(errors);
    const disagreement found(rank, all);
    return found.exists() && !found.awaits_more_calls();
  });
  return with_record(diagnose(otherwise, rank, all), all);
}

/// The misuses that come with values are found by passes, which belong to no numbered call.
inline error misuse_error(misuse fault, const misuse_values& values, const std::string& subject,
                          int rank) {
  return {errc::invalid_usage,
          concat(fault >= misuse::no_such_expert ? concat("rank ", rank) : subject, " ",
                 describe(fault, values)),
          {rank}};
}

/// Turns what the kernel of `island_rank` wrote to its abort flag into an error.
inline error kernel_error(const kernel_report& report, const error_state& errors, int island_rank) {
  const peer_table& job = errors.peer_table();
  const kernel_status& status = errors.status_block().status_of(island_rank).kernels;
  const int rank = job.member(island_rank);

  std::optional<call_entry> call;
  if (report.call == kernel_report::last_noted) call = last_noted_collective(status);
  if (report.call == kernel_report::message || report.call == kernel_report::block_length) {
    call = status.failed;
    call->call.captured = false;
  }
  std::string subject = concat("the kernel of rank ", rank);
  if (report.call == kernel_report::no_call) {
    subject = concat("on a channel, ", subject);
  } else if (report.call < kernel_report::block_length ||
             (call && call->part == call_entry::role::collective)) {
    subject = concat("call ", call ? call->number : report.call, ": ", subject);
  }

  if (report.code == errc::invalid_argument) {
    return misuse_error(static_cast<misuse>(report.peer), status.misused, subject, rank);
  }
  const int peer = job.rank_named(report.peer);
  if (report.code == errc::mismatch) {
    if (call && report.call != kernel_report::last_noted) {
      signature sent = status.sent;
      sent.captured = false;
      if (sent.is_sound()) return describe_misdelivery(peer, sent, rank, call->call);
    }
    const error met = other_call_error(subject, rank, peer);
    return report.call == kernel_report::last_noted ? diagnose_kernel_mismatch(errors, rank, met)
                                                    : met;
  }
  if (report.code == errc::peer_lost) {
    return {errc::peer_lost,
            concat(subject, " waited for rank ", peer,
                   ", which has destroyed its communicator or ended"),
            {peer}};
  }
  if (report.code == errc::timeout) {
    constexpr std::string_view advice =
        ". On a shared GPU it may also lack room (lower max_blocks) or a queue (raise "
        "CUDA_DEVICE_MAX_CONNECTIONS)";
    if (call && report.call != kernel_report::block_length && job.in_my_island(peer) &&
        peer != rank) {
      return diagnose_stream_timeout(errors, rank, peer, *call, advice);
    }
    return {errc::timeout,
            concat(subject, " waited ", name_duration(errors.timeout()), " for that of rank ", peer,
                   ", whose stream is held up or whose graph was not launched", advice),
            {peer}};
  }
  return {report.code,
          concat(subject,
                 " ran at the same time as another of its communicator; order graph launches "
                 "against the communicator's other calls"),
          {rank}};
}

}  // namespace plenum::detail
