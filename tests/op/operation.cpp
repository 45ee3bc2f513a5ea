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

TEMPLATE_TEST_CASE("minimum and maximum let a NaN win, and order the zeros", "", float, double,
                   long double) {
  constexpr TestType nan = std::numeric_limits<TestType>::quiet_NaN();
  constexpr TestType one = 1;
  constexpr TestType zero = 0;
  CHECK(std::isnan(plenum::minimum(nan, one)));
  CHECK(std::isnan(plenum::minimum(one, nan)));
  CHECK(std::isnan(plenum::maximum(nan, one)));
  CHECK(std::isnan(plenum::maximum(one, nan)));
  CHECK(std::signbit(plenum::minimum(zero, -zero)));
  CHECK(std::signbit(plenum::minimum(-zero, zero)));
  CHECK(!std::signbit(plenum::maximum(zero, -zero)));
  CHECK(!std::signbit(plenum::maximum(-zero, zero)));
}
