#include "support/catch.hpp"

#include <plenum/op/operation.hpp>

#include <cmath>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <string>
#include <utility>

namespace {

struct point {
  int x;
  int y;
};

struct copied_by_hand {
  copied_by_hand(const copied_by_hand& other);
};

template <const auto& Op, class T>
constexpr bool applies = plenum::operation<std::remove_cvref_t<decltype(Op)>, T>;

template <class T, class Op>
std::string signed_as(const Op& /*op*/) {
  plenum::detail::signature call{.count = 3,
                                 .collective = plenum::detail::collective_code::all_reduce};
  plenum::detail::sign_types<T, Op>(call);
  return to_string(call);
}

}  // namespace

template <>
inline constexpr bool plenum::enable_element<copied_by_hand> = true;

static_assert(plenum::element<point> && plenum::element<std::pair<int, point>>);
static_assert(plenum::element<copied_by_hand>);
static_assert(!plenum::element<std::string> && !plenum::element<std::pair<int, std::string>>);

static_assert(applies<plenum::mean, int> && applies<plenum::sum, std::complex<double>>);
static_assert(!applies<plenum::bit_xor, float> && !applies<plenum::mean, bool>);
static_assert(!applies<plenum::minimum, std::complex<float>> && !applies<plenum::sum, point>);
static_assert(!applies<plenum::sum, std::byte>);
static_assert(plenum::operation<std::plus<>, float> && !plenum::operation<std::plus<int>, float>);

TEST_CASE("a signature tells built-in types and operations apart, and a user's by size") {
  const auto keep_left = [](point a, point /*b*/) { return a; };
  CHECK(signed_as<std::int16_t>(plenum::minimum) == "all_reduce(3 x int16, minimum)");
  CHECK(signed_as<unsigned long>(std::bit_xor{}) == "all_reduce(3 x uint64, bit_xor)");
  CHECK(signed_as<std::complex<float>>(plenum::commutative(std::plus{})) ==
        "all_reduce(3 x complex<float>, sum)");
  CHECK(signed_as<point>(keep_left) == "all_reduce(3 x a type of 8 bytes, a functor of 1 bytes)");
  CHECK(signed_as<point>(plenum::commutative(keep_left)) != signed_as<point>(keep_left));
}

TEST_CASE("a built-in operation commutes on numbers, and on a user's type only if declared to") {
  const auto commutes = []<class T, class Op>(T /*element*/, const Op& /*op*/) {
    plenum::detail::signature call;
    plenum::detail::sign_types<T, Op>(call);
    return call.commutes();
  };
  CHECK(commutes(1.0F, plenum::product));
  CHECK(!commutes(point{}, plenum::product));
  CHECK(!commutes(point{}, std::multiplies{}));
  CHECK(commutes(point{}, plenum::commutative(plenum::product)));
  CHECK(signed_as<point>(plenum::commutative(plenum::product)) ==
        "all_reduce(3 x a type of 8 bytes, commutative(product))");
}

TEST_CASE("minimum and maximum let a NaN win, and order the zeros") {
  constexpr double nan = std::numeric_limits<double>::quiet_NaN();
  CHECK(std::isnan(plenum::minimum(nan, 1.0)));
  CHECK(std::isnan(plenum::minimum(1.0, nan)));
  CHECK(std::isnan(plenum::maximum(nan, 1.0)));
  CHECK(std::isnan(plenum::maximum(1.0, nan)));
  CHECK(std::signbit(plenum::minimum(0.0, -0.0)));
  CHECK(!std::signbit(plenum::maximum(-0.0, 0.0)));
}
