#include "collective/integer_trials.hpp"

#include <cstdint>

TEMPLATE_TEST_CASE("every operation is exact on 16-bit integers", "", std::int16_t, std::uint16_t) {
  rig::check_all(rig::integer_trials<TestType>());
}
