#include "collective/integer_trials.hpp"

#include <cstdint>

TEMPLATE_TEST_CASE("every operation is exact on 8-bit integers", "", std::int8_t, std::uint8_t) {
  rig::check_all(rig::integer_trials<TestType>());
}

TEST_CASE("operations on bool stay true or false") {
  const auto draw = [](rig::random& source) { return source() % 3 != 0; };
  const auto any = rig::left_fold(std::logical_or{});
  const auto all = rig::left_fold(std::logical_and{});
  rig::check_all({rig::make_trial<bool>("sum", plenum::sum, draw, any),
                  rig::make_trial<bool>("maximum", plenum::maximum, draw, any),
                  rig::make_trial<bool>("logical_or", plenum::logical_or, draw, any),
                  rig::make_trial<bool>("product", plenum::product, draw, all),
                  rig::make_trial<bool>("minimum", plenum::minimum, draw, all),
                  rig::make_trial<bool>("logical_and", plenum::logical_and, draw, all),
                  rig::make_trial<bool>("bit_xor", plenum::bit_xor, draw,
                                        rig::left_fold(std::not_equal_to{}))});
}

TEST_CASE("std::byte takes the bitwise operations") {
  const auto draw = [](rig::random& source) { return static_cast<std::byte>(source()); };
  rig::check_all({rig::make_trial<std::byte>("bit_xor", plenum::bit_xor, draw,
                                             rig::left_fold(std::bit_xor{}))});
}
