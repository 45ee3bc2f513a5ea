#pragma once

#include <plenum/detail/comm/engine.hpp>
#include <plenum/detail/enqueue/deferred_call.hpp>
#include <plenum/detail/enqueue/validate.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace plenum::detail {

/// Whether a group's `later` call must wait for an `earlier` one, even on another stream. Hooks may
/// use any memory, and a rank's copies of inputs share their room.
inline bool depends_on(const deferred_call& later, const deferred_call& earlier) {
  const call& a = earlier.call();
  const call& b = later.call();
  const bool may_share =
      a.passes != nullptr || b.passes != nullptr || (a.needs_input_copy && b.needs_input_copy);
  return (may_share && &earlier.rank() == &later.rank()) || conflict(a, b);
}

/// Runs the calls of a group side by side: each rank's collectives on one side stream, and its
/// messages on another. On one stream, a kernel could wait for a peer's kernel that is queued
/// behind one of another communicator, or of the other kind.
template <class Call>
class concurrent_group {
 public:
  explicit concurrent_group(std::span<Call> calls) : calls_(calls), streams_(count_streams()) {}

  /// False if the calls stay on their own streams.
  bool applies() const noexcept { return streams_ > 1; }

  /// Moves all calls to side streams.
  void fork() {
    for (Call& next : calls_) {
      const auto same = [&](const forked& known) {
        return known.rank == &next.rank() && known.original.stream == next.call().stream &&
               known.original.is_message() == next.call().is_message();
      };
      auto found = std::find_if(forked_.begin(), forked_.end(), same);
      if (found == forked_.end()) {
        stream_handle side = next.rank().local().group_streams()->fork(next.call());
        found = forked_.insert(found, {&next.rank(), next.call(), side});
      }
      next.move_to(found->side, streams_);
    }
  }

  /// Makes the call at `index` wait for the calls on other streams that it depends on.
  void order(std::size_t index) const {
    const Call& later = calls_[index];
    stream_handle awaited = later.call().stream;
    for (const Call& earlier : calls_.first(index)) {
      stream_handle stream = earlier.call().stream;
      if (stream == later.call().stream || stream == awaited || !depends_on(later, earlier)) {
        continue;
      }
      earlier.rank().local().group_streams()->order(stream, later.call().stream);
      awaited = stream;
    }
  }

  /// Makes the calls' own streams wait for the side streams. `attempt` runs each step.
  template <class Attempt>
  void join(const Attempt& attempt) const {
    for (const forked& next : forked_) {
      attempt([&] { next.rank->local().group_streams()->join(next.original); });
    }
  }

 private:
  struct forked {
    rank_state* rank;
    call original;
    stream_handle side;
  };

  /// How many kinds of call there are, on all communicators. It is 0 unless all calls only enqueue,
  /// and each rank's are all in one capture or all outside one.
  unsigned count_streams() const {
    unsigned count = 0;
    for (std::size_t index = 0; index < calls_.size(); ++index) {
      const Call& next = calls_[index];
      if (next.rank().local().group_streams() == nullptr) return 0;
      bool is_new = true;
      // A call is usually like the one before it, so the search goes backwards.
      for (std::size_t other = index; is_new && other-- > 0;) {
        const Call& earlier = calls_[other];
        if (&earlier.rank() == &next.rank() &&
            capture_of(earlier.call()) != capture_of(next.call())) {
          return 0;
        }
        is_new = earlier.rank().communicator_id() != next.rank().communicator_id() ||
                 earlier.call().is_message() != next.call().is_message();
      }
      if (is_new) ++count;
    }
    return count;
  }

  static std::uint64_t capture_of(const call& made) {
    return made.signature.captured ? made.stream_id + 1 : 0;
  }

  std::span<Call> calls_;
  unsigned streams_;
  std::vector<forked> forked_;
};

}  // namespace plenum::detail
