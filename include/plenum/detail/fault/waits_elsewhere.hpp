#pragma once

#include <plenum/detail/fault/error_state.hpp>
#include <plenum/detail/fault/snapshot.hpp>
#include <plenum/detail/topology/peer_table.hpp>
#include <plenum/detail/util/per_process.hpp>

#include <mutex>
#include <set>
#include <string>

namespace plenum::detail {

/// While it lives, a rank is on its process's list. A rank that seems idle in one communicator may
/// be waiting in another, and a timeout finds that here.
class listed_rank {
 public:
  explicit listed_rank(const error_state& rank) : rank_(rank) {
    const std::scoped_lock lock(list_.mutex);
    list_.ranks.insert(&rank_);
  }

  listed_rank(const listed_rank&) = delete;
  listed_rank& operator=(const listed_rank&) = delete;

  ~listed_rank() {
    const std::scoped_lock lock(list_.mutex);
    list_.ranks.erase(&rank_);
  }

  /// The first few waits of this process in other communicators, as text.
  std::string waits_elsewhere() const {
    constexpr int most_shown = 4;
    const std::scoped_lock lock(list_.mutex);
    std::string text;
    for (int shown = 0; const error_state* const other : list_.ranks) {
      const peer_table& job = other->peer_table();
      if (job.key() == rank_.peer_table().key()) continue;
      const call_history history = other->history_of(job.places().island_rank);
      if (history.awaited == nobody || history.count == 0) continue;
      text += concat(text.empty() ? "" : ", and ", "as rank ", job.rank(), " of ", job.size(),
                     " for rank ", history.awaited, " (", name_call(history, 0), ")");
      if (++shown == most_shown) break;
    }
    return text;
  }

 private:
  struct rank_list {
    std::mutex mutex;
    std::set<const error_state*> ranks;
  };

  const error_state& rank_;
  rank_list& list_ = of_this_process<rank_list>();
};

}  // namespace plenum::detail
