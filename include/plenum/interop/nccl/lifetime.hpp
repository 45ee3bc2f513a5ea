#pragma once

#include <plenum/communicator/create.hpp>
#include <plenum/communicator/unique_id.hpp>
#include <plenum/core/error.hpp>
#include <plenum/core/stream.hpp>
#include <plenum/detail/bootstrap/named_job.hpp>
#include <plenum/detail/enqueue/buffer_types.hpp>
#include <plenum/detail/enqueue/validate.hpp>
#include <plenum/interop/nccl/group.hpp>
#include <plenum/interop/nccl/log.hpp>
#include <plenum/interop/nccl/member.hpp>
#include <plenum/interop/nccl/settings.hpp>

#include <bit>
#include <cstddef>
#include <functional>
#include <future>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

// How communicators and their windows come and go.

namespace plenum::detail::nccl {

inline options begin_setup() {
  log::get().greet(concat(NCCL_MAJOR, ".", NCCL_MINOR, ".", NCCL_PATCH, "+plenum"));
  return options_from_environment();
}

inline void settle(member& owner, communicator made) {
  if (log::get().shows(log::level::info)) log::get().write(log::level::info, made.describe());
  owner.adopt(std::move(made));
}

/// Shows the caller a handle at once, and leaves its communicator to a job.
inline ncclResult_t make(ncclComm_t& shown, configuration config, std::shared_ptr<member> parent,
                         std::function<communicator()> build) {
  const std::shared_ptr<member> child = member::create(config);
  shown = child->handle();
  const bool blocks = parent ? parent->config.blocks : config.blocks;
  return group::submit({[child, build = std::move(build)] { settle(*child, build()); }, blocks,
                        std::move(parent), child, &shown});
}

/// With `NCCL_COMM_ID`, ranks meet there and ids mean nothing.
inline ncclUniqueId create_id() {
  const options settings = begin_setup();
  if (!setting("NCCL_COMM_ID").empty()) return {};
  return std::bit_cast<ncclUniqueId>(unique_id::create(settings));
}

/// Ends a rendezvous that nobody needs, by attending it alone.
inline void dismiss(const unique_id& id, const options& settings) {
  try {
    bootstrap<unique_id>::run(id, 0, 1, settings, [](rendezvous& alone) { alone.finish(); });
  } catch (const error&) {  // NOLINT(bugprone-empty-catch): it has ended some other way.
  }
}

/// One rendezvous serves any number of ranks, so all meet at the first id.
inline ncclResult_t join(ncclComm_t* shown, int ranks, int rank, const ncclUniqueId* ids,
                         int id_count, const ncclConfig_t* config) {
  required(shown, "the communicator") = nullptr;
  options settings = begin_setup();
  validate(settings, ranks);
  check_rank("rank", rank, ranks);
  if (id_count < 1 || id_count > ranks) {
    throw_invalid_argument("there are ", id_count, " ids for ", ranks,
                           " ranks; pass from 1 to one for each");
  }
  const auto first = std::bit_cast<unique_id>(required(ids, "the ids"));
  const auto temp_storage = std::bit_cast<unique_id>(ids[rank < id_count ? rank : 0]);
  const configuration chosen = configuration::of(config, {});
  const std::string root(setting("NCCL_COMM_ID"));
  if (!root.empty()) host_and_port::parse(root, "NCCL_COMM_ID");
  settings.devices = {current_device()};
  return make(*shown, chosen, nullptr, [=] {
    if (!root.empty()) return communicator(root, rank, ranks, settings);
    if (temp_storage.to_string() != first.to_string()) dismiss(temp_storage, settings);
    return communicator(first, rank, ranks, settings);
  });
}

inline void join_all(ncclComm_t* shown, int ranks, const int* devices) {
  required(shown, "the communicators");
  options settings = begin_setup();
  validate(settings, ranks);
  if (devices != nullptr) settings.devices.assign(devices, devices + ranks);
  std::promise<member::failure> made;
  made.set_value({});
  const member::outcome at_once = made.get_future().share();
  for (communicator& comm : make_local<communicator>(ranks, settings)) {
    const std::shared_ptr<member> next = member::create({});
    settle(*next, std::move(comm));
    next->enqueue(at_once);
    *shown++ = next->handle();
  }
}

/// For a new thread, which would otherwise start CUDA on GPU 0.
inline communicator& on_own_gpu(communicator& comm) {
  access::state(comm)->local().select_device();
  return comm;
}

/// A job on a communicator that makes none.
inline ncclResult_t work_on(const std::shared_ptr<member>& subject, bool blocks,
                            std::function<void(communicator&)> work) {
  subject->made();
  return group::submit(
      {[subject, work = std::move(work)] { work(on_own_gpu(subject->made())); }, blocks, subject});
}

inline ncclResult_t split(ncclComm_t comm, int color, int key, ncclComm_t* shown,
                          const ncclConfig_t* config) {
  required(shown, "the new communicator") = nullptr;
  const std::shared_ptr<member> parent = member::of(comm);
  parent->made();
  const configuration chosen = configuration::of(config, parent->config);
  if (color == NCCL_SPLIT_NOCOLOR) {
    return work_on(parent, parent->config.blocks, [](communicator& all) { all.split(no_color); });
  }
  if (color < 0)
    throw_invalid_argument("the colour is ", color, "; pass NCCL_SPLIT_NOCOLOR, or one from 0 on");
  return make(*shown, chosen, parent, [=] { return parent->made().split(color, key); });
}

inline ncclResult_t shrink(ncclComm_t comm, const int* excluded, int count, ncclComm_t* shown,
                           const ncclConfig_t* config, int flags) {
  required(shown, "the new communicator") = nullptr;
  const std::shared_ptr<member> parent = member::of(comm);
  const communicator& all = parent->made();
  if (count < 1)
    throw_invalid_argument("the shrink excludes ", count, " ranks; exclude at least one");
  if (flags != NCCL_SHRINK_DEFAULT && flags != NCCL_SHRINK_ABORT) {
    throw_invalid_argument("the flags of the shrink are ", flags,
                           "; pass NCCL_SHRINK_DEFAULT or NCCL_SHRINK_ABORT");
  }
  const std::vector<int> without(&required(excluded, "the excluded ranks"), excluded + count);
  const int ranks =
      static_cast<int>(membership(without, all.rank(), all.size()).membership_id().size);
  const configuration chosen = configuration::of(config, parent->config);
  if (flags == NCCL_SHRINK_ABORT) all.abort();
  return make(*shown, chosen, parent, [=] {
    communicator rest = parent->made().shrink(without);
    if (rest.size() == ranks) return rest;
    throw error(errc::peer_lost, concat("only ", rest.size(), " of the ", ranks,
                                        " ranks that are not excluded came to the shrink"));
  });
}

/// Waits for the rank's calls, and for no stream of the program's.
inline void flush(communicator& comm) {
  access::state(comm)->local().synchronize(resolve_stream<true>(nullptr), true);
}

inline ncclResult_t finalize(ncclComm_t comm) {
  const std::shared_ptr<member> subject = member::of(comm);
  return work_on(subject, subject->config.blocks, [](communicator& mine) {
    flush(mine);
    access::state(mine)->error_state().throw_if_failed();
  });
}

/// It frees a communicator that has failed like any other.
inline void destroy(ncclComm_t comm) {
  if (comm == nullptr) return;
  const std::shared_ptr<member> subject = member::of(comm);
  try {
    // This thread's own default stream may hold work of the program's.
    std::async(std::launch::async, [&] { flush(on_own_gpu(subject->ready())); }).get();
  } catch (const error&) {  // NOLINT(bugprone-empty-catch)
  }
  member::all().take(comm);
}

template <class Handle>
std::shared_ptr<registered_memory> add_registration(member& owner, void* memory, Handle& shown) {
  auto entry = std::make_shared<registered_memory>(registered_memory{memory});
  owner.registrations.add(entry.get(), entry);
  shown = reinterpret_cast<Handle>(entry.get());
  return entry;
}

inline ncclResult_t open_window(ncclComm_t comm, void* memory, std::size_t bytes,
                                ncclWindow_t* shown) {
  required(shown, "the window") = nullptr;
  const std::shared_ptr<member> subject = member::of(comm);
  const std::span whole(static_cast<const std::byte*>(memory), bytes);
  check_address("window", memory, bytes, 1, 1);
  return work_on(subject, true,
                 [whole, entry = add_registration(*subject, memory, *shown)](auto& mine) {
                   entry->hold = mine.register_memory(whole);
                 });
}

inline void end_registration(ncclComm_t comm, const void* handle) {
  const std::shared_ptr<member> subject = member::of(comm);
  if (handle != nullptr && !subject->registrations.take(handle)) {
    misuse("the handle has ended already, or belongs to another communicator");
  }
}

}  // namespace plenum::detail::nccl
