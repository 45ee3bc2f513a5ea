#pragma once

#include <plenum/core/config.hpp>
#include <plenum/detail/call/exchange_job.hpp>
#include <plenum/detail/call/offered_data.hpp>
#include <plenum/detail/call/signature.hpp>
#include <plenum/detail/protocol/abort_flag.hpp>
#include <plenum/detail/protocol/net_step.hpp>
#include <plenum/detail/protocol/proxy_queue.hpp>
#include <plenum/detail/protocol/team.hpp>

#include <concepts>
#include <cstddef>
#include <cstdint>

namespace plenum::detail {

/// All threads that work for one rank in a call between islands. On the device that is a grid.
template <class T>
concept grid = requires(const T& all, packet* word, single_copy copy, poll_archetype poll, int peer,
                        std::size_t bytes) {
  { all.thread() } -> std::same_as<unsigned>;
  { all.threads() } -> std::same_as<unsigned>;

  // A barrier, which returns false unless every thread is `ok`. Afterwards the host, and the other
  // ranks, can be told of what any thread has written before.
  { all.sync(true) } -> std::same_as<bool>;

  // Each thread does its share.
  all.copy(copy);

  // These are as for a `team`.
  { T::template load<true>(word) } -> std::same_as<packet>;
  T::template store<true>(word, packet{});
  { all.wait(poll) } -> std::same_as<bool>;
  all.report_length(peer, bytes, bytes);
  all.report_misuse(misuse{});
};

/// The operations of a collective between islands, for a `grid` and its proxy thread. Those that
/// return a `bool` return false once the communicator has failed. All threads make every call.
///
/// Only the folds depend on the call's types, and the caller does those. So the rest is compiled
/// once, and not into each kernel.
template <grid Grid>
class net_runner {
 public:
  PLENUM_HOST_DEVICE net_runner(const Grid& threads, const proxy_view& proxy, const signature& call)
      : grid_(threads), proxy_(proxy), call_(call) {}

  PLENUM_HOST_DEVICE const Grid& threads() const { return grid_; }

  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE bool leads() const { return grid_.thread() == 0; }

  /// Makes the next request the first of its call.
  PLENUM_HOST_DEVICE void open_call() { opens_call_ = true; }

  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE void end_call() const {
    if (leads()) Grid::template store<false>(&proxy_.queue->is_in_call, 0);
  }

  /// Waits until all threads have done their shares of the earlier work.
  PLENUM_EITHER_SIDE
  PLENUM_OUTLINED PLENUM_HOST_DEVICE bool sync(bool ok = true) {
    has_work_ = false;
    return grid_.sync(ok);
  }

  /// Call it before work that the threads share.
  PLENUM_HOST_DEVICE bool begin_work() {
    const bool ok = !has_work_ || sync();
    has_work_ = true;
    return ok;
  }

  PLENUM_EITHER_SIDE
  PLENUM_OUTLINED PLENUM_HOST_DEVICE bool copy(const single_copy& job) {
    if (job.bytes == 0) return true;
    if (!begin_work()) return false;
    grid_.copy(job);
    return true;
  }

  /// It waits first, since the earlier work may be writing the table of offers.
  PLENUM_OUTLINED PLENUM_HOST_DEVICE bool fetch(const fetch_job& job) {
    return (!has_work_ || sync()) && copy(job.resolve());
  }

  PLENUM_HOST_DEVICE std::size_t turns_of(const exchange_job& job) const {
    return job.pieces(proxy_.piece_bytes(job)) + proxy_queue::slots;
  }

  /// The first half of a turn. If the piece must be folded, it only says how.
  PLENUM_OUTLINED PLENUM_HOST_DEVICE bool complete(const exchange_job& job, std::size_t turn,
                                                   fold_job& to_fold) {
    if (turn < proxy_queue::slots) return true;
    const std::size_t slot = turn % proxy_queue::slots;
    const exchange_piece part = job.piece_at(turn - proxy_queue::slots, proxy_.piece_bytes(job));
    if (!await(proxy_.queue->pieces[slot])) return false;
    if (job.operand == nullptr) {
      return copy({job.destination_of(part), proxy_.inbound(slot), part.receive_bytes});
    }
    to_fold = job.fold_of(part, proxy_.inbound(slot));
    return true;
  }

  /// The second half of a turn.
  PLENUM_OUTLINED PLENUM_HOST_DEVICE bool submit(const exchange_job& job, std::size_t turn) {
    const std::size_t pieces = turns_of(job) - proxy_queue::slots;
    if (turn >= pieces) return true;
    const std::size_t slot = turn % proxy_queue::slots;
    const exchange_piece part = job.piece_at(turn, proxy_.piece_bytes(job));
    return copy({proxy_.outbound(slot), job.source_of(part), part.send_bytes}) &&
           ring(proxy_.queue->pieces[slot], {call_, opens_call_, turn + 1 == pieces, part});
  }

  /// A whole exchange that folds nothing.
  PLENUM_HOST_DEVICE bool exchange(const exchange_job& job) {
    fold_job none;
    PLENUM_NO_UNROLL
    for (std::size_t turn = 0; turn < turns_of(job); ++turn) {
      if (!complete(job, turn, none) || !submit(job, turn)) return false;
    }
    return true;
  }

  PLENUM_OUTLINED PLENUM_HOST_DEVICE bool deposit(const single_copy& input) {
    proxy_queue::slot& slot = proxy_.queue->deposit;
    return await(slot) && copy(input) && ring(slot, {call_, opens_call_, false, {}});
  }

  PLENUM_OUTLINED PLENUM_HOST_DEVICE bool enter_barrier(barrier_entry mine = {}) {
    return ring(proxy_.queue->barrier, {call_, opens_call_, false, {}, mine});
  }

  PLENUM_HOST_DEVICE bool leave_barrier() { return await(proxy_.queue->barrier); }

  /// The greatest `value` with which a rank has entered the last barrier.
  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE std::uint64_t greatest() {
    has_work_ = true;  // The next barrier must wait until all threads have read it.
    return Grid::template load<false>(&proxy_.queue->barrier.greatest);
  }

 private:
  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE static packet acquire(const packet* word) {
    return Grid::template load<true>(word);
  }

  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE bool ring(proxy_queue::slot& slot, const proxy_request& request) {
    opens_call_ = false;
    if (has_work_ && !sync()) return false;
    if (!leads()) return true;
    slot.request = request;
    if (request.opens_call) Grid::template store<false>(&proxy_.queue->is_in_call, 1);
    Grid::template store<false>(&slot.done, proxy_queue::pending);
    Grid::template store<true>(&slot.doorbell, 1);
    return true;
  }

  PLENUM_EITHER_SIDE
  PLENUM_OUTLINED PLENUM_HOST_DEVICE bool await(const proxy_queue::slot& slot) {
    packet outcome = proxy_queue::pending;
    auto poll = [&] {
      outcome = acquire(&slot.done);
      return outcome == proxy_queue::pending ? 0 : nobody;
    };
    return sync(!leads() || (grid_.wait(poll) && outcome == proxy_queue::succeeded));
  }

  const Grid& grid_;
  const proxy_view& proxy_;
  const signature& call_;
  bool opens_call_ = false;
  bool has_work_ = false;  ///< Whether some thread may not have finished its share.
};

}  // namespace plenum::detail
