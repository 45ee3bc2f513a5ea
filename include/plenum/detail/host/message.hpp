#pragma once

#include <plenum/core/error.hpp>
#include <plenum/core/peers.hpp>
#include <plenum/core/stats.hpp>
#include <plenum/detail/call/call.hpp>
#include <plenum/detail/call/signature.hpp>
#include <plenum/detail/host/message_link.hpp>
#include <plenum/detail/util/range_index.hpp>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <optional>
#include <string>

namespace plenum::detail {

/// A send, a receive or a probe on the host, from its start to its end. It must stay in place, and
/// its call alive, until it `has_ended()`.
struct host_message {
  enum class state : std::uint8_t { pending, done, failed };

  const detail::call* call = nullptr;
  bool is_probe = false;
  std::atomic<state> outcome = state::pending;
  stats result;

  // The rest belongs to the `message_protocol`.
  int peer = any_source;  ///< A receive from any source learns it when it is matched.
  std::byte* buffer = nullptr;
  std::size_t bytes = 0;
  std::size_t moved = 0;
  std::uint32_t offer = 0;
  const std::byte* source = nullptr;  ///< The sender's buffer, if this receive reads it in place.
  std::shared_ptr<const std::byte> mapping;  ///< The same, if it is in a `buffer`.
  std::int64_t began = 0;

  // Its places among the `pending_messages`.
  std::list<host_message*>::iterator place;
  std::optional<range_index<const host_message*>::place> indexed;

  bool has_ended() const noexcept {
    return outcome.load(std::memory_order_acquire) != state::pending;
  }

  /// Whether this receive or probe selects a message.
  bool selects(int sender, const signature& sent) const noexcept {
    return (call->peer == sender || call->peer == any_source) &&
           (call->signature.any_tag || call->signature.root == sent.root);
  }

  /// "a receive of 3 x int32 with tag{1} from rank 2"
  std::string describe() const {
    const signature& own = call->signature;
    const std::string what =
        is_probe ? "a probe"
                 : concat(call->sends ? "a send of " : "a receive of ",
                          call->resize != nullptr ? "some" : concat(own.count, " x"), " ",
                          name_element(own));
    return concat(what, own.any_tag ? " with any tag" : concat(" with tag{", own.root, "}"),
                  call->sends ? " to " : " from ",
                  call->peer == any_source ? "any rank" : concat("rank ", call->peer));
  }
};

}  // namespace plenum::detail
