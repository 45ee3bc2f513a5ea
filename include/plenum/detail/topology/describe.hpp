#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/socket/interface.hpp>
#include <plenum/detail/topology/peer_table.hpp>
#include <plenum/detail/util/table.hpp>

#include <string>
#include <vector>

namespace plenum::detail {

/// "over tcp (not p2p: another process; not ipc: ...)"
inline std::string describe_transport(const peer_table& job, int peer) {
  const int used = job.in_my_island(peer) ? job.transport_index(peer) : job.network_index(peer);
  std::string text = concat("over ", job.transport(used).name);
  for (int faster = 0; faster < used; ++faster) {
    text += concat(faster == 0 ? " (not " : "; not ", job.why_not(faster, peer));
  }
  return used == 0 ? text : text + ")";
}

/// The interface that has the address `host`, on which a rank listens.
inline std::string describe_interface(const interface_list& all, const std::string& host) {
  for (const network_interface& next : all) {
    if (next.host() == host) return next.describe();
  }
  return host.empty() ? "all interfaces" : host;
}

/// A line for each rank, by island. `gpus` is empty for host ranks. This rank listens on `host`.
inline std::string describe(const peer_table& job, const table<int>& gpus,
                            const std::string& host) {
  std::string text = concat("rank ", job.rank(), " of ", job.size(), "\n");
  for (int number = 0; const std::vector<int>& members : job.places().islands) {
    text += concat("island ", number, "\n");
    for (const int rank : members) {
      const peer_info& info = job.info(rank);
      text += concat("  rank ", rank, ": host ", info.host_name(), ", process ", info.pid,
                     gpus.size() == 0 ? "" : concat(", GPU ", gpus[rank]), ", ",
                     rank == job.rank() ? "this rank" : describe_transport(job, rank), "\n");
    }
    ++number;
  }
  if (job.one_island()) return text;
  return concat(text, "this rank listens on ", describe_interface(list_interfaces(), host), "\n");
}

}  // namespace plenum::detail
