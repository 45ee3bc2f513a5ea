#include "collective/float_trials.hpp"

#include <cuda_fp8.h>

#include <limits>
#include <vector>

TEMPLATE_TEST_CASE("8-bit floats accumulate in float and round once", "", __nv_fp8_e4m3,
                   __nv_fp8_e5m2) {
  rig::check_all(rig::float_trials<TestType, float>());
}

TEST_CASE("a sum of 8-bit floats saturates") {
  EACH_WAY();
  CHECK(rig::reduce_values<__nv_fp8_e4m3>(way, {448, 448}, plenum::sum) ==
        std::vector<float>(2, 448));
  CHECK(rig::reduce_values<__nv_fp8_e5m2>(way, {-57344, -57344}, plenum::sum) ==
        std::vector<float>(2, -57344));
}
