#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/call/signature.hpp>
#include <plenum/detail/fault/flight_recorder.hpp>
#include <plenum/detail/fault/mismatch.hpp>
#include <plenum/detail/fault/snapshot.hpp>
#include <plenum/detail/protocol/stripe.hpp>
#include <plenum/detail/util/table.hpp>

#include <algorithm>
#include <cstdint>
#include <limits>
#include <string>
#include <vector>

// A rank sees only its neighbours, which may be waiting too. These functions look at all ranks.

namespace plenum::detail {

/// The error for a wait on a rank that is gone.
inline error departure_of(int rank) {
  return {errc::peer_lost,
          concat("rank ", rank,
                 " destroyed its communicator or ended while others waited for it in a call"),
          {rank}};
}

/// The rank that `local_error` blames, then the one that this waits for, and so on. If that goes
/// round in a circle, the last one `waits()`.
inline std::vector<int> chain_of(const error& local_error, int accuser, const job_snapshot& all) {
  std::vector<int> chain;
  table<bool> seen(all.size());
  seen[accuser] = true;
  int next = local_error.ranks().empty() ? nobody : local_error.ranks().front();
  while (next >= 0 && next < all.size() && !seen[next]) {
    seen[next] = true;
    chain.push_back(next);
    next = all[next].waits() ? all[next].said.awaited : nobody;
  }
  return chain;
}

/// The seconds since any of them made progress.
inline double stillness_of(const std::vector<int>& chain, const job_snapshot& all) {
  double least = std::numeric_limits<double>::infinity();
  for (const int rank : chain) {
    least = std::min(least, all[rank].said.still_seconds + all[rank].age_seconds);
  }
  return least;
}

/// Whether the chain ends at a rank that has issued the accuser's device call. Its kernel may be
/// waiting for a mate's, which shows only once that times out too.
inline bool may_end_in_kernel(const std::vector<int>& chain, int accuser, const job_snapshot& all) {
  const call_history& mine = all[accuser].said;
  if (chain.empty() || mine.count == 0 || mine.calls[0].on_device == 0) return false;
  const rank_snapshot& last = all[chain.back()];
  return last.status == rank_snapshot::state::present && !last.waits() &&
         last.said.collectives[1] >= mine.collectives[1];
}

inline std::string name_delay(const std::vector<int>& blamed, bool is_silent, bool is_absent) {
  const char* const otherwise = is_absent ? "not arrived" : "made no progress";
  return concat(name_ranks(blamed), blamed.size() == 1 ? " has " : " have ",
                is_silent ? "been stopped or cut off" : otherwise);
}

/// Blames the end of the chain, and the ranks that hold up the same call.
inline error diagnose_timeout(const error& local_error, int accuser, const job_snapshot& all) {
  const std::vector<int> chain = chain_of(local_error, accuser, all);
  const call_history& mine = all[accuser].said;
  const call_history::entry& awaited = mine.calls[0];
  const bool is_collective = mine.count != 0 && awaited.part == call_history::role::collective;
  const auto calls_of = [&](int rank) { return all[rank].said.collectives[awaited.on_device % 2]; };

  std::vector<int> blamed = local_error.ranks();
  std::string finding;
  if (!chain.empty() && all[chain.back()].waits()) {
    finding = "the ranks wait for each other";
  } else if (!chain.empty()) {
    const int last = chain.back();
    if (all[last].status == rank_snapshot::state::gone) return departure_of(last);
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
                 finding.empty() ? "" : ": ", local_error.what(),
                 ". Last calls: ", summarise(all, blamed, 1, " ", "; ")),
          blamed};
}

/// The first collective in which a rank differs from the accuser.
class disagreement {
 public:
  disagreement(int accuser, const job_snapshot& all) : all_(all) {
    const call_history& mine = all[accuser].said;
    for (std::uint32_t i = 0; i < mine.count; ++i) {
      for (int rank = 0; rank < all.size(); ++rank) {
        const std::uint32_t theirs = find(rank, mine.calls[i]);
        if (theirs != none && all[rank].said.calls[theirs].call != mine.calls[i].call) {
          subject_ = &mine.calls[i];
        }
      }
    }
  }

  /// Whether some rank may yet make that call, and tip the scales.
  bool lacks_voices() const {
    return subject_ != nullptr &&
           std::any_of(all_.begin(), all_.end(), [&](const rank_snapshot& next) {
             return next.status == rank_snapshot::state::present &&
                    next.said.collectives[subject_->on_device] < subject_->number;
           });
  }

  /// The calls side by side. Those of a graph, or long past, are not on record.
  error error_or(const error& local_error) const {
    if (subject_ == nullptr) return local_error;
    std::vector<int> ranks;
    table<signature> calls(all_.size());
    table<std::string> sites(all_.size());
    for (int rank = 0, count = 0; rank < all_.size(); ++rank) {
      const std::uint32_t index = find(rank, *subject_);
      if (index == none) continue;
      ranks.push_back(rank);
      calls[count] = all_[rank].said.calls[index].call;
      sites[count++] = name_site(all_[rank].said, index);
    }
    return describe_mismatch(subject_->number, ranks, calls, sites);
  }

 private:
  static constexpr std::uint32_t none = call_history::most_calls;

  std::uint32_t find(int rank, const call_history::entry& like) const {
    const call_history& said = all_[rank].said;
    for (std::uint32_t i = 0; i < said.count && like.part == call_history::role::collective; ++i) {
      const call_history::entry& next = said.calls[i];
      if (next.part == like.part && next.on_device == like.on_device &&
          next.number == like.number) {
        return i;
      }
    }
    return none;
  }

  const job_snapshot& all_;
  const call_history::entry* subject_ = nullptr;
};

/// What `accuser` would have said, had it seen all ranks.
[[gnu::cold]] inline error diagnose(const error& local_error, int accuser,
                                    const job_snapshot& all) {
  if (local_error.code() == errc::timeout) return diagnose_timeout(local_error, accuser, all);
  if (local_error.code() == errc::mismatch) return disagreement(accuser, all).error_or(local_error);
  return local_error;
}

}  // namespace plenum::detail
