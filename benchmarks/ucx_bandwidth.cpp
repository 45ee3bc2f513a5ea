// ucx_bandwidth BYTES MESSAGES: rank 0 streams messages to rank 1 with blocking `send` and `recv`
// over transport::ucx, and prints MiB/s. ucx_bandwidth.py runs it beside UCX's own benchmark.

#include "job.hpp"

#include <plenum/plenum.hpp>
#include <plenum/transport/ucx.hpp>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdio>
#include <exception>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

using communicator = plenum::communicator<plenum::host_space, plenum::transport::ucx>;

void run(std::size_t bytes, std::size_t messages) {
  auto comm = plenum::from_environment<communicator>();
  if (comm.size() != 2) throw std::invalid_argument("start it as two ranks");
  const bool sends = comm.rank() == 0;
  std::vector<signed char> expected(bytes);
  for (std::size_t i = 0; signed char& next : expected) {
    next = static_cast<signed char>(bench::sample(0, i++));
  }
  std::vector<signed char> memory = expected;
  if (!sends) std::ranges::fill(memory, 99);

  const auto stream = [&](std::size_t count) {
    for (; count != 0; --count) {
      sends ? plenum::send(comm, memory, 1) : plenum::recv(comm, memory, 0);
    }
    plenum::barrier(comm);
  };
  stream(messages / 10 + 1);
  const auto start = std::chrono::steady_clock::now();
  stream(messages);
  const double seconds = bench::microseconds_since(start) / 1e6;
  if (memory != expected) throw std::runtime_error("the data is wrong");
  if (sends) std::printf("%.1f\n", static_cast<double>(messages * bytes) / 0x1p20 / seconds);
}

}  // namespace

int main(int argc, char** argv) {
  try {
    const std::vector<std::string> words(argv + 1, argv + argc);
    if (words.size() != 2) throw std::invalid_argument("usage: ucx_bandwidth BYTES MESSAGES");
    run(std::stoull(words[0]), std::stoull(words[1]));
    return 0;
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "%s\n", failure.what());
    return 1;
  }
}
