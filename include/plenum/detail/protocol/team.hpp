#pragma once

#include <plenum/detail/call/extents.hpp>
#include <plenum/detail/protocol/abort_flag.hpp>
#include <plenum/detail/protocol/ll_buffer.hpp>

#include <concepts>
#include <cstddef>

// The protocols are written once, over a team: a group of threads that work together. On the device
// that is a thread block (`block_team`), and on the host one thread (`thread_team`).

namespace plenum::detail {

/// Stands for any reduction or functor in the concepts below.
struct reduction_archetype {};

/// A poll looks at memory once. It returns the rank that it still waits for, or `nobody`.
using poll_archetype = int (&)();

/// Threads that run the innermost loops, each of which returns false if the communicator has
/// failed. If `shared`, the rank's other teams make the same call and each does a share of it.
template <class T>
concept loop_team = requires(const T& team, single_copy pointers, std::size_t count, bool shared) {
  { team.reduce_copy(reduction_archetype{}, pointers, count, shared) } -> std::same_as<bool>;
  { team.move(pointers, shared) } -> std::same_as<bool>;
};

/// Threads that run a protocol with the teams of other ranks.
template <class T>
concept team = loop_team<T> && requires(const T& team, packet* slot, packet word, std::size_t bytes,
                                        poll_archetype poll, int peer) {
  // This thread's index in the team, and the team's index among those of its rank.
  { team.thread() } -> std::same_as<unsigned>;
  { team.threads() } -> std::same_as<unsigned>;
  { team.stripe() } -> std::same_as<unsigned>;
  { team.stripes() } -> std::same_as<unsigned>;

  // A barrier, and a barrier that returns whether every thread voted true.
  team.sync();
  { team.all(true) } -> std::same_as<bool>;

  // Accesses at system scope. With `true` a load acquires and a store releases; with `false` they
  // may be relaxed. A thread keeps up to `batch` loads in flight.
  { T::template load<true>(slot) } -> std::same_as<packet>;
  T::template store<true>(slot, word);
  T::fence();
  requires T::batch >= 1;

  // Wakes peers that sleep until this rank has stored something.
  team.notify();
  // A hint that this stripe's team is now running on every rank.
  team.all_present();
  // Repeats `poll` until it returns `nobody`. False if the communicator fails first.
  { team.wait(poll) } -> std::same_as<bool>;
  // The same after a failure, for at most as long as a peer may take to move `bytes`.
  team.quiesce(poll, bytes);
  // Fails the communicator because `peer` is in another call.
  team.report_mismatch(peer);

  // Calls a functor on this team's side, host or device.
  T::combine(reduction_archetype{}, word, word);
};

/// A team that can also serve channels and plans. Its atomics acquire and release, and apply only
/// to words that no other rank touches.
template <class T>
concept one_sided_team = team<T> && requires(const T& team, packet* own, packet word, int peer) {
  { T::exchange(own, word) } -> std::same_as<packet>;
  { T::fetch_add(own, word) } -> std::same_as<packet>;
  { T::compare_exchange(own, word, word) } -> std::same_as<bool>;
  team.report_departure(peer);
  team.report_misuse(misuse{});
};

}  // namespace plenum::detail
