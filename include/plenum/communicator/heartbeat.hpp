#pragma once

#include <plenum/bootstrap/reunion.hpp>
#include <plenum/communicator/flight_recorder.hpp>
#include <plenum/communicator/party.hpp>
#include <plenum/core/verdict.hpp>

#include <cstdint>

// What the frames of the mesh hold.

namespace plenum::detail {

/// Where a rank stands in a `shrink`.
struct plea {
  enum class stage : std::uint32_t {
    none,
    asking,
    built,     ///< It has joined the communicator that it was invited to.
    kept,      ///< It has been told to keep that.
    left_out,  ///< As the hub, by itself.
    ousted,    ///< Left out by another, and so not to be the hub either.
  };

  stage reached = stage::none;
  std::uint32_t turn = 0;  ///< Rises with every plea, so that none is answered twice.
  std::uint64_t invitation = 0;
  detail::party party;
  std::uint64_t lost = 0;  ///< How many of them it knows to be gone.
  double timeout_seconds = 0;

  bool waits() const noexcept { return reached == stage::asking || reached == stage::built; }
  bool is_out() const noexcept { return reached >= stage::left_out; }
};

struct heartbeat {
  std::uint64_t asks = 0;     ///< The number of the sender's roll call, if it holds one.
  std::uint64_t answers = 0;  ///< That of the receiver's.
  detail::plea plea;
  testimony said{};
};

/// A rank asks the hub to judge a suspicion. Without an error code, it asks for the flight record.
struct petition {
  std::uint64_t ticket = 0;
  double timeout_seconds = 0;
  verdict suspicion{};
};

/// The hub's answer, unless that is a failure.
struct ruling {
  std::uint64_t ticket = 0;
  double still_seconds = 0;
  char record[sizeof(verdict::record)] = {};
};

/// The hub's answer to a plea.
struct summons {
  enum class order : std::uint32_t { attend, keep, stay_out };

  order says = order::attend;
  std::uint32_t turn = 0;
  std::int32_t rank = 0;
  std::int32_t size = 0;
  std::uint64_t invitation = 0;
  reunion<true> place = {};
};

}  // namespace plenum::detail
