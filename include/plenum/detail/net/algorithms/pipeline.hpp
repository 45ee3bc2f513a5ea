#pragma once

#include <plenum/detail/net/algorithms/context.hpp>

#include <algorithm>
#include <cstddef>

namespace plenum::detail {

/// Cuts a call into chunks, and overlaps the island's work on two of them with the transfer of the
/// one between. A chunk has four phases, which `Phases` has as members that take its `chunk`:
///
/// - `publish` writes this rank's `staging` area, unless the island reads its input in place.
/// - `combine` reads what the island has published, and writes this rank's `work` area.
/// - `transfer` uses the network, and then writes this rank's `result` area.
/// - `collect` reads those of the island.
///
/// Successive chunks use different halves of each area, so that one barrier a chunk is enough. A
/// peer may still be reading `result` after a call, so nothing writes there before a barrier.
class chunk_pipeline {
 public:
  struct chunk {
    std::size_t first;  ///< The index of its first element in each block.
    std::size_t room;   ///< The most elements of each block that it has.
    std::size_t half;   ///< Where its memory begins in each area.

    segment of(segment block) const { return block.window(first, room); }
  };

  /// A chunk needs `each` bytes of an area for an element, and in the `waiting` area also for
  /// `slack` more. It has at most `most` elements. The result is the same in all islands.
  chunk_pipeline(net_context& call, std::size_t each, std::size_t slack = 0,
                 std::size_t most = SIZE_MAX)
      : call_(call), room_(call.scratch.room_for(each, slack)) {
    if (call.extents.longest() > lesser(room_, most)) {
      room_ = lesser(room_, call.scratch.room_for(each, 0, 2));
    }
    room_ = lesser(room_, most);
  }

  std::size_t room() const { return room_; }
  std::size_t chunks() const {
    return std::max<std::size_t>(1, ceil_div(call_.extents.longest(), room_));
  }
  chunk at(std::size_t index) const {
    return {index * room_, room_, index % 2 * call_.scratch.area_bytes(2)};
  }

  template <class Phases>
  void run(Phases& phases) const {
    const std::size_t last = chunks() - 1;
    phases.publish(at(0));
    call_.island_barrier();
    phases.combine(at(0));
    for (std::size_t index = 0; index <= last; ++index) {
      if (last != 0) {
        call_.executor.begin_overlap();
        if (index != last) phases.publish(at(index + 1));
        call_.island_barrier();
        if (index != 0) phases.collect(at(index - 1));
        if (index != last) phases.combine(at(index + 1));
        call_.executor.end_overlap();
      }
      phases.transfer(at(index));
    }
    call_.island_barrier();
    phases.collect(at(last));
  }

 private:
  net_context& call_;
  std::size_t room_;
};

}  // namespace plenum::detail
