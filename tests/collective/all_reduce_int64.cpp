#include "collective/integer_trials.hpp"

#include <cstdint>

TEMPLATE_TEST_CASE("every operation is exact on 64-bit integers", "", std::int64_t, std::uint64_t) {
  rig::check_all(rig::integer_trials<TestType>());
}
