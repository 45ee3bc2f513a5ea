#pragma once

#include <plenum/detail/enqueue/request_state.hpp>
#include <plenum/detail/host/message.hpp>
#include <plenum/detail/host/pending_messages.hpp>
#include <plenum/detail/util/deadline.hpp>

#include <algorithm>
#include <span>

namespace plenum::detail {

/// Waits until one of `all`, which is not empty, has ended, and returns that one.
///
/// It waits as for one of their messages, which gives it the timeout and the peers' departures, and
/// polls the others meanwhile. A collective times out by itself, on its rank's worker.
inline request_state& wait_for_first(std::span<request_state* const> all) {
  const auto find_ended = [&] {
    return std::ranges::find_if(all, [](request_state* next) { return next->has_ended(false); });
  };
  const auto poll_all = [&] {
    bool has_moved = false;
    for (const request_state* last = nullptr; request_state* const next : all) {
      if (last == nullptr || !next->advances_with(*last)) has_moved = next->poll() || has_moved;
      last = next;
    }
    return has_moved;
  };
  for (const deadline began = after({}); find_ended() == all.end();) {
    const auto lead = std::ranges::find_if(all, &request_state::awaited_message);
    if (lead != all.end()) {
      const auto find_awaited = [&](const pending_messages& /*pending*/) {
        return find_ended() == all.end() ? (*lead)->awaited_message() : nullptr;
      };
      (*lead)->engine().wait(find_awaited, poll_all, true);
      (*lead)->engine().hand_over();
    } else if (!poll_all()) {
      // With only messages to their own ranks left, waiting for any gives the error.
      if (std::ranges::none_of(all, &request_state::is_collective) && find_ended() == all.end()) {
        all.front()->finish(false);
      }
      back_off(began);
    }
  }
  return **find_ended();
}

}  // namespace plenum::detail
