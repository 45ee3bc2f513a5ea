#pragma once

#include <plenum/core/config.hpp>
#include <plenum/detail/call/device_counts.hpp>
#include <plenum/detail/call/exchange_job.hpp>
#include <plenum/detail/call/extents.hpp>
#include <plenum/detail/call/fold_job.hpp>
#include <plenum/detail/call/offered_data.hpp>
#include <plenum/detail/protocol/proxy_queue.hpp>

#include <cstddef>
#include <cstdint>
#include <cstring>

// What the host passes to the kernel that runs a collective between islands.

namespace plenum::detail {

/// Some turns of an exchange. Turn i completes piece i - `proxy_queue::slots`, and then submits
/// piece i, in the slot that has just become free.
struct exchange_turns {
  exchange_job job;
  std::size_t first = 0;
  std::size_t end = SIZE_MAX;
};

/// The blocks, in bytes, between a rank and one peer in a `_v` call.
struct peer_blocks {
  peer_extents extents;
  int island_rank = nobody;  ///< The peer's, if it is in this island.
  bool sends = false;
  bool receives = false;
};

/// A `_v` call in which a rank knows only its own counts.
struct delivery_job {
  rank_buffers buffers;
  int rank = 0;
  int island_rank = 0;
  const std::uintptr_t* scratch = nullptr;  ///< The start of each island rank's.
  std::size_t room = 0;                     ///< Its bytes for each island rank; 0 if there is one.
  std::size_t lengths_at = 0;               ///< Where it has the length of each of those blocks.
};

struct net_step {
  enum class kind : std::uint8_t {
    copy,
    fetch,
    fold,
    exchange,
    enter_barrier,
    leave_barrier,
    deposit,  ///< Makes a `copy` once the proxy has sent the last one, and leaves the rest to it.
    deliver,
    read_counts,   ///< Lays out the blocks that are sent, and lists their lengths.
    write_counts,  ///< Lays out the blocks that are received, from the list of theirs.
  };

  /// A whole step is copied to the GPU, so no byte of it is left undefined.
  PLENUM_HOST_DEVICE net_step() : copy{} {
    std::memset(static_cast<void*>(this), 0, sizeof(*this));
  }

  kind what = kind::copy;
  bool opens_call = false;  ///< Whether it makes the call's first request.

  union {
    single_copy copy;
    fetch_job fetch;
    barrier_entry barrier;
    fold_job fold;
    exchange_turns exchange;
    delivery_job delivery;
    device_counts counts;
  };
};

/// What all steps of a rank use.
struct net_memory {
  proxy_view proxy;
  int ranks = 0;

  // These are private, with an entry for each rank of the job.
  peer_blocks* blocks = nullptr;
  std::size_t* sent_lengths = nullptr;
  std::size_t* received_lengths = nullptr;
  std::uintptr_t* offered_inputs = nullptr;  ///< A copy of the proxy's.
};

}  // namespace plenum::detail
