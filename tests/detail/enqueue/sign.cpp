#include "support/rig.hpp"

#include <plenum/channel/channel.hpp>
#include <plenum/collective/all_reduce.hpp>

#include <array>
#include <complex>
#include <cstdint>
#include <cstring>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>

namespace sign_tests {

using plenum::detail::sign_init;
using plenum::detail::signature;

struct point {
  int x;
  int y;
};

struct keep_left {
  template <class T>
  T operator()(const T& a, const T& /*b*/) const {
    return a;
  }
};

struct padded {
  char letter;
  long double number;
  const void* pointer;
  short few[3];
};

float least(float a, float b) { return a < b ? a : b; }
float greatest(float a, float b) { return a < b ? b : a; }

template <bool Least>
float by_reference(const float& a, const float& b) noexcept {
  return Least ? least(a, b) : greatest(a, b);
}

template <class T, class Op>
signature signed_as(const Op& op) {
  signature call{.count = 3, .collective = plenum::detail::all_reduce_collective.id()};
  plenum::detail::sign_types<T>(call, op);
  return call;
}

/// Runs `first` on rank 0 and `second` on rank 1, and returns the outcome of rank 1.
rig::outcome outcome_of_pair(const std::function<void(rig::communicator&)>& first,
                             const std::function<void(rig::communicator&)>& second) {
  rig::team ranks(2, rig::ways().front().options);
  return ranks.outcomes(
      [&](rig::member& mine) { (mine.index() == 0 ? first : second)(mine.comm); })[1];
}

template <class T, class Op>
auto reducing(Op op) {
  return [op](rig::communicator& comm) { plenum::all_reduce(comm, std::array<T, 1>(), op); };
}

rig::failure mismatch(std::string_view text) { return {plenum::errc::mismatch, text}; }

TEST_CASE("a signature names its types") {
  CHECK(to_string(signed_as<std::int16_t>(plenum::minimum)) == "all_reduce(3 x int16, minimum)");
  CHECK(to_string(signed_as<unsigned long>(std::bit_xor{})) == "all_reduce(3 x uint64, bit_xor)");
  CHECK(to_string(signed_as<std::complex<float>>(plenum::commutative(std::plus{}))) ==
        "all_reduce(3 x complex<float>, sum)");
  CHECK(to_string(signed_as<point>(keep_left{})) ==
        "all_reduce(3 x sign_tests::point, sign_tests::keep_left)");
  CHECK(to_string(signed_as<point>(plenum::commutative(plenum::product))) ==
        "all_reduce(3 x sign_tests::point, commutative(product))");
  CHECK(signed_as<point>(plenum::commutative(keep_left{})) != signed_as<point>(keep_left{}));
}

TEST_CASE("a built-in operation commutes on numbers, and on a user's type only if declared to") {
  CHECK(signed_as<float>(plenum::product).commutes());
  CHECK(!signed_as<point>(plenum::product).commutes());
  CHECK(!signed_as<point>(std::multiplies{}).commutes());
  CHECK(signed_as<point>(plenum::commutative(plenum::product)).commutes());
}

TEST_CASE("functors of one size are told apart") {
  const auto lower = [](float a, float b) { return least(a, b); };
  const auto higher = [](float a, float b) { return greatest(a, b); };
  CHECK(!outcome_of_pair(reducing<float>(lower), reducing<float>(lower)).code);
  CHECK(outcome_of_pair(reducing<float>(lower), reducing<float>(higher)) ==
        mismatch("all ranks must pass the same functor"));
  CHECK(!outcome_of_pair(reducing<float>(least), reducing<float>(least)).code);
  CHECK(outcome_of_pair(reducing<float>(least), reducing<float>(greatest)) ==
        mismatch("a functor with digest"));

  using function = std::function<float(float, float)>;
  CHECK(signed_as<float>(function(least)) == signed_as<float>(function(least)));
  CHECK(signed_as<float>(function(least)) != signed_as<float>(function(greatest)));
  CHECK(signed_as<float>(function(lower)) != signed_as<float>(function(higher)));
  CHECK(signed_as<float>(function(by_reference<true>)) !=
        signed_as<float>(function(by_reference<false>)));
  CHECK(rig::outcome::of([] {
          signed_as<float>(function(+[](double a, double) { return static_cast<float>(a); }));
        }) == rig::refusal("pass the function itself"));
  const auto either = [](bool is_least) {
    return [is_least](float a, float b) { return is_least ? least(a, b) : greatest(a, b); };
  };
  CHECK(signed_as<float>(either(true)) == signed_as<float>(either(true)));
  CHECK(signed_as<float>(either(true)) != signed_as<float>(either(false)));
  CHECK(signed_as<float>(std::ref(least)) != signed_as<float>(std::ref(greatest)));
  CHECK(signed_as<float>(plenum::commutative(least)) !=
        signed_as<float>(plenum::commutative(greatest)));

  const auto over_range = [](float (*op)(float, float)) {
    return [op](rig::communicator& comm) {
      const float one = 1;
      plenum::reduce_range(comm, &one, &one + 1, one, op);
    };
  };
  CHECK(outcome_of_pair(over_range(least), over_range(greatest)) ==
        mismatch("a functor with digest"));
}

TEST_CASE("element types of one size are told apart, in every kind of call") {
  using one = std::array<std::pair<float, int>, 1>;
  using other = std::array<std::pair<int, float>, 1>;
  const rig::failure both = mismatch("1 x std::pair<int, float>");
  CHECK(outcome_of_pair([](auto& comm) { plenum::broadcast(comm, one(), 0); },
                        [](auto& comm) { plenum::broadcast(comm, other(), 0); }) == both);
  CHECK(outcome_of_pair([](auto& comm) { plenum::send(comm, one(), 1); },
                        [](auto& comm) { plenum::recv(comm, other(), 0); }) == both);
  CHECK(outcome_of_pair(
            [](auto& comm) { plenum::channel<one::value_type, plenum::host_space>(comm, 1); },
            [](auto& comm) { plenum::channel<other::value_type, plenum::host_space>(comm, 1); }) ==
        both);
}

TEST_CASE("an init is compared by its value, whatever its padding holds") {
  const auto make = [](int filling, short last) {
    padded value{};
    std::memset(&value, filling, sizeof(value));
    value.letter = 'a';
    value.number = 2;
    value.pointer = nullptr;
    value.few[0] = value.few[1] = 0;
    value.few[2] = last;
    return value;
  };
  CHECK(sign_init(make(0x00, 1)) == sign_init(make(0xff, 1)));
  CHECK(sign_init(make(0x00, 1)) != sign_init(make(0x00, 2)));
  CHECK(sign_init(1.0L) != sign_init(2.0L));
  CHECK(sign_init(std::pair('a', 1.0)) != sign_init(std::pair('a', 2.0)));

  std::optional<int> emptied = 7;
  emptied.reset();
  CHECK(sign_init(emptied) == sign_init(std::optional<int>()));
  CHECK(sign_init(emptied) != sign_init(std::optional(0)));
  std::variant<char, double> narrowed = 0.1;
  narrowed = 'a';
  CHECK(sign_init(narrowed) == sign_init(std::variant<char, double>('a')));

  const auto scanning = [](point init) {
    return [init](rig::communicator& comm) {
      std::array<point, 1> x{};
      plenum::exclusive_scan(comm, x, x, init, keep_left{});
    };
  };
  CHECK(outcome_of_pair(scanning({1, 2}), scanning({1, 3})) == mismatch("an init with digest"));
}

}  // namespace sign_tests
