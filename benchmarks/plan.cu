// Times an in-place all-reduce plan beside the built-in all-reduce with as many blocks, on floats
// and with a kernel a rank: plan FILE BYTES

#include "../examples/device_support.cuh"

#include <plenum/plan/plan.cuh>

#include <chrono>
#include <cstdlib>
#include <exception>
#include <iostream>
#include <string>

int main(int argc, char** argv) try {
  if (argc != 3) throw std::runtime_error("usage: plan FILE BYTES");
  // Ranks on one GPU need a hardware queue each.
  setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 0);  // NOLINT(concurrency-mt-unsafe)
  const plenum::plan plan = plenum::plan::load(argv[1]);
  const std::size_t count = std::stoul(argv[2]) / sizeof(float);
  const auto compare = [&](plenum::device_communicator& comm) {
    const auto stream = make_stream();
    device_buffer<float> x(comm, count);
    const auto by_plan = [&] { plenum::execute(comm, plan, x, stream.get()); };
    by_plan();
    const double ours = microseconds_in_graph(comm, stream.get(), by_plan);
    const double built_in = microseconds_in_graph(comm, stream.get(), [&] {
      plenum::all_reduce(comm, x, stream.get(), plenum::max_blocks{plan.blocks()});
    });
    if (comm.rank() != 0) return;
    std::cout << plan.name() << ": " << ours << " us, built in: " << built_in << " us, ratio "
              << ours / built_in << '\n';
  };
  plenum::spawn<plenum::device_communicator>(
      plan.ranks(), compare,
      {.timeout = std::chrono::seconds(10), .launch = plenum::launch::kernel_per_rank});
} catch (const std::exception& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
