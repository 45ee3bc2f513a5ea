#define PLENUM_TRACE_KERNELS 1

#include "support/catch.hpp"

#include <plenum/collective/all_reduce.hpp>
#include <plenum/collective/barrier.hpp>
#include <plenum/communicator/buffer.hpp>
#include <plenum/communicator/device_backend.cuh>
#include <plenum/communicator/local.hpp>

#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>

TEST_CASE("kernels add their waits and reductions to a trace, within the time of their calls") {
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
  const auto body = [&](communicator& comm) {
    plenum::buffer<float, plenum::device_space> x(comm, 1 << 22);
    if (comm.rank() == 0) began = microseconds() - clock_error;
    plenum::barrier(comm.host());
    for (int i = 0; i < 10; ++i) plenum::all_reduce(comm, x);
    comm.synchronize();
    plenum::barrier(comm.host());
    if (comm.rank() == 0) ended = microseconds() + clock_error;
  };
  plenum::spawn<communicator>(2, body, {.launch = plenum::launch::kernel_per_rank});

  int reductions = 0;
  int waits = 0;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    const std::size_t time = line.find("\"ts\":");
    if (time == std::string::npos || line.find("\"tid\":1677") == std::string::npos) continue;
    const double when = std::stod(line.substr(time + 5));
    CHECK((when > began && when < ended));
    reductions += line.find("\"reduce\"") != std::string::npos ? 1 : 0;
    waits += line.find("\"wait for rank") != std::string::npos ? 1 : 0;
  }
  unlink(path.c_str());
  CHECK(reductions >= 20);
  CHECK(waits > 0);
}
