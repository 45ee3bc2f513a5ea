#include "collective/float_trials.hpp"

#include <complex>
#include <cstddef>
#include <random>
#include <vector>

TEMPLATE_TEST_CASE("every operation gives the left fold of floats", "", float, double) {
  rig::check_all(rig::float_trials<TestType, TestType>());
}

TEMPLATE_TEST_CASE("many ranks get the left fold of floats too", "", float, double) {
  rig::team ranks(7, rig::ways().front().options);
  for (const rig::trial& kind : rig::float_trials<TestType, TestType>()) kind.check(ranks);
}

TEMPLATE_TEST_CASE("complex numbers add, multiply and average", "", float, double) {
  using complex = std::complex<TestType>;
  // Small whole parts, whose products are exact however they are rounded or fused.
  const auto draw = [](rig::random& source) {
    const auto part = [&] { return static_cast<TestType>(static_cast<int>(source() % 15) - 7); };
    return complex{part(), part()};
  };
  const auto sum = rig::left_fold(std::plus{});
  const auto mean = [sum](std::span<const complex> terms) {
    return sum(terms) / static_cast<TestType>(terms.size());
  };
  rig::check_all({rig::make_trial<complex>("sum", plenum::sum, draw, sum),
                  rig::make_trial<complex>("mean", plenum::mean, draw, mean),
                  rig::make_trial<complex>("product", plenum::product, draw,
                                           rig::left_fold(std::multiplies{}))});
}

TEST_CASE("floats get the same bits alone and as part of a longer buffer") {
  EACH_WAY();
  constexpr std::size_t length = 300'001;
  constexpr std::size_t first = 123'457;
  constexpr std::size_t few = 3;
  rig::team ranks(7, way.options);
  std::vector<std::vector<float>> alone(ranks.size());
  std::vector<std::vector<float>> within(ranks.size());
  ranks.each([&](rig::member& mine) {
    rig::random source(mine.index());
    std::vector<float> values(length);
    for (float& value : values) value = std::lognormal_distribution<float>(0, 5)(source);
    const rig::array<float> whole(mine, values);
    const rig::array<float> part(mine, {&values[first], &values[first + few]});
    mine.all_reduce(whole, plenum::reproducible);
    mine.all_reduce(part, plenum::reproducible);
    mine.finish();
    values = whole.read();
    within[mine.index()].assign(&values[first], &values[first + few]);
    alone[mine.index()] = part.read();
  });
  CHECK(alone == within);
}

TEST_CASE("the mean on one rank writes every element") {
  EACH_WAY();
  rig::team ranks(1, way.options);
  const auto draw = [](rig::random& source) { return std::normal_distribution<float>()(source); };
  rig::make_trial<float>("mean", plenum::mean, draw, [](auto terms) {
    return terms[0];
  }).check(ranks, 262'152, rig::placement::aligned, plenum::algorithm::automatic);
}
