#pragma once

#include <plenum/core/error.hpp>
#include <plenum/core/stats.hpp>
#include <plenum/core/stream.hpp>
#include <plenum/detail/call/call.hpp>
#include <plenum/memory/region.hpp>

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

namespace plenum::detail {

class message_engine;

/// What the peers hear when a user's functor throws on the host.
inline error functor_error(int rank) {
  return {errc::aborted, concat("the functor threw on rank ", rank), {rank}};
}

/// What the peers hear when a process exits, and so frees the buffers of a call.
inline error exit_error(int rank) {
  return {errc::aborted, concat("rank ", rank, " called exit during an async call"), {rank}};
}

/// Runs calls. A rank has a `local_engine`, and in a job of several islands a `net_engine` too.
class engine {
 public:
  engine() = default;
  engine(const engine&) = delete;
  engine& operator=(const engine&) = delete;
  virtual ~engine() = default;

  /// Runs or enqueues a batch whose first rank owns this engine. The stats mean something only if
  /// the batch has one rank.
  virtual stats run(call_batch calls) = 0;

  /// Whether all that it does for the calls so far is known to have ended. That is never known of a
  /// captured call.
  virtual bool is_idle() const { return true; }

  /// The memory that the engine holds in its space.
  virtual std::size_t held_bytes() const { return 0; }

  /// Lines for `describe()`, on how collectives get onto the GPUs and why.
  virtual std::string describe_launch() const { return {}; }
};

/// A rank's streams for the calls of a group: one for its collectives, and one for its messages.
class side_streams {
 public:
  side_streams() = default;
  side_streams(const side_streams&) = delete;
  side_streams& operator=(const side_streams&) = delete;

  /// Returns the stream for a call, after making it wait for the call's own stream and for the
  /// rank's earlier calls.
  virtual stream_handle fork(const call& grouped) = 0;

  /// Makes `later`, which may be any rank's, wait for what is now on `earlier`, one of these.
  virtual void order(stream_handle earlier, stream_handle later) = 0;

  /// Makes the call's own stream, and the rank's later calls, wait for the call's side stream.
  virtual void join(const call& grouped) = 0;

 protected:
  ~side_streams() = default;
};

/// Runs calls inside an island, and does all else that depends on the rank's memory space. The
/// defaults suit a space whose calls have ended when they return.
class local_engine : public engine {
 public:
  /// Checks a call's buffers and fills in its remaining fields. If it throws, nothing has changed.
  virtual void prepare(call& request) = 0;

  /// Throws `invalid_argument` unless this rank's calls can use the memory at `data`.
  virtual void require_usable(const void* data, std::string_view role) const = 0;

  /// Zeroed memory that only this rank uses.
  virtual region allocate_private(std::size_t bytes) = 0;

  /// The same inside a call, which must not wait for the memory to be cleared.
  virtual region allocate_temporary(std::size_t bytes) { return allocate_private(bytes); }

  /// Zeroed memory that the island can use in place. All ranks call it in one order.
  virtual region allocate_shared(std::size_t bytes) = 0;

  /// Lets the island use the caller's memory in place, for as long as the result is held. Null if
  /// that would gain nothing.
  virtual std::shared_ptr<std::byte> register_memory(const std::byte* /*data*/,
                                                     std::size_t /*bytes*/) {
    return nullptr;
  }

  /// Copies the input of a call, in order with the rank's other calls.
  virtual void copy_input(const call& request, std::byte* to) = 0;

  /// On the host, what carries all of the rank's messages, also those to other islands.
  virtual message_engine* messages() noexcept { return nullptr; }

  /// The rank's GPU, or -1.
  virtual int device() const noexcept { return -1; }

  /// Makes the rank's GPU the calling thread's current one.
  virtual void select_device() {}

  /// Waits for `stream` and, if `last_call_too`, for the rank's last call on any stream.
  virtual void synchronize(stream_handle /*stream*/, bool /*last_call_too*/) {}

  /// Waits for the last call that it knows of, for up to the timeout or a few seconds after a
  /// failure, and says whether it has ended.
  virtual bool ends_soon() const noexcept { return true; }

  /// Waits briefly for the last call, if other streams that waited for it would hold up the peers.
  virtual void yield_to_peers() {}

  /// Where a call's passes run, whatever the peers pass.
  virtual pass_place place_passes(const call& /*request*/) const { return pass_place::apart; }

  /// Whether a graph has captured a call, and so may hold the addresses of temporary storage.
  virtual bool has_graphs() const noexcept { return false; }

  /// The bytes of scratch memory that this rank could do without between calls.
  virtual std::size_t releasable_bytes() const { return 0; }

  /// These free that memory, and allocate it again. The island calls them together, while idle.
  virtual void release_scratch() {}
  virtual void restore_scratch() {}

  /// Null unless a group's calls only enqueue, and so can run side by side.
  virtual side_streams* group_streams() { return nullptr; }

  /// The passes that pack small calls into one, or null where packing does not pay.
  virtual const passes* packing_passes() const { return nullptr; }

  /// Marks a call for the GPU's profilers. `name` is a string literal.
  virtual void push_range(const char* /*name*/) const noexcept {}
  virtual void pop_range() const noexcept {}
};

/// Runs the calls of a job with several islands.
class net_engine : public engine {
 public:
  /// The part of `run` that may block until the network has caught up, for this rank's own calls.
  virtual stats run_own(call_batch mine) = 0;
};

}  // namespace plenum::detail
