#pragma once

// Jobs of host ranks under each placement.

#include "support/catch.hpp"
#include "support/job.hpp"
#include "support/transports.hpp"

#include <functional>
#include <string>
#include <vector>

namespace rig {

using host_rank = communicator_of<plenum::host_space>;
using host_body = std::function<void(host_rank&, common&)>;

/// `run_job`, compiled once for all bodies.
inline std::vector<outcome> run_on_host(const std::string& places, const host_body& body,
                                        const plenum::options& options = job_options()) {
  return run_job<host_rank>(places, options, body);
}

/// Repeats the test for two ranks as threads, as processes and on two hosts, which it names
/// `places`.
#define EACH_PAIR()                                                                        \
  const std::string places = GENERATE(                                                     \
      filter([](const std::string& next) { return !rig::tests_ucx() || next == "a0 b1"; }, \
             values<std::string>({"a0 a0", "a0 a1", "a0 b1"})));                           \
  CAPTURE(places)

}  // namespace rig
