#include "fuzz/target.hpp"

#include <plenum/detail/control/monitor_messages.hpp>
#include <plenum/detail/fault/diagnose.hpp>
#include <plenum/detail/socket/frame_connection.hpp>

#include <sys/socket.h>

#include <optional>
#include <span>
#include <string_view>
#include <utility>

using namespace plenum::detail;

namespace {

/// A connection on which `input` has arrived, and then its end.
connection replay(std::string_view input) {
  static socket_context context;
  int ends[2];
  require(socketpair(AF_UNIX, SOCK_STREAM | socket_flags, 0, ends) == 0, "two sockets");
  connection(context, abstract_address(0), ends[0]).send(std::as_bytes(std::span(input)));
  return {context, abstract_address(0), ends[1]};
}

/// Reads frames as the heartbeats of each rank in turn, and diagnoses the requests among them.
void diagnose_frames(frame_connection conn) {
  job_snapshot all(4);
  for (int rank = 0; const std::optional<frame> next = conn.next(); rank = (rank + 1) % 4) {
    require(next->data.size() <= frame::most_bytes, "a frame within the limit");
    if (next->type == frame::kind::heartbeat && next->as<heartbeat>().history.is_sound()) {
      const auto latest = next->as<heartbeat>();
      all[rank] = {latest.history, static_cast<rank_snapshot::state>(latest.poll_request % 4)};
    } else if (next->type == frame::kind::diagnosis_request) {
      const plenum::error local_error = next->as<diagnosis_request>().local_error.read();
      require(idle_seconds_of(chain_of(local_error, rank, all), all) >= 0, "a time");
      static_cast<void>(disagreement(rank, all).awaits_more_calls());
      require(
          frame::of(with_record(diagnose(local_error, rank, all), all)).failure().code().value() >
              0,
          "a failure");
    } else if (next->type == frame::kind::shrink_decision) {
      const auto decision = shrink_decision::decode(*next, 4);
      require(!name_address(with_default_host(decision.server.address, "::1")).empty(), "a name");
    }
  }
}

void receive_rounds(connection conn) {
  while (const std::optional<frame> next = frame::receive(conn, 256, after(reply_timeout))) {
    if (next->type == frame::kind::failure) {
      require(next->failure().ranks().size() <= 256, "few enough ranks");
    } else {
      require(next->data.size() <= 256, "a round within the limit");
    }
  }
}

template <class Read>
void until_it_ends(const Read& read) {
  try {
    read();
  } catch (const plenum::error& cause) {
    require(cause.code() == plenum::errc::peer_lost, cause.what());
  }
}

}  // namespace

void examine(std::string_view input) {
  until_it_ends([&] { diagnose_frames(frame_connection(replay(input))); });
  until_it_ends([&] { receive_rounds(replay(input)); });
}
