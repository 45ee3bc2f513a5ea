#pragma once

#include <plenum/bootstrap/rendezvous.hpp>
#include <plenum/communicator/island.hpp>
#include <plenum/core/error.hpp>
#include <plenum/core/ticker.hpp>

#include <memory>
#include <utility>

namespace plenum::detail {

/// Carries a failure between an island and the rest of the job, and hears who is gone. A rank that
/// is gone fails only those who wait for it, since it may simply have finished.
class liaison {
 public:
  liaison(island& mine, std::unique_ptr<lifeline> line)
      : island_(mine), line_(std::move(line)), ticker_([this] { return attend(); }) {}

 private:
  bool attend() {
    health& state = island_.health();
    const bool open = line_->listen([&](int rank) { island_.mark_gone(rank); },
                                    [&](const error& cause) { state.fail(cause); });
    if (!open || !state.failed()) return open;
    line_->tell(state.cause());
    return false;
  }

  island& island_;
  std::unique_ptr<lifeline> line_;
  ticker ticker_;
};

}  // namespace plenum::detail
