#pragma once

#include <plenum/core/error.hpp>
#include <plenum/core/peers.hpp>
#include <plenum/detail/call/signature.hpp>
#include <plenum/detail/fault/flight_recorder.hpp>
#include <plenum/detail/util/table.hpp>

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

namespace plenum::detail {

/// What is known of one rank.
struct rank_snapshot {
  enum class state : std::uint8_t { unknown, present, silent, gone };

  call_history history{};
  state status = state::unknown;
  double age_seconds = 0;      ///< The time since the history was received.
  std::string elsewhere = {};  ///< Its process's waits in other communicators.

  bool waits() const noexcept { return status == state::present && history.awaited != nobody; }
};

/// One snapshot for each rank of the job.
using job_snapshot = table<rank_snapshot>;

/// "train.cpp:88", or nothing.
inline std::string name_site(const call_history& history, std::uint32_t index) {
  return history.files[index][0] == '\0' || history.calls[index].line == 0
             ? ""
             : concat(history.files[index], ":", history.calls[index].line);
}

/// "call 41, all_reduce(1024 x float, sum) at train.cpp:88"
inline std::string name_call(const call_history& history, std::uint32_t index) {
  const call_history::entry& made = history.calls[index];
  const std::string site = name_site(history, index);
  const char* kind = made.on_device == 0 && history.collectives[1] != 0 ? "host call " : "call ";
  if (made.part == call_history::role::sender) kind = "to rank ";
  if (made.part == call_history::role::receiver) kind = "from rank ";
  std::string which = concat(kind, made.number);
  const auto peer = static_cast<std::int64_t>(made.number);
  if (peer == any_source) which = "from any rank";
  if (peer == no_peer) which = "from no rank";
  return concat(which, ", ", to_string(made.call), made.is_replay != 0 ? ", replayed" : "",
                site.empty() ? "" : " at ", site);
}

inline const char* name_state(const rank_snapshot& rank) {
  if (rank.status == rank_snapshot::state::silent) return " (silent):";
  if (rank.status == rank_snapshot::state::gone) return " (gone):";
  return rank.waits() ? " (waiting):" : ":";
}

inline std::string describe_history(const rank_snapshot& rank, std::uint32_t depth,
                                    const char* before_call) {
  std::string text = name_state(rank);
  for (std::uint32_t i = 0; i < rank.history.count && i < depth; ++i) {
    text += concat(before_call, name_call(rank.history, i));
  }
  return rank.history.count == 0 ? concat(text, before_call, "no call") : text;
}

/// Lists the last `depth` calls of every known rank. Ranks with the same history share an entry,
/// and the `blamed` come first. `before_call` and `after_group` are the separators.
[[gnu::cold]] inline std::string summarise(const job_snapshot& all, const std::vector<int>& blamed,
                                           std::uint32_t depth, const char* before_call,
                                           const char* after_group) {
  constexpr int most_groups = 10;
  table<std::string> texts(most_groups);
  table<std::vector<int>> groups(most_groups);
  int omitted = 0;
  const auto add = [&](int rank) {
    if (rank < 0 || rank >= all.size() || all[rank].status == rank_snapshot::state::unknown) return;
    const std::string text = describe_history(all[rank], depth, before_call);
    int group = 0;
    while (group < most_groups && !groups[group].empty() && texts[group] != text) ++group;
    if (group == most_groups) return static_cast<void>(++omitted);
    texts[group] = text;
    groups[group].push_back(rank);
  };
  for (const int rank : blamed) add(rank);
  for (int rank = 0; rank < all.size(); ++rank) {
    if (!std::binary_search(blamed.begin(), blamed.end(), rank)) add(rank);
  }

  std::string text;
  for (int group = 0; group < most_groups && !groups[group].empty(); ++group) {
    text += concat(group == 0 ? "" : after_group, name_ranks(groups[group]), texts[group]);
  }
  return omitted == 0 ? text : concat(text, after_group, "and ", omitted, " more");
}

/// All recorded calls, one on each line.
inline std::string flight_record_of(const job_snapshot& all, const std::vector<int>& blamed = {}) {
  return summarise(all, blamed, call_history::most_calls, "\n  ", "\n") + "\n";
}

/// A copy of `cause` that carries the flight record.
inline error with_record(const error& cause, const job_snapshot& all) {
  return {static_cast<errc>(cause.code().value()), cause.what(), cause.ranks(),
          flight_record_of(all, cause.ranks())};
}

}  // namespace plenum::detail
