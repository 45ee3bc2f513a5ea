#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/bootstrap/job_key.hpp>
#include <plenum/detail/bootstrap/launcher.hpp>
#include <plenum/detail/bootstrap/local_rendezvous.hpp>
#include <plenum/detail/bootstrap/named_job.hpp>
#include <plenum/detail/bootstrap/root_server.hpp>
#include <plenum/detail/bootstrap/socket_rendezvous.hpp>
#include <plenum/detail/socket/address.hpp>
#include <plenum/detail/socket/listener.hpp>
#include <plenum/detail/util/secret.hpp>
#include <plenum/detail/util/text.hpp>

#include <optional>

namespace plenum::detail {

/// Where the ranks of `job` meet: at `address` if there is one, or else at a Unix socket.
inline root root_of(const launched_job& job, const std::optional<host_and_port>& address) {
  root server{.key = key_of(job, address.has_value()), .may_be_late = true};
  if (!job.id.empty()) server.name_key = key_from("", job.id);
  if (address) {
    server.addresses = address->resolve();
    server.listens_everywhere = !address->literal() && address->host != "localhost";
  } else {
    server.addresses = {abstract_address(sign(server.name_key.value_or(server.key), job.details))};
  }
  return server;
}

inline void join_job(const launched_job& job, const std::optional<host_and_port>& address,
                     const options& settings, const join_function& join) {
  if (job.size == 1) return local_rendezvous::run_alone(join);
  const root server = root_of(job, address);
  if (job.rank == 0) {
    const socket_address& first = server.addresses.front();
    root_server::start(
        server.listens_everywhere ? listener::everywhere(to_ip(first).port()) : first, server.key,
        nullptr, server.name_key);
  }
  socket_rendezvous::run(server, job.rank, job.size, settings, join);
}

/// An address does not identify a job, since two jobs may be given the same one. If the ranks are
/// exactly those of a launcher, its name for the job can replace `PLENUM_SECRET`.
inline launched_job job_of(int rank, int size) {
  try {
    launched_job job = launched_job::read();
    if (!is_set("PLENUM_SECRET") && job.rank == rank && job.size == size) return job;
  } catch (const error&) {  // NOLINT(bugprone-empty-catch): no usable launcher.
  }
  return {rank, size, false, {}, {}, {}};
}

void bootstrap<launched_job>::run(const launched_job& job, int /*rank*/, int size,
                                  const options& settings, const join_function& join) {
  std::optional<host_and_port> address;
  if (size > 1 && is_set("PLENUM_ROOT")) {
    address = host_and_port::parse(setting("PLENUM_ROOT"), "PLENUM_ROOT");
  } else if (size > 1 && !job.on_one_host) {
    throw_invalid_argument(
        "this job may span several hosts; set PLENUM_ROOT=host:port to the host of rank 0 and a "
        "free port there",
        job.id.empty() && !is_set("PLENUM_SECRET") ? concat(", and ", set_a_secret) : "");
  }
  join_job(job, address, settings, join);
}

void address_bootstrap::run(std::string_view address, int rank, int size, const options& settings,
                            const join_function& join) {
  join_job(job_of(rank, size), host_and_port::parse(address, "the address"), settings, join);
}

}  // namespace plenum::detail
