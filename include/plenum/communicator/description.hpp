#pragma once

#include <plenum/communicator/roster.hpp>
#include <plenum/core/error.hpp>
#include <plenum/core/table.hpp>

#include <string>
#include <vector>

namespace plenum::detail {

/// "over tcp (not p2p: another process; not ipc: ...)"
inline std::string describe_route(const roster& job, int peer) {
  const int route = job.is_mate(peer) ? job.route(peer) : job.message_route(peer);
  std::string passed_over;
  for (int faster = 0; faster < route; ++faster) {
    const any_transport& other = job.transport(faster);
    const bool reaches = other.reaches(job.card(job.rank()).where, job.card(peer).where);
    passed_over += concat(faster == 0 ? " (not " : "; not ", other.name, ": ",
                          reaches ? "another island" : other.obstacle);
  }
  return concat("over ", job.transport(route).name, passed_over, route == 0 ? "" : ")");
}

/// A line for each rank, by island. `gpus` is empty for host ranks.
inline std::string describe(const roster& job, const table<int>& gpus) {
  std::string text = concat("rank ", job.rank(), " of ", job.size(), "\n");
  for (int number = 0; const std::vector<int>& members : job.places().islands) {
    text += concat("island ", number, "\n");
    for (const int rank : members) {
      const rank_card& card = job.card(rank);
      text += concat("  rank ", rank, ": host ", card.host_name(), ", process ", card.pid,
                     gpus.size() == 0 ? "" : concat(", GPU ", gpus[rank]), ", ",
                     rank == job.rank() ? "this rank" : describe_route(job, rank), "\n");
    }
    ++number;
  }
  return text;
}

}  // namespace plenum::detail
