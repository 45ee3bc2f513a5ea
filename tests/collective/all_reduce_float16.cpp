#include "collective/float_trials.hpp"

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <vector>

TEMPLATE_TEST_CASE("16-bit floats accumulate in float and round once", "", __half, __nv_bfloat16) {
  rig::check_all(rig::float_trials<TestType, float>());
}

TEST_CASE("small terms are not lost beside a large one") {
  EACH_WAY();
  CHECK(rig::reduce_values<__nv_bfloat16>(way, {256, 1, 1, 1, 1}, plenum::sum) ==
        std::vector<float>(5, 260));
}

TEST_CASE("a mean does not overflow on the way") {
  EACH_WAY();
  const std::vector<float> values(4, 60000);
  CHECK(rig::reduce_values<__half>(way, values, plenum::mean) == values);
}

TEST_CASE("pairs of halves reduce component by component") {
  const auto draw = [](rig::random& source) {
    return __floats2half2_rn(static_cast<float>(source() % 999), static_cast<float>(source() % 99));
  };
  const auto sum = [](std::span<const __half2> terms) {
    float low = 0;
    float high = 0;
    for (const __half2& term : terms) {
      low += __low2float(term);
      high += __high2float(term);
    }
    return __floats2half2_rn(low, high);
  };
  rig::check_all({rig::make_trial<__half2>("sum", plenum::sum, draw, sum)});
}
