#include "support/gpu.cuh"

#include <cuda/stream_ref>

#include <array>
#include <cstddef>
#include <functional>
#include <vector>

namespace {

using stream_choice = std::function<cudaStream_t(const rig::member&)>;

/// Each rank's call lies between two slow kernels on the stream that it chooses.
void check_stream_order(const rig::way& way, const stream_choice& choose) {
  for (const std::size_t count : {5U, 200'000U}) {
    CAPTURE(count);
    rig::team ranks(4, way.options);
    const auto x = rig::numbered(ranks, count);
    ranks.each([&](rig::member& mine) {
      const rig::array<int>& data = x[mine.index()];
      cudaStream_t stream = choose(mine);
      for (int round = 0; round < 2; ++round) {
        rig::add_late(data, 1, stream, 500'000LL * mine.comm.rank());
        plenum::all_reduce(mine.comm, data, stream);
        rig::add_late(data, 100, stream, 0);
      }
      mine.comm.synchronize(stream);
    });
    CHECK(rig::all_are(x, 4 * (14 + 101) + 100));
  }
}

}  // namespace

TEST_CASE("a call is ordered within its stream, whichever that is") {
  EACH_WAY();
  SECTION("its own") {
    check_stream_order(way, [](const rig::member& mine) { return mine.stream.get(); });
  }
  SECTION("the default") {
    check_stream_order(way, [](const rig::member&) { return cudaStream_t{}; });
  }
  SECTION("the thread's") {
    check_stream_order(way, [](const rig::member&) { return cudaStreamPerThread; });
  }
  SECTION("a different kind on each rank") {
    check_stream_order(way, [](const rig::member& mine) {
      return std::array{cudaStreamPerThread, cudaStreamLegacy, mine.stream.get(),
                        cudaStreamPerThread}[mine.index()];
    });
  }
  SECTION("one for all ranks of a GPU") {
    std::vector<plenum::detail::unique_stream> streams;
    for (int gpu = 0; gpu < rig::gpu_count(); ++gpu) {
      const plenum::detail::device_scope scope(gpu);
      streams.push_back(plenum::detail::make_stream());
    }
    check_stream_order(way, [&](const rig::member& mine) {
      return streams[static_cast<std::size_t>(mine.comm.device())].get();
    });
  }
}

TEST_CASE("calls take effect in the order issued, whatever their streams") {
  EACH_WAY();
  rig::team ranks(3, way.options);
  const auto x = rig::numbered(ranks, GENERATE(as<std::size_t>{}, 5, 200'000));
  ranks.each([&](rig::member& mine) {
    const rig::array<int>& data = x[mine.index()];
    {
      const auto short_lived = plenum::detail::make_stream();
      rig::add_late(data, 1, short_lived.get(), 5'000'000);
      plenum::all_reduce(mine.comm, data, short_lived);
    }
    plenum::all_reduce(mine.comm, data, cuda::stream_ref(mine.stream.get()));
    plenum::all_reduce(mine.comm, data, cudaStreamPerThread);
    mine.comm.synchronize();
  });
  CHECK(rig::all_are(x, 9 * 3 * 3));
}

TEST_CASE("a call leaves the current GPU and CUDA's last error alone") {
  EACH_WAY();
  rig::team ranks(3, way.options);
  const auto x = rig::numbered(ranks, 5);
  rig::cuda(cudaSetDevice(0));
  plenum::group([&] {
    for (rig::member& mine : ranks) plenum::all_reduce(mine.comm, x[mine.index()]);
  });
  for (const rig::member& mine : ranks) mine.comm.synchronize();

  int device = -1;
  CHECK(cudaPeekAtLastError() == cudaSuccess);
  rig::cuda(cudaGetDevice(&device));
  CHECK(device == 0);
  CHECK(ranks[2].comm.device() == 2 % rig::gpu_count());
  CHECK(rig::all_are(x, 6));
}

TEST_CASE("host() has the same ranks, and fails with its device communicator") {
  rig::team ranks(3, {});
  std::vector<std::array<int, 1>> x(3);
  ranks.each([&](rig::member& mine) {
    x[mine.index()] = {mine.comm.host().rank() + 1};
    plenum::all_reduce(mine.comm.host(), x[mine.index()]);
  });
  CHECK(x == std::vector(3, std::array{6}));
  ranks[1].comm.abort();
  CHECK(ranks[0].comm.host().status() == plenum::errc::aborted);
}

TEST_CASE("a CUDA error on one rank fails the communicator for all, and names the rank") {
  EACH_WAY();
  rig::team ranks(2, way.options);
  cudaStream_t stream = ranks[1].stream.get();
  rig::cuda(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed));
  const rig::outcome got = rig::outcome::of([&] { ranks[1].finish(); });
  cudaGraph_t graph = nullptr;
  plenum::detail::ignore(cudaStreamEndCapture(stream, &graph));

  CHECK(got == rig::failure{plenum::errc::cuda, "rank 1: CUDA failed to finish a stream"});
  CHECK(got.ranks == std::vector{1});
  CHECK(ranks[0].comm.status() == plenum::errc::cuda);
}
