#define PLENUM_TRACE_KERNELS 1

#include "plan/own_plans.hpp"
#include "support/catch.hpp"

#include <plenum/collective/all_reduce.hpp>
#include <plenum/collective/barrier.hpp>
#include <plenum/collective/broadcast.hpp>
#include <plenum/communicator/buffer.hpp>
#include <plenum/communicator/create.hpp>
#include <plenum/detail/init/in_process.cuh>
#include <plenum/plan/plan.cuh>

#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <string>

TEST_CASE("kernels add their steps to a trace, within the time of their calls") {
  const std::string path =
      std::filesystem::temp_directory_path() / ("plenum" + std::to_string(getpid()));
  setenv("PLENUM_TRACE", path.c_str(), 1);  // NOLINT(concurrency-mt-unsafe)
  using communicator = plenum::communicator<plenum::device_space, plenum::transport::p2p>;
  const auto microseconds = [] {
    return static_cast<double>(plenum::detail::timeline::now()) / 1000;
  };
  constexpr double clock_error = 100;
  double began = 0;
  double ended = 0;
  const plenum::plan plan = own_plans::packet_all_reduce(2, plenum::sum);
  const auto body = [&](communicator& comm) {
    plenum::buffer<float, plenum::device_space> x(comm, 1 << 22);
    if (comm.rank() == 0) began = microseconds() - clock_error;
    plenum::barrier(comm.host());
    for (int i = 0; i < 10; ++i) plenum::all_reduce(comm, x);
    plenum::broadcast(comm, x, 0);
    plenum::execute(comm, plan, plenum::device_span(x.data(), 64),
                    plenum::device_span(x.data() + 64, 64));
    comm.synchronize();
    plenum::barrier(comm.host());
    if (comm.rank() == 0) ended = microseconds() + clock_error;
  };
  plenum::spawn<communicator>(2, body, {.launch = plenum::launch::kernel_per_rank});

  std::map<std::string, int> steps{
      {"reduce", 0}, {"copy", 0}, {"wait for rank", 0}, {"instruction", 0}};
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    const std::size_t time = line.find("\"ts\":");
    if (time == std::string::npos || line.find("\"tid\":1677") == std::string::npos) continue;
    const double when = std::stod(line.substr(time + 5));
    CHECK((when > began && when < ended));
    for (auto& [name, seen] : steps) seen += line.find('"' + name) != std::string::npos ? 1 : 0;
  }
  unlink(path.c_str());
  CHECK(steps["reduce"] >= 20);
  CHECK(steps["copy"] > 0);
  CHECK(steps["wait for rank"] > 0);
  CHECK(steps["instruction"] > 0);
}
