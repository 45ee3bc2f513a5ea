#pragma once

#include <plenum/detail/bootstrap/child_rendezvous.hpp>
#include <plenum/detail/fault/flight_recorder.hpp>
#include <plenum/detail/socket/frame.hpp>
#include <plenum/detail/util/rank_set.hpp>
#include <plenum/detail/util/serialized_error.hpp>

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>

// The payloads of the frames that concern one communicator on the control network.

namespace plenum::detail {

/// Sent when a rank's history has changed, and in answer to a status poll.
struct heartbeat {
  std::uint64_t poll_request = 0;  ///< The number of the sender's status poll, or 0.
  std::uint64_t poll_reply = 0;    ///< The number of the poll that this answers, or 0.
  call_history history{};
  char elsewhere[240] = {};  ///< In an answer, its process's waits in other communicators.
};

/// The payload of a `departure` or a `death`. All zeros say that the sender has left and is gone.
struct loss_notice {
  std::uint32_t rank_plus_one = 0;  ///< 0 stands for the sender.
  std::uint8_t is_uncertain = 0;    ///< The rank is lost, but not gone.
  std::uint8_t leaves_you_out = 0;  ///< The sender has gone on without the receiver.
  std::uint16_t unused = 0;

  static std::uint8_t flag(bool value) noexcept { return value ? 1 : 0; }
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

/// A message of a `shrink`: plain `Fields`, then two sets of ranks.
template <frame::kind Kind, class Fields>
struct shrink_message : Fields {
  rank_set ranks = {};
  rank_set gone = {};

  frame encode() const {
    const auto length = static_cast<std::uint32_t>(ranks.bytes().size());
    std::string data(reinterpret_cast<const char*>(static_cast<const Fields*>(this)),
                     sizeof(Fields));
    data.append(reinterpret_cast<const char*>(&length), sizeof(length));
    return {Kind, data + ranks.bytes() + gone.bytes()};
  }

  /// Any frame gives a message, whose sets have only ranks below `size`.
  static shrink_message decode(const frame& message, int size) {
    std::string_view rest = message.data;
    const auto take = [&](std::size_t bytes) {
      const std::string_view part = rest.substr(0, bytes);
      rest.remove_prefix(part.size());
      return frame{Kind, std::string(part)};
    };
    const auto take_set = [&, all = rank_set::all(size)](std::size_t bytes) {
      return rank_set::from_bytes(take(bytes).data) & all;
    };
    shrink_message read{take(sizeof(Fields)).template as<Fields>()};
    read.ranks = take_set(take(sizeof(std::uint32_t)).template as<std::uint32_t>());
    read.gone = take_set(rest.size());
    return read;
  }
};

struct vote_fields {
  enum class stage : std::uint32_t {
    none,
    asking,     ///< It waits for an invitation.
    built,      ///< It has joined the communicator that it was invited to.
    kept,       ///< It has been told to keep that communicator.
    withdrawn,  ///< It will not be in that communicator.
    left_out,   ///< It is the coordinator, and has excluded itself.
    evicted,    ///< Another rank has excluded it, so it must not become the coordinator.
  };

  stage reached = stage::none;
  std::uint32_t turn = 0;  ///< Rises with every vote, so that none is answered twice.
  std::uint64_t invitation = 0;
  std::int64_t coordinator = 0;  ///< The only rank that may answer.
  double timeout_seconds = 0;

  bool waits() const noexcept { return reached == stage::asking || reached == stage::built; }
  bool is_out() const noexcept { return reached >= stage::left_out; }
};

/// How far a rank has come in a `shrink`. `ranks` are the survivors that it asks for.
using shrink_vote = shrink_message<frame::kind::shrink_vote, vote_fields>;

struct decision_fields {
  enum class order : std::uint32_t {
    join,
    keep,
    exclude,  ///< The others go on without the receiver.
    refuse,   ///< The ranks that have voted are no majority.
  };

  order action = order::join;
  std::uint32_t turn = 0;
  std::uint64_t invitation = 0;
  child_rendezvous server = {};
};

/// The coordinator's reply to a `shrink_vote`. `ranks` are those that have voted.
using shrink_decision = shrink_message<frame::kind::shrink_decision, decision_fields>;

}  // namespace plenum::detail
