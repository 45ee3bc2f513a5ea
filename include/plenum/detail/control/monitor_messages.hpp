#pragma once

#include <plenum/detail/bootstrap/child_rendezvous.hpp>
#include <plenum/detail/fault/flight_recorder.hpp>
#include <plenum/detail/fault/membership.hpp>
#include <plenum/detail/util/serialized_error.hpp>

#include <cstdint>

// What the frames of the mesh hold.

namespace plenum::detail {

/// Where a rank stands in a `shrink`.
struct shrink_vote {
  enum class stage : std::uint32_t {
    none,
    asking,
    built,     ///< It has joined the communicator that it was invited to.
    kept,      ///< It has been told to keep that.
    left_out,  ///< As the hub, by itself.
    evicted,   ///< Left out by another, and so not to be the hub either.
  };

  stage reached = stage::none;
  std::uint32_t turn = 0;  ///< Rises with every plea, so that none is answered twice.
  std::uint64_t invitation = 0;
  detail::membership_id membership_id;
  std::uint64_t lost = 0;  ///< How many of them it knows to be gone.
  double timeout_seconds = 0;

  bool waits() const noexcept { return reached == stage::asking || reached == stage::built; }
  bool is_out() const noexcept { return reached >= stage::left_out; }
};

struct heartbeat {
  std::uint64_t asks = 0;     ///< The number of the sender's roll call, if it holds one.
  std::uint64_t answers = 0;  ///< That of the receiver's.
  detail::shrink_vote shrink_vote;
  call_history said{};
};

/// A rank asks the hub to judge a suspicion. Without an error code, it asks for the flight record.
struct diagnosis_request {
  std::uint64_t ticket = 0;
  double timeout_seconds = 0;
  serialized_error local_error{};
};

/// The hub's answer, unless that is a failure.
struct diagnosis_reply {
  std::uint64_t ticket = 0;
  double still_seconds = 0;
  char record[sizeof(serialized_error::record)] = {};
};

/// The hub's answer to a plea.
struct shrink_decision {
  enum class order : std::uint32_t { attend, keep, stay_out };

  order says = order::attend;
  std::uint32_t turn = 0;
  std::int32_t rank = 0;
  std::int32_t size = 0;
  std::uint64_t invitation = 0;
  child_rendezvous<true> place = {};
};

}  // namespace plenum::detail
