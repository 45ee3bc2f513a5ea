#include "support/gpu.cuh"
#include "support/trial.hpp"

#include <cuda/functional>
#include <cuda/std/complex>
#include <thrust/complex.h>
#include <thrust/functional.h>

#include <functional>
#include <vector>

namespace {

void reduce_by_lambdas(rig::member& mine, const rig::array<int>& x) {
  const int modulus = 4;
  mine.all_reduce(x, [=] __device__(int a, int b) { return (a + b) % modulus; });
  mine.all_reduce(x, [] __host__ __device__(int a, int b) { return a * b; });
}

}  // namespace

TEST_CASE("other libraries' functors agree with plenum's in one call") {
  EACH_WAY();
  rig::team ranks(4, way.options);
  const auto x = rig::numbered(ranks, 1000);
  ranks.each([&](rig::member& mine) {
    const rig::array<int>& data = x[mine.index()];
    if (mine.index() == 0) mine.all_reduce(data, plenum::sum);
    if (mine.index() == 1) mine.all_reduce(data, std::plus{});
    if (mine.index() == 2) mine.all_reduce(data, cuda::std::plus<int>{});
    if (mine.index() == 3) mine.all_reduce(data, thrust::plus<int>{});
    rig::add_late(data, mine.comm.rank(), mine.stream.get(), 0);
    if (mine.index() < 2) mine.all_reduce(data, plenum::maximum);
    if (mine.index() == 2) mine.all_reduce(data, cuda::maximum{});
    if (mine.index() == 3) mine.all_reduce(data, std::ranges::max);
  });
  CHECK(rig::all_are(x, 13));
}

TEST_CASE("device lambdas are operations") {
  EACH_WAY();
  rig::team ranks(3, way.options);
  const auto x = rig::numbered(ranks, GENERATE(as<std::size_t>{}, 5, 100'000));
  ranks.each([&](rig::member& mine) { reduce_by_lambdas(mine, x[mine.index()]); });
  CHECK(rig::all_are(x, 8));
}

TEMPLATE_TEST_CASE("CUDA's complex numbers are elements", "", thrust::complex<float>,
                   cuda::std::complex<float>) {
  const auto draw = [](rig::random& source) {
    return TestType{static_cast<float>(source() % 9 + 1), static_cast<float>(source() % 9 + 1)};
  };
  rig::check_all(std::vector(1, rig::make_trial<TestType>("product", plenum::product, draw,
                                                          rig::left_fold(std::multiplies{}))));
}
