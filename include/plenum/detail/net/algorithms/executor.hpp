#pragma once

#include <plenum/detail/call/exchange_job.hpp>
#include <plenum/detail/call/extents.hpp>
#include <plenum/detail/call/fold_job.hpp>
#include <plenum/detail/call/offered_data.hpp>

#include <cstddef>
#include <cstdint>

namespace plenum::detail {

struct net_context;

/// Which ranks of an island let the others read their inputs in place.
struct input_offers {
  const std::uintptr_t* inputs = nullptr;  ///< See `offered_data`.
  bool includes_own = false;
};

/// The operations from which the algorithms between islands are built. They take effect in order:
/// immediately on the host, and in a kernel on a device.
class executor {
 public:
  executor() = default;
  executor(const executor&) = delete;
  executor& operator=(const executor&) = delete;
  virtual ~executor() = default;

  virtual void copy(std::byte* to, const std::byte* from, std::size_t bytes) = 0;
  virtual void fold(const fold_job& job) = 0;

  /// Offers this rank's input if the island can read it in place. All its ranks call this together.
  /// Fetches and folds may use the result after the next barrier, and another barrier must follow
  /// the last of them.
  virtual input_offers offer_input(const net_context& /*call*/) { return {}; }

  /// An executor that learns of the offers only as the call runs must resolve the source then.
  virtual void fetch(const fetch_job& job) {
    const auto [to, from, bytes] = job.resolve();
    copy(to, from, bytes);
  }

  /// Every rank must call this in every collective, even with no peer, so that all ranks count the
  /// same calls. The first exchange of a collective must not set `compares_lengths`.
  virtual void exchange(const exchange_job& job) = 0;

  /// A barrier for the island, after which its ranks see each other's earlier writes.
  virtual void island_barrier() = 0;

  /// The copies, folds and barriers between these two calls may run while the next exchange is on
  /// the network. They then end before that exchange stores anything.
  virtual void begin_overlap() {}
  virtual void end_overlap() {}

  /// Sends every block of a `_v` call to its receiver, and returns true, if this executor cannot
  /// know the `longest()` block of the island beforehand.
  virtual bool delivers_blocks(net_context& /*call*/) { return false; }
};

}  // namespace plenum::detail
