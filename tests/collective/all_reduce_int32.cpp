#include "collective/integer_trials.hpp"

#include <cstdint>

TEMPLATE_TEST_CASE("every operation is exact on 32-bit integers", "", std::int32_t, std::uint32_t) {
  rig::check_all(rig::integer_trials<TestType>());
}

TEST_CASE("words that look like flags arrive unchanged") {
  // Steps and calls are numbered from 1, and a rank that aborts poisons its flags with all ones.
  const auto draw = [](rig::random& source) {
    return static_cast<std::uint32_t>(source() % 40 - 4);
  };
  rig::check_all({rig::make_trial<std::uint32_t>("bit_xor", plenum::bit_xor, draw,
                                                 rig::left_fold(std::bit_xor{}))});
}
