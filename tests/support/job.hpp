#pragma once

#include "support/processes.hpp"

#include <plenum/detail/socket/listener.hpp>
#include <plenum/plenum.hpp>

#if defined(__CUDACC__)
#include <plenum/detail/util/cuda.cuh>
#endif

#include <bit>
#include <chrono>
#include <sstream>
#include <string>
#include <vector>

namespace rig {

/// Loopback only, and short enough for a hang to become a failed test.
inline plenum::options job_options() {
  return {.timeout = std::chrono::seconds(30), .network_interface = "lo"};
}

/// A port on loopback, which is free again once this is gone.
struct listener {
  plenum::detail::socket_context context;
  plenum::detail::listener acceptor{context, plenum::detail::listener::any_port_of("127.0.0.1"),
                                    plenum::detail::random_secret()};
  std::string port = std::to_string(to_ip(acceptor.address()).port());
};

/// The id of a job, which rank 0 creates.
inline plenum::unique_id id_of(int rank, common& shared,
                               const plenum::options& options = job_options()) {
  if (rank == 0) {
    shared.id = std::bit_cast<decltype(shared.id)>(plenum::unique_id::create(options));
    shared.has_id = 1;
  }
  await(shared.has_id, 1);
  return std::bit_cast<plenum::unique_id>(shared.id);
}

/// Runs `body(comm, common)` on every rank. `places` has a word for each, such as "b2": the letter
/// of a host, and the number of a process.
template <class Comm, class Body>
std::vector<outcome> run_job(const std::string& places, const plenum::options& options,
                             const Body& body) {
  std::string hosts;
  std::vector<int> processes;
  std::istringstream words(places);
  for (char host = 0; words >> host; words >> processes.emplace_back()) hosts += host;

  return run_processes(processes, [&](int rank, common& shared) {
#if defined(__CUDACC__)
    // A short timeout must not include the time that CUDA takes to start.
    plenum::detail::check(cudaFree(nullptr), "start CUDA");
    ++shared.counters[3];
    await(shared.counters[3], static_cast<int>(hosts.size()));
#endif
    plenum::options mine = options;
    mine.host_id = hosts.substr(static_cast<std::size_t>(rank), 1);
    Comm comm(id_of(rank, shared, options), rank, static_cast<int>(hosts.size()), mine);
    body(comm, shared);
  });
}

}  // namespace rig
