#pragma once

#include <plenum/algorithm/lane.hpp>
#include <plenum/communicator/evidence.hpp>
#include <plenum/communicator/flight_recorder.hpp>
#include <plenum/communicator/mismatch.hpp>
#include <plenum/core/error.hpp>
#include <plenum/core/signature.hpp>
#include <plenum/core/table.hpp>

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

/// The rank that `suspicion` blames, then the one that this waits for, and so on. If that goes
/// round in a circle, the last one `waits()`.
inline std::vector<int> chain_of(const error& suspicion, int accuser, const evidence& all) {
  std::vector<int> chain;
  table<bool> seen(all.size());
  seen[accuser] = true;
  int next = suspicion.ranks().empty() ? nobody : suspicion.ranks().front();
  while (next >= 0 && next < all.size() && !seen[next]) {
    seen[next] = true;
    chain.push_back(next);
    next = all[next].waits() ? all[next].said.awaited : nobody;
  }
  return chain;
}

/// The seconds since any of them made progress.
inline double stillness_of(const std::vector<int>& chain, const evidence& all) {
  double least = std::numeric_limits<double>::infinity();
  for (const int rank : chain) {
    least = std::min(least, all[rank].said.still_seconds + all[rank].age_seconds);
  }
  return least;
}

/// Whether the chain ends at a rank that has issued the accuser's device call. Its kernel may be
/// waiting for a mate's, which shows only once that times out too.
inline bool may_end_in_kernel(const std::vector<int>& chain, int accuser, const evidence& all) {
  const testimony& mine = all[accuser].said;
  if (chain.empty() || mine.count == 0 || mine.calls[0].on_device == 0) return false;
  const witness& last = all[chain.back()];
  return last.status == witness::state::present && !last.waits() &&
         last.said.collectives[1] >= mine.collectives[1];
}

inline std::string name_delay(const std::vector<int>& blamed, bool is_silent, bool is_absent) {
  const char* const otherwise = is_absent ? "not arrived" : "made no progress";
  return concat(name_ranks(blamed), blamed.size() == 1 ? " has " : " have ",
                is_silent ? "been stopped or cut off" : otherwise);
}

/// Blames the end of the chain, and the ranks that hold up the same call.
inline error judge_timeout(const error& suspicion, int accuser, const evidence& all) {
  const std::vector<int> chain = chain_of(suspicion, accuser, all);
  const testimony& mine = all[accuser].said;
  const testimony::entry& awaited = mine.calls[0];
  const bool is_collective = mine.count != 0 && awaited.part == testimony::role::collective;
  const auto calls_of = [&](int rank) { return all[rank].said.collectives[awaited.on_device % 2]; };

  std::vector<int> blamed = suspicion.ranks();
  std::string finding;
  if (!chain.empty() && all[chain.back()].waits()) {
    finding = "the ranks wait for each other";
  } else if (!chain.empty()) {
    const int last = chain.back();
    if (all[last].status == witness::state::gone) return departure_of(last);
    const bool is_silent = all[last].status != witness::state::present;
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
                 finding.empty() ? "" : ": ", suspicion.what(),
                 ". Last calls: ", summarise(all, blamed, 1, " ", "; ")),
          blamed};
}

/// The first collective in which a rank differs from the accuser.
class disagreement {
 public:
  disagreement(int accuser, const evidence& all) : all_(all) {
    const testimony& mine = all[accuser].said;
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
    return subject_ != nullptr && std::any_of(all_.begin(), all_.end(), [&](const witness& next) {
             return next.status == witness::state::present &&
                    next.said.collectives[subject_->on_device] < subject_->number;
           });
  }

  /// The calls side by side. Those of a graph, or long past, are not on record.
  error verdict_or(const error& suspicion) const {
    if (subject_ == nullptr) return suspicion;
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
  static constexpr std::uint32_t none = testimony::most_calls;

  std::uint32_t find(int rank, const testimony::entry& like) const {
    const testimony& said = all_[rank].said;
    for (std::uint32_t i = 0; i < said.count && like.part == testimony::role::collective; ++i) {
      const testimony::entry& next = said.calls[i];
      if (next.part == like.part && next.on_device == like.on_device &&
          next.number == like.number) {
        return i;
      }
    }
    return none;
  }

  const evidence& all_;
  const testimony::entry* subject_ = nullptr;
};

/// What `accuser` would have said, had it seen all ranks.
[[gnu::cold]] inline error judge(const error& suspicion, int accuser, const evidence& all) {
  if (suspicion.code() == errc::timeout) return judge_timeout(suspicion, accuser, all);
  if (suspicion.code() == errc::mismatch) return disagreement(accuser, all).verdict_or(suspicion);
  return suspicion;
}

}  // namespace plenum::detail
