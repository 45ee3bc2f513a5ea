#pragma once

#include <plenum/communicator/create.hpp>
#include <plenum/communicator/unique_id.hpp>
#include <plenum/core/error.hpp>
#include <plenum/core/stream.hpp>
#include <plenum/detail/bootstrap/named_job.hpp>
#include <plenum/detail/enqueue/host_rendezvous.hpp>
#include <plenum/detail/enqueue/validate.hpp>
#include <plenum/detail/fault/membership.hpp>
#include <plenum/detail/socket/address.hpp>
#include <plenum/interop/nccl/comm_state.hpp>
#include <plenum/interop/nccl/encryption.hpp>
#include <plenum/interop/nccl/group.hpp>
#include <plenum/interop/nccl/log.hpp>
#include <plenum/interop/nccl/settings.hpp>

#include <bit>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <future>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

// Creating, suspending and destroying communicators.

namespace plenum::detail::nccl {

inline options begin_setup() {
  log::get().print_version(concat(NCCL_MAJOR, ".", NCCL_MINOR, ".", NCCL_PATCH, "+plenum"));
  return encryption_choice::get().applied_to(options_from_environment());
}

inline void adopt_and_log(comm_state& owner, communicator made) {
  if (log::get().shows(log::level::info)) log::get().write(log::level::info, made.describe());
  owner.adopt(std::move(made));
  if (owner.config.sets_up_signals) owner.set_up_one_sided_calls();
}

/// Gives the caller a handle at once, and submits a task that builds its communicator.
inline ncclResult_t create_comm(ncclComm_t& new_handle, configuration config,
                                std::shared_ptr<comm_state> parent,
                                std::function<communicator()> build) {
  const std::shared_ptr<comm_state> child = comm_state::create(config);
  new_handle = child->handle();
  const bool blocks = parent ? parent->config.blocks : config.blocks;
  return group::submit({[child, build = std::move(build)] { adopt_and_log(*child, build()); },
                        blocks, std::move(parent), child, &new_handle});
}

/// If `NCCL_COMM_ID` is set, the ranks connect to that address and the id is unused.
inline ncclUniqueId create_id() {
  const options settings = begin_setup();
  if (!setting("NCCL_COMM_ID").empty()) return {};
  return std::bit_cast<ncclUniqueId>(unique_id::create(settings));
}

/// Stops the root server of an unused id, by joining it as the only rank.
inline void close_unused_root(const unique_id& id, const options& settings) {
  try {
    bootstrap<unique_id>::run(id, 0, 1, settings, [](rendezvous& alone) { alone.finish(); });
  } catch (const error&) {  // NOLINT(bugprone-empty-catch): it has ended some other way.
  }
}

/// Joins a communicator. One root server can serve any number of ranks, so all use the first id.
inline ncclResult_t join(ncclComm_t* new_handle, int ranks, int rank, const ncclUniqueId* ids,
                         int id_count, const ncclConfig_t* config) {
  required(new_handle, "the communicator") = nullptr;
  options settings = begin_setup();
  validate(settings, ranks);
  check_rank("rank", rank, ranks);
  if (id_count < 1 || id_count > ranks) {
    throw_invalid_argument("there are ", id_count, " ids for ", ranks,
                           " ranks; pass from 1 to one for each");
  }
  const auto first = std::bit_cast<unique_id>(required(ids, "the ids"));
  const auto own_id = std::bit_cast<unique_id>(ids[rank < id_count ? rank : 0]);
  const configuration chosen = configuration::of(config, {});
  const std::string root(setting("NCCL_COMM_ID"));
  if (!root.empty()) host_and_port::parse(root, "NCCL_COMM_ID");
  settings.devices = {current_device()};
  return create_comm(*new_handle, chosen, nullptr, [=] {
    if (!root.empty()) return communicator(root, rank, ranks, settings);
    if (own_id.to_string() != first.to_string()) close_unused_root(own_id, settings);
    return communicator(first, rank, ranks, settings);
  });
}

inline void join_all(ncclComm_t* new_handle, int ranks, const int* devices) {
  required(new_handle, "the communicators");
  options settings = begin_setup();
  validate(settings, ranks);
  if (devices != nullptr) settings.devices.assign(devices, devices + ranks);
  const configuration chosen = configuration::of(nullptr, {});
  std::promise<comm_state::failure> made;
  made.set_value({});
  const comm_state::outcome at_once = made.get_future().share();
  for (communicator& comm : make_local<communicator>(ranks, settings)) {
    const std::shared_ptr<comm_state> next = comm_state::create(chosen);
    adopt_and_log(*next, std::move(comm));
    next->enqueue(at_once);
    *new_handle++ = next->handle();
  }
}

/// Selects the rank's GPU. A new thread would otherwise initialize CUDA on GPU 0.
inline communicator& on_own_gpu(communicator& comm) {
  access::state(comm)->local().select_device();
  return comm;
}

/// Submits a task that runs on an existing communicator and creates no new one.
inline ncclResult_t submit_task(const std::shared_ptr<comm_state>& target, bool blocks,
                                std::function<void(communicator&)> work) {
  target->made();
  return group::submit(
      {[target, work = std::move(work)] { work(on_own_gpu(target->made())); }, blocks, target});
}

inline communicator require_size(communicator rest, int ranks) {
  if (rest.size() == ranks) return rest;
  throw error(errc::peer_lost, concat("only ", rest.size(), " of the ", ranks,
                                      " ranks that are not excluded came to the shrink"));
}

/// Runs `make` on the communicator of `parent`. A revoked one may have failed, so its ranks first
/// make a copy of it.
inline communicator make_from(comm_state& parent,
                              const std::function<communicator(communicator&)>& make) {
  if (!parent.is_revoked()) return make(parent.made());
  communicator copy = require_size(parent.made().shrink(), parent.made().size());
  return make(copy);
}

inline ncclResult_t split(ncclComm_t comm, int color, int key, ncclComm_t* new_handle,
                          const ncclConfig_t* config) {
  required(new_handle, "the new communicator") = nullptr;
  const std::shared_ptr<comm_state> parent = comm_state::of(comm);
  parent->made();
  const configuration chosen = configuration::of(config, parent->config);
  if (color == NCCL_SPLIT_NOCOLOR) {
    return submit_task(parent, parent->config.blocks, [parent](communicator& /*all*/) {
      make_from(*parent, [](communicator& all) { return all.split(no_color); });
    });
  }
  if (color < 0) {
    throw_invalid_argument("the colour is ", color, "; pass NCCL_SPLIT_NOCOLOR, or one from 0 on");
  }
  return create_comm(*new_handle, chosen, parent, [=] {
    return make_from(*parent, [=](communicator& all) { return all.split(color, key); });
  });
}

inline ncclResult_t shrink(ncclComm_t comm, const int* excluded, int count, ncclComm_t* new_handle,
                           const ncclConfig_t* config, int flags) {
  required(new_handle, "the new communicator") = nullptr;
  const std::shared_ptr<comm_state> parent = comm_state::of(comm);
  const communicator& all = parent->made();
  if (count < 1) {
    throw_invalid_argument("the shrink excludes ", count, " ranks; exclude at least one");
  }
  if (flags != NCCL_SHRINK_DEFAULT && flags != NCCL_SHRINK_ABORT) {
    throw_invalid_argument("the flags of the shrink are ", flags,
                           "; pass NCCL_SHRINK_DEFAULT or NCCL_SHRINK_ABORT");
  }
  const std::vector<int> without(&required(excluded, "the excluded ranks"), excluded + count);
  const int ranks = survivors_of(without, all.rank(), all.size()).count();
  const configuration chosen = configuration::of(config, parent->config);
  if (flags == NCCL_SHRINK_ABORT) all.abort();
  return create_comm(*new_handle, chosen, parent,
                     [=] { return require_size(parent->made().shrink(without), ranks); });
}

inline ncclUniqueId create_growth_id(ncclComm_t comm) {
  // The old ranks join with the key that they began with.
  const options parent_settings = access::state(comm_state::of(comm)->made())->island().settings();
  return std::bit_cast<ncclUniqueId>(unique_id::create(parent_settings));
}

/// The id of the lowest rank that has one.
inline unique_id share_id(communicator& comm, const std::optional<unique_id>& mine) {
  struct offer {
    unique_id id;
    std::uint64_t is_valid;
  };
  host_rendezvous all(*access::state(access::host_side(comm)));
  for (const offer& next : all.all_gather(offer{mine.value_or(unique_id()), mine.has_value()})) {
    if (next.is_valid != 0) return next.id;
  }
  throw_invalid_argument("no rank has passed an id; the one that called ncclCommGetUniqueId must");
}

/// `ncclCommGrow` on a rank of the old communicator.
inline ncclResult_t grow(ncclComm_t comm, int ranks, const ncclUniqueId* id, int rank,
                         ncclComm_t* new_handle, const ncclConfig_t* config) {
  required(new_handle, "the new communicator") = nullptr;
  const std::shared_ptr<comm_state> parent = comm_state::of(comm);
  if (rank != -1) throw_invalid_argument("the rank is ", rank, "; an old rank passes -1");
  if (const int old = parent->made().size(); ranks <= old) {
    throw_invalid_argument("a communicator of ", old, " ranks cannot grow to ", ranks);
  }
  std::optional<unique_id> mine;
  if (id != nullptr) mine = std::bit_cast<unique_id>(*id);
  return create_comm(*new_handle, configuration::of(config, parent->config), parent, [=] {
    return make_from(*parent,
                     [&](communicator& old) { return old.grow(share_id(old, mine), ranks); });
  });
}

/// `ncclCommGrow` on a new rank.
inline ncclResult_t join_growing(ncclComm_t* new_handle, int ranks, int rank,
                                 const ncclUniqueId* id, const ncclConfig_t* config) {
  required(new_handle, "the new communicator") = nullptr;
  options settings = begin_setup();
  validate(settings, ranks);
  check_rank("rank", rank, ranks);
  const auto root = std::bit_cast<unique_id>(required(id, "the id"));
  settings.devices = {current_device()};
  return create_comm(*new_handle, configuration::of(config, {}), nullptr,
                     [=] { return communicator(root, rank, ranks, settings); });
}

/// Waits for the rank's calls, but not for the program's streams.
inline void flush(communicator& comm) {
  access::state(comm)->local().synchronize(resolve_stream<true>(nullptr), true);
}

inline ncclResult_t revoke(ncclComm_t comm, int flags) {
  const std::shared_ptr<comm_state> target = comm_state::of(comm);
  if (flags != NCCL_REVOKE_DEFAULT) {
    throw_invalid_argument("the flags of the revoke are ", flags, "; pass NCCL_REVOKE_DEFAULT");
  }
  target->made();
  target->revoke();
  return submit_task(target, target->config.blocks, [](communicator& mine) {
    try {
      flush(mine);
    } catch (const error&) {  // NOLINT(bugprone-empty-catch): the calls have ended either way.
    }
  });
}

inline ncclResult_t finalize(ncclComm_t comm) {
  const std::shared_ptr<comm_state> target = comm_state::of(comm);
  if (target->is_revoked()) throw_invalid_argument("the communicator is revoked; destroy it");
  return submit_task(target, target->config.blocks, [](communicator& mine) {
    flush(mine);
    access::state(mine)->error_state().throw_if_failed();
  });
}

/// Destroys a communicator, whether or not it has failed.
inline void destroy(ncclComm_t comm) {
  if (comm == nullptr) return;
  const std::shared_ptr<comm_state> target = comm_state::of(comm);
  try {
    // Wait on a new thread, since this thread's default stream may hold the program's work.
    std::async(std::launch::async, [&] { flush(on_own_gpu(target->ready())); }).get();
  } catch (const error&) {  // NOLINT(bugprone-empty-catch)
  }
  comm_state::all().take(comm);
}

inline ncclResult_t suspend(ncclComm_t comm, int flags) {
  const std::shared_ptr<comm_state> target = comm_state::of(comm);
  if (flags != 0 && flags != NCCL_SUSPEND_MEM) {
    throw_invalid_argument("the flags of the suspension are ", flags, "; pass NCCL_SUSPEND_MEM");
  }
  if (flags == 0) return ncclSuccess;
  return submit_task(target, target->config.blocks, [target](communicator& mine) {
    if (target->is_suspended) misuse("the communicator is suspended already");
    flush(mine);
    target->suspended_bytes = access::state(mine)->suspend();
    target->is_suspended = true;
  });
}

inline ncclResult_t resume(ncclComm_t comm) {
  const std::shared_ptr<comm_state> target = comm_state::of(comm);
  return submit_task(target, target->config.blocks, [target](communicator& mine) {
    if (!target->is_suspended) misuse("the communicator is not suspended");
    access::state(mine)->resume();
    target->is_suspended = false;
  });
}

}  // namespace plenum::detail::nccl
