#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/call/signature.hpp>
#include <plenum/detail/fault/mismatch.hpp>
#include <plenum/detail/fault/snapshot.hpp>
#include <plenum/detail/fault/status_block.hpp>
#include <plenum/detail/util/table.hpp>

#include <algorithm>
#include <cstdint>
#include <limits>
#include <span>
#include <string>
#include <utility>
#include <vector>

// Finds the root cause of a failure. A rank sees only the peers that it waits for, and those may be
// waiting too, so these functions look at a snapshot of all ranks. `reporter` is the rank that saw
// `local_error`.

namespace plenum::detail {

/// The path through the wait-for graph: the rank that `local_error` blames, then the rank which
/// that one waits for, and so on. If the path is a cycle, its last rank still `waits()`.
inline std::vector<int> chain_of(const error& local_error, int reporter, const job_snapshot& all) {
  std::vector<int> chain;
  table<bool> seen(all.size());
  seen[reporter] = true;
  int next = local_error.ranks().empty() ? nobody : local_error.ranks().front();
  while (next >= 0 && next < all.size() && !seen[next]) {
    seen[next] = true;
    chain.push_back(next);
    next = all[next].waits() ? all[next].history.awaited : nobody;
  }
  return chain;
}

/// The seconds since any rank of the chain made progress.
inline double idle_seconds_of(const std::vector<int>& chain, const job_snapshot& all) {
  double least = std::numeric_limits<double>::infinity();
  for (const int rank : chain) {
    least = std::min(least, all[rank].history.idle_seconds + all[rank].age_seconds);
  }
  return least;
}

/// Whether the chain ends at a rank that has already issued the reporter's device call. That rank's
/// kernel may be waiting for another of its island, which shows only when the kernel times out too.
inline bool may_end_in_kernel(const std::vector<int>& chain, int reporter,
                              const job_snapshot& all) {
  const call_history& mine = all[reporter].history;
  if (chain.empty() || mine.count == 0 || mine.calls[0].on_device == 0) return false;
  const rank_snapshot& last = all[chain.back()];
  return last.status == rank_snapshot::state::present && !last.waits() &&
         last.history.collectives[1] >= mine.collectives[1];
}

inline std::string name_delay(const std::vector<int>& blamed, bool is_silent, bool is_absent) {
  const char* const otherwise = is_absent ? "not arrived" : "made no progress";
  return concat(name_ranks(blamed), blamed.size() == 1 ? " has " : " have ",
                is_silent ? "been stopped or cut off" : otherwise);
}

inline std::string name_waits_elsewhere(const std::vector<int>& blamed, const job_snapshot& all) {
  constexpr std::size_t most_shown = 4;
  std::string text;
  for (const int rank : std::span(blamed).first(std::min(blamed.size(), most_shown))) {
    if (rank < 0 || rank >= all.size() || all[rank].waits() || all[rank].elsewhere.empty()) {
      continue;
    }
    text += concat(". The process of rank ", rank, " waits in another communicator, ",
                   all[rank].elsewhere);
  }
  return text;
}

/// Blames the end of the chain, and the ranks that hold up the same call.
inline error diagnose_timeout(const error& local_error, int reporter, const job_snapshot& all) {
  const std::vector<int> chain = chain_of(local_error, reporter, all);
  const call_history& mine = all[reporter].history;
  const call_history::entry& awaited = mine.calls[0];
  const bool is_collective = mine.count != 0 && awaited.part == call_history::role::collective;
  const auto calls_of = [&](int rank) {
    return all[rank].history.collectives[awaited.on_device % 2];
  };

  std::vector<int> blamed = local_error.ranks();
  std::string finding;
  if (!chain.empty() && all[chain.back()].waits()) {
    finding = "the ranks wait for each other";
  } else if (!chain.empty()) {
    const int last = chain.back();
    if (all[last].status == rank_snapshot::state::gone) return departure_error(last);
    const bool is_silent = all[last].status != rank_snapshot::state::present;
    const bool is_absent = is_collective && calls_of(last) < awaited.number;
    blamed.clear();
    for (int rank = 0; rank < all.size(); ++rank) {
      const bool is_alike = all[rank].status == all[last].status && !all[rank].waits() &&
                            (is_silent || (is_absent && calls_of(rank) <= calls_of(last)));
      if (rank == last || (is_collective && is_alike)) blamed.push_back(rank);
    }
    finding = name_delay(blamed, is_silent, is_absent);
  }
  return {errc::timeout,
          concat(is_collective ? concat("call ", awaited.number, ": ") : "", finding,
                 finding.empty() ? "" : ": ", local_error.what(), ". Last calls: ",
                 summarise(all, blamed, 1, " ", "; "), name_waits_elsewhere(blamed, all)),
          blamed};
}

/// Finds the earliest recorded collective in which some rank differs from the reporter.
class disagreement {
 public:
  disagreement(int reporter, const job_snapshot& all) : all_(all) {
    const call_history& mine = all[reporter].history;
    for (std::uint32_t i = 0; i < mine.count; ++i) {
      for (int rank = 0; rank < all.size(); ++rank) {
        const std::uint32_t theirs = find(rank, mine.calls[i]);
        if (theirs != none && all[rank].history.calls[theirs].call != mine.calls[i].call) {
          disputed_ = &mine.calls[i];
        }
      }
    }
  }

  bool exists() const { return disputed_ != nullptr; }

  /// Whether some rank has yet to make that call, and so could still change the majority.
  bool awaits_more_calls() const {
    return disputed_ != nullptr &&
           std::any_of(all_.begin(), all_.end(), [&](const rank_snapshot& next) {
             return next.status == rank_snapshot::state::present &&
                    next.history.collectives[disputed_->on_device] < disputed_->number;
           });
  }

  /// An error that lists each rank's call. It is `local_error` if the call is not on record,
  /// as when threads have replayed it from a graph.
  error error_or(const error& local_error) const {
    if (disputed_ == nullptr) return local_error;
    std::vector<int> ranks;
    table<signature> calls(all_.size());
    table<std::string> sites(all_.size());
    for (int rank = 0, count = 0; rank < all_.size(); ++rank) {
      const std::uint32_t index = find(rank, *disputed_);
      if (index == none) continue;
      ranks.push_back(rank);
      calls[count] = all_[rank].history.calls[index].call;
      sites[count++] = name_site(all_[rank].history, index);
    }
    error found = describe_mismatch(disputed_->number, ranks, calls, sites);
    // A host rank may have run so far ahead that its history has lost the call. The host barrier
    // has seen that rank's too, and so can break a tie.
    const bool barrier_knows_more =
        disputed_->on_device == 0 && std::cmp_less(ranks.size(), all_.size()) &&
        !local_error.ranks().empty() && local_error.ranks().size() < found.ranks().size();
    if (barrier_knows_more) return local_error;
    return found;
  }

 private:
  static constexpr std::uint32_t none = call_history::most_calls;

  std::uint32_t find(int rank, const call_history::entry& like) const {
    const call_history& history = all_[rank].history;
    for (std::uint32_t i = 0; i < history.count && like.part == call_history::role::collective;
         ++i) {
      const call_history::entry& next = history.calls[i];
      if (next.part == like.part && next.on_device == like.on_device &&
          next.number == like.number) {
        return i;
      }
    }
    return none;
  }

  const job_snapshot& all_;
  const call_history::entry* disputed_ = nullptr;
};

/// The error that `reporter` would have raised if it could see all ranks.
[[gnu::cold]] inline error diagnose(const error& local_error, int reporter,
                                    const job_snapshot& all) {
  if (local_error.code() == errc::timeout) return diagnose_timeout(local_error, reporter, all);
  if (local_error.code() == errc::mismatch) {
    return disagreement(reporter, all).error_or(local_error);
  }
  return local_error;
}

}  // namespace plenum::detail
