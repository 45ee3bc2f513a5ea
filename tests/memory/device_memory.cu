#include "support/gpu.cuh"

#include <thrust/device_vector.h>
#include <thrust/host_vector.h>
#include <thrust/universal_vector.h>

#include <cstddef>
#include <span>
#include <vector>

using plenum::device_space;
using plenum::host_space;

static_assert(plenum::buffer_in<thrust::device_vector<int>, device_space>);
static_assert(!plenum::buffer_in<thrust::device_vector<int>, host_space>);
static_assert(plenum::buffer_in<thrust::host_vector<int>, host_space>);
static_assert(!plenum::buffer_in<thrust::host_vector<int>, device_space>);
static_assert(plenum::buffer_in<thrust::universal_vector<int>, device_space>);
static_assert(plenum::buffer_in<thrust::universal_vector<int>, host_space>);

TEST_CASE("plain, pooled, managed and pinned memory mix in one call") {
  EACH_WAY();
  const std::size_t count = GENERATE(as<std::size_t>{}, 7, 300'001);
  const std::size_t bytes = count * sizeof(int);
  std::vector<std::vector<int>> values(4);
  rig::team(4, way.options).each([&](rig::member& mine) {
    int* x = nullptr;
    switch (mine.index()) {
      case 0: rig::cuda(cudaMalloc(&x, bytes)); break;
      case 1: rig::cuda(cudaMallocAsync(&x, bytes, cudaStreamPerThread)); break;
      case 2: rig::cuda(cudaMallocManaged(&x, bytes)); break;
      default: rig::cuda(cudaMallocHost(&x, bytes));
    }
    std::vector<int>& host = values[mine.index()] = std::vector(count, mine.comm.rank() + 1);
    rig::transfer(x, host.data(), bytes);
    mine.all_reduce(plenum::device_span(x, count));
    mine.finish();
    rig::transfer(host.data(), x, bytes);
    rig::cuda(mine.index() == 3 ? cudaFreeHost(x) : cudaFree(x));
  });
  const bool right = values == std::vector(4, std::vector(count, 10));
  CHECK(right);
}

TEST_CASE("Thrust vectors are buffers, and may be freed straight after a call") {
  EACH_WAY();
  std::vector<int> last(3);
  plenum::spawn<rig::communicator>(
      3,
      [&](rig::communicator& comm) {
        thrust::device_vector<int> out(100'000, -1);
        plenum::all_reduce(comm, thrust::device_vector<int>(out.size(), comm.rank() + 1), out);
        last[static_cast<std::size_t>(comm.rank())] = out.back();
      },
      way.options);
  CHECK(last == std::vector(3, 6));
}

TEST_CASE("pageable memory works where the GPU can reach it, and is refused elsewhere") {
  rig::team ranks(1, {});
  const std::vector<int> x{1, 2, 3, 4};
  std::vector<int> y(4, -1);
  const auto result = rig::outcome::of([&] {
    ranks[0].all_reduce(std::span(x), std::span(y));
    ranks[0].finish();
  });
  if (rig::can_use_pageable_memory()) {
    CHECK(y == x);
  } else {
    CHECK(result == rig::refusal("not device memory"));
  }
  const std::span freed(reinterpret_cast<int*>(rig::allocate(ranks[0], 64 << 20).get()), 4);
  CHECK(rig::outcome::of([&] { ranks[0].all_reduce(freed); }) == rig::refusal("not device memory"));
  CHECK(!ranks[0].comm.status());
}
