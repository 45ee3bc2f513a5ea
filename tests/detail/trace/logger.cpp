#include "support/catch.hpp"
#include "support/job.hpp"
#include "support/standard_error.hpp"

#include <plenum/detail/trace/logger.hpp>

#include <cstdlib>
#include <string>
#include <vector>

namespace logger_tests {

using plenum::detail::logger;

namespace {

/// What two ranks on two hosts write to standard error.
std::string log_with(const char* setting) {
  return rig::standard_error_of([&] {
    CHECK(rig::all_succeeded(rig::run_processes({0}, [&](int /*rank*/, rig::common& /*shared*/) {
      setenv("PLENUM_LOG", setting, 1);  // NOLINT(concurrency-mt-unsafe)
      using over_tcp = plenum::communicator<plenum::host_space, plenum::transport::tcp>;
      plenum::spawn<over_tcp>(2, [](over_tcp& comm) {
        std::vector<int> x(10);
        plenum::all_reduce(comm, x);
        plenum::all_reduce(comm, x, plenum::algorithm::ring);
      });
    })));
  });
}

}  // namespace

TEST_CASE("the log says what was chosen and why, and only when asked") {
  CHECK(log_with("").empty());

  const std::string setup = log_with(" On\r\n");
  CHECK(setup.find("plenum[1] rank 1 of 2\n") != std::string::npos);
  CHECK(setup.find("all_reduce") == std::string::npos);

  const std::string calls = log_with("calls");
  CHECK(calls.find("plenum[0] all_reduce(10 x int32, sum) at ") != std::string::npos);
  CHECK(calls.find("over tcp (the cost model's cheapest") != std::string::npos);
  CHECK(calls.find("ring over tcp (the call asks for it)") != std::string::npos);

  CHECK(rig::outcome::of([] { logger::parse("loud"); }) == rig::refusal("off, setup or calls"));
}

}  // namespace logger_tests
