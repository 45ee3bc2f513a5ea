#pragma once

#include <plenum/detail/bootstrap/child_rendezvous.hpp>
#include <plenum/detail/fault/flight_recorder.hpp>
#include <plenum/detail/fault/membership.hpp>
#include <plenum/detail/util/serialized_error.hpp>

#include <cstdint>

// The payloads of the control network's frames.

namespace plenum::detail {

/// How far a rank has come in a `shrink`.
struct shrink_vote {
  enum class stage : std::uint32_t {
    none,
    asking,    ///< It waits for an invitation.
    built,     ///< It has joined the communicator that it was invited to.
    kept,      ///< It has been told to keep that communicator.
    left_out,  ///< It is the coordinator, and has excluded itself.
    evicted,   ///< Another rank has excluded it, so it must not become the coordinator.
  };

  stage reached = stage::none;
  std::uint32_t turn = 0;  ///< Rises with every vote, so that none is answered twice.
  std::uint64_t invitation = 0;
  detail::membership_id membership_id;
  std::uint64_t lost = 0;  ///< How many of the intended survivors it knows to be gone.
  double timeout_seconds = 0;

  bool waits() const noexcept { return reached == stage::asking || reached == stage::built; }
  bool is_out() const noexcept { return reached >= stage::left_out; }
};

struct heartbeat {
  std::uint64_t poll_request = 0;  ///< The number of the sender's status poll, or 0.
  std::uint64_t poll_reply = 0;    ///< The number of the poll that this answers, or 0.
  detail::shrink_vote shrink_vote;
  call_history history{};
};

/// Asks the coordinator for the root cause of `local_error`. If that has no error code, it asks for
/// the flight record instead.
struct diagnosis_request {
  std::uint64_t request_id = 0;
  double timeout_seconds = 0;
  serialized_error local_error{};
};

/// The coordinator's reply. If it finds a real failure, it sends a `failure` frame instead.
struct diagnosis_reply {
  std::uint64_t request_id = 0;
  double idle_seconds = 0;
  char record[sizeof(serialized_error::record)] = {};
};

/// The coordinator's reply to a `shrink_vote`.
struct shrink_decision {
  enum class order : std::uint32_t { join, keep, exclude };

  order action = order::join;
  std::uint32_t turn = 0;
  std::int32_t rank = 0;
  std::int32_t size = 0;
  std::uint64_t invitation = 0;
  child_rendezvous server = {};
};

}  // namespace plenum::detail
