#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/call/call.hpp>
#include <plenum/detail/comm/rank.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/detail/util/table.hpp>

#include <algorithm>
#include <cstddef>
#include <span>

namespace plenum::detail {

/// Gives calls whose inputs would be overwritten a copy to read instead.
class input_copies {
 public:
  static bool are_needed(std::span<const issued_call> calls) {
    return std::any_of(calls.begin(), calls.end(),
                       [](const issued_call& next) { return next.call->needs_input_copy; });
  }

  [[gnu::noinline]] explicit input_copies(std::span<const issued_call> calls)
      : calls_(static_cast<int>(calls.size())), issued_(calls_.size()) {
    for (std::size_t done = 0; done < calls.size();) {
      const std::span mine = first_ranks_calls(calls.subspan(done));
      try {
        copy(mine, static_cast<int>(done));
      } catch (const error& cause) {
        mine.front().rank->error_state().fail(cause);  // its peers may have called already
        throw;
      }
      done += mine.size();
    }
  }

  std::span<const issued_call> calls() const { return issued_; }

 private:
  static std::size_t room_for(const call& request) {
    return request.needs_input_copy ? round_up(request.used_input_bytes, 256) : 0;
  }

  void copy(std::span<const issued_call> mine, int index) {
    rank_state& rank = *mine.front().rank;
    std::size_t bytes = 0;
    for (const issued_call& next : mine) bytes += room_for(*next.call);
    std::byte* room = rank.room_for_inputs(bytes);
    for (const issued_call& next : mine) {
      call& redirected = calls_[index] = *next.call;
      issued_[index++] = {&rank, &redirected};
      if (room_for(redirected) == 0) continue;
      rank.local().copy_input(*next.call, room);
      redirected.buffers.input = room;
      redirected.input_bytes = redirected.used_input_bytes;
      room += room_for(redirected);
    }
  }

  table<call> calls_;
  table<issued_call> issued_;
};

}  // namespace plenum::detail
