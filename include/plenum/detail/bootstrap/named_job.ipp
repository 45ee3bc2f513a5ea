#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/bootstrap/invitation.hpp>
#include <plenum/detail/bootstrap/job_key.hpp>
#include <plenum/detail/bootstrap/launcher.hpp>
#include <plenum/detail/bootstrap/local_meeting.hpp>
#include <plenum/detail/bootstrap/local_rendezvous.hpp>
#include <plenum/detail/bootstrap/named_job.hpp>
#include <plenum/detail/bootstrap/network_choice.hpp>
#include <plenum/detail/bootstrap/pmi.hpp>
#include <plenum/detail/bootstrap/pmix.hpp>
#include <plenum/detail/bootstrap/root_server.hpp>
#include <plenum/detail/bootstrap/socket_rendezvous.hpp>
#include <plenum/detail/socket/address.hpp>
#include <plenum/detail/socket/listener.hpp>
#include <plenum/detail/util/secret.hpp>
#include <plenum/detail/util/text.hpp>

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace plenum::detail {

inline bool has_no_name(const launched_job& job) {
  return job.id.empty() && job.user_secret.empty();
}

/// `cause`, with advice on how the ranks of `job` can meet without their launcher's help.
inline error asking_for_root(const launched_job& job, const error& cause) {
  return {static_cast<errc>(cause.code().value()),
          concat(cause.what(),
                 "; set PLENUM_ROOT=host:port to the host of rank 0 and a free port there",
                 has_no_name(job) ? concat(", and ", set_a_secret) : ""),
          cause.ranks()};
}

/// The keys of `job`, as yet without an address.
inline root root_of(const launched_job& job, bool over_tcp) {
  root server{.key = key_of(job, over_tcp), .may_be_late = true};
  if (!job.id.empty()) server.name_key = key_from("", job.id);
  return server;
}

/// Finds `address`, and starts the rendezvous there if this process `is_root`.
inline void open_at(const host_and_port& address, root& server, bool is_root) {
  server.addresses = address.resolve();
  server.listens_everywhere = !address.literal() && address.host != "localhost";
  if (!is_root) return;
  root_server::start(
      server.listens_everywhere ? listener::everywhere(address.port) : server.addresses.front(),
      server.key, nullptr, server.name_key);
}

/// Returns rank 0's invitation on every rank of `job`.
inline invitation pass_on(const invitation& mine, const launched_job& job,
                          const options& settings) {
  // An entry cannot be replaced, so each communicator has its own.
  static std::atomic<int> count = 0;
  const std::string key = concat("plenum-", count++);
  const deadline limit = after(settings.timeout);
  std::optional<std::string> text;
  try {
    text = job.store == launcher_store::pmi
               ? pmi_client::broadcast(job.rank, key, mine.to_string(), limit)
               : pmix_client::broadcast(job.rank, key, mine.to_string(), limit);
  } catch (const error& cause) {
    throw asking_for_root(
        job,
        {errc::unreachable, concat("cannot reach rank 0 through the launcher: ", cause.what())});
  }
  if (!text) {
    throw error(errc::timeout,
                concat("some rank did not join within ", name_duration(settings.timeout),
                       "; all of the launcher's processes must call from_environment"));
  }
  return invitation::parse(*text);
}

/// `job`, with the secret that rank 0 has drawn as its key, and in its name.
inline launched_job with_secret(launched_job job, const secret& drawn) {
  job.key = concat(drawn[0], "-", drawn[1]);
  job.id += job.key;
  return job;
}

/// Joins at `server`, and goes on over the fastest network. If it cannot be reached, `explain` gets
/// the error, and throws one that says what to set.
template <class Explain>
void join_across_hosts(const root& server, const launched_job& job, const options& settings,
                       const join_function& join, const Explain& explain) {
  bool has_connected = false;
  try {
    socket_rendezvous::run(server, job.rank, job.size, settings, [&](rendezvous& met) {
      has_connected = true;
      fastest_network world(met, settings);
      join(world);
    });
  } catch (const error& cause) {
    const bool got_no_answer = cause.code() == errc::unreachable || cause.code() == errc::timeout;
    if (got_no_answer && !has_connected) explain(cause);
    throw;
  }
}

/// Rank 0 listens on any free port, and invites the others through the launcher's store.
inline void join_by_invitation(const launched_job& job, const options& settings,
                               const join_function& join) {
  const std::string_view name = chosen_interface(settings);
  const interface_list own = interfaces_named(list_interfaces(), name);
  std::shared_ptr<const void> lease;
  invitation mine{random_secret(), name.empty() ? network_place() : 0};
  if (job.rank == 0) {
    const root keys = root_of(with_secret(job, mine.drawn), true);
    const socket_address where = listener::any_port_of(name.empty() ? "" : own.front().host());
    mine.port = to_ip(root_server::start(where, keys.key, &lease, keys.name_key)).port();
    mine.offer(own);
  }
  const invitation got = pass_on(mine, job, settings);
  root server = root_of(with_secret(job, got.drawn), true);
  server.may_be_late = false;
  server.listens_everywhere = got.place != 0;
  server.addresses = got.addresses_for(own, network_place());
  join_across_hosts(server, job, settings, join, [&](const error& /*cause*/) {
    std::string tried;
    for (const socket_address& next : server.addresses) tried += concat(" ", name_address(next));
    throw error(errc::unreachable,
                concat("rank ", job.rank, " cannot reach rank 0 at any of", tried,
                       "; set PLENUM_INTERFACE to an interface that connects all hosts"));
  });
}

/// The ranks meet on the host that the launcher names, at the port that the job's name gives.
inline void join_at_named_host(const launched_job& job, const options& settings,
                               const join_function& join) {
  if (job.root_host.empty() || job.id.empty()) {
    throw asking_for_root(job, {errc::invalid_argument, "this job may span several hosts"});
  }
  const auto explain = [&](const error& cause) { throw asking_for_root(job, cause); };
  root server = root_of(job, true);
  try {
    open_at({job.root_host, job.root_port}, server, job.is_root);
  } catch (const error& cause) {
    explain(cause);
  }
  join_across_hosts(server, job, settings, join, explain);
}

/// The user has chosen the address, and with it the network.
inline void join_at(const host_and_port& address, const launched_job& job, const options& settings,
                    const join_function& join) {
  if (job.size == 1) return local_rendezvous::run_alone(join);
  root server = root_of(job, true);
  open_at(address, server, job.rank == 0);
  socket_rendezvous::run(server, job.rank, job.size, settings, join);
}

/// An address does not identify a job, since two jobs may be given the same one. If the ranks are
/// exactly those of a launcher, its name for the job can replace `PLENUM_SECRET`.
inline launched_job job_of(int rank, int size, const std::string& user_secret) {
  try {
    launched_job job = launched_job::read();
    if (user_secret.empty() && job.rank == rank && job.size == size) return job;
  } catch (const error&) {  // NOLINT(bugprone-empty-catch): no usable launcher.
  }
  return {.rank = rank, .size = size, .on_one_host = false, .user_secret = user_secret};
}

void bootstrap<launched_job>::run(const launched_job& launched, int rank, int size,
                                  const options& settings, const join_function& join) {
  if (size == 1) return local_rendezvous::run_alone(join);
  launched_job job = launched;
  job.user_secret = user_secret_of(settings);
  const bool has_store = job.store != launcher_store::none;
  if (is_set("PLENUM_ROOT")) {
    const auto address = host_and_port::parse(setting("PLENUM_ROOT"), "PLENUM_ROOT");
    if (!has_store || !has_no_name(job)) return join_at(address, job, settings, join);
    const secret drawn = pass_on({random_secret()}, job, settings).drawn;
    return join_at(address, with_secret(job, drawn), settings, join);
  }
  if (job.on_one_host) {
    const root server = root_of(job, false);
    const std::uint64_t name = sign(server.name_key.value_or(server.key), job.details);
    return local_meeting(name, server, rank, size).run(settings, join);
  }
  has_store ? join_by_invitation(job, settings, join) : join_at_named_host(job, settings, join);
}

void address_bootstrap::run(std::string_view address, int rank, int size, const options& settings,
                            const join_function& join) {
  join_at(host_and_port::parse(address, "the address"),
          job_of(rank, size, user_secret_of(settings)), settings, join);
}

}  // namespace plenum::detail
