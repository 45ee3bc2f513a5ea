#include "support/catch.hpp"
#include "support/typed_job.hpp"

#include <plenum/op/scaled.hpp>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

namespace scaled_tests {
namespace {

using namespace typed_job;
using plenum::scaled;
using plenum::wire;
using rig::expect;

constexpr std::size_t group = 32;

/// Neighbouring groups differ in size by up to 2^20, so that a wrong scale shows.
template <class T>
T input(int rank, std::size_t i) {
  const int exponent = static_cast<int>(conformance::random_bits(0, i / group, 6) % 21) - 10;
  return T(std::ldexp(uniform(rank, i, 5), exponent));
}

template <class T>
held<T> inputs(const member& mine, std::size_t count) {
  return {mine, tabulate(count, [&](std::size_t i) { return input<T>(mine.comm.rank(), i); })};
}

template <class T>
constexpr double rounding = std::same_as<T, float> ? 0x1p-23 : short_float_error;

/// Whether `got` is within the manual's bound of the sum of some ranks' inputs from `first` on.
template <class T, class Code>
bool is_within_bound(std::span<const T> got, std::size_t first, int lowest, int ranks,
                     int quantizations, double factor = 1) {
  for (std::size_t start = 0; start < got.size(); start += group) {
    const std::size_t length = std::min(group, got.size() - start);
    std::vector<double> sums(length);
    double peaks = 0;
    for (int rank = lowest; rank < lowest + ranks; ++rank) {
      double peak = 0;
      for (std::size_t i = 0; i < length; ++i) {
        const double term = exact(input<T>(rank, first + start + i)) * factor;
        sums[i] += term;
        peak = std::max(peak, std::abs(term));
      }
      peaks += peak;
    }
    const double bound = peaks * (quantizations * code_error<Code> * 1.0001 + rounding<T>);
    for (std::size_t i = 0; i < length; ++i) {
      if (!(std::abs(exact(got[start + i]) - sums[i]) <= bound)) return false;
    }
  }
  return true;
}

template <class T, class Code>
void check_all_reduce(const member& mine, const arrangement& where, std::size_t count) {
  const held x = inputs<T>(mine, count);
  const plenum::stats done = CALL(mine, all_reduce, x, wire<scaled<Code>>);
  mine.finish();
  expect(is_within_bound<T, Code>(x.read(), 0, 0, 3, where.has_one_island() ? 2 : 3), "the sums");
  expect_same_on_all(mine, x.read());
  expect(!where.has_own_kernels() || !where.has_one_island() || done.launches == 1, "one launch");
}

template <class T, class Code>
void check_blocks(const member& mine, const arrangement& where, std::size_t count) {
  const int me = mine.comm.rank();
  const std::size_t own = static_cast<std::size_t>(me) * count;
  const held all = inputs<T>(mine, 3 * count);
  const held out(mine, std::vector(count, T(99.0F)));
  CALL(mine, reduce_scatter, all, out, wire<scaled<Code>>, plenum::mean);
  mine.finish();
  expect(is_within_bound<T, Code>(out.read(), own, 0, 3, where.has_one_island() ? 2 : 3, 1.0 / 3),
         "the means of a block");

  CALL(mine, all_gather, std::span(all.data() + own, count), all, wire<scaled<Code>>);
  mine.finish();
  const std::vector gathered = all.read();
  for (int rank = 0; rank < 3; ++rank) {
    const std::size_t first = static_cast<std::size_t>(rank) * count;
    expect(is_within_bound<T, Code>(std::span(gathered).subspan(first, count), first, rank, 1, 1),
           "a gathered block");
  }
  expect_same_on_all(mine, gathered);
}

/// Each group has one extreme value, on one rank, among zeros.
template <class T, class Code>
void check_extremes(const member& mine) {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  constexpr float greatest =
      std::same_as<T, float> ? std::numeric_limits<float>::max() : 0x1.fep127F;
  const float extremes[] = {infinity, -infinity, std::nanf(""), greatest, -greatest, 1e-42F, 0};
  const auto extreme = [&](std::size_t i) { return i % group == 5 ? extremes[i / group] : 0; };
  const held x(mine, tabulate(std::size(extremes) * group, [&](std::size_t i) {
                 return T(mine.comm.rank() == 1 ? extreme(i) : 0);
               }));
  CALL(mine, all_reduce, x, wire<scaled<Code>>);
  mine.finish();
  for (std::size_t i = 0; const T& result : x.read()) {
    const double wanted = extreme(i);
    expect(std::isfinite(extremes[i / group])
               ? std::abs(exact(result) - wanted) <= std::abs(wanted) / 50 + 1e-36
               : std::isnan(exact(result)),
           "what is finite stays so, and any other value makes its group NaN");
    ++i;
  }
}

/// The greatest half must not come back as an infinity.
void check_halves([[maybe_unused]] const member& mine, [[maybe_unused]] const arrangement& where) {
#if __has_include(<cuda_fp16.h>)
  check_all_reduce<__half, std::int8_t>(mine, where, 5001);
  const held x(mine, std::vector(1, __half(mine.comm.rank() == 0 ? -65504.0F : 0.0F)));
  CALL(mine, all_reduce, x, wire<scaled<std::int8_t>>);
  mine.finish();
  expect(std::abs(exact(x.read().front()) + 65504) < 1000, "the greatest half");
#endif
}

struct add_index {
  PLENUM_HOST_DEVICE float operator()(float x, std::size_t i) const {
    return x + static_cast<float>(i % 7);
  }
};

/// The inputs cancel, so that the sums are exact. Only rank 2 has hooks.
void check_hooks(const member& mine) {
  constexpr std::size_t count = 40'001;
  const bool has_hooks = mine.comm.rank() == 2;
  const held x(mine, tabulate(count, [&](std::size_t i) {
                 return has_hooks ? -static_cast<float>(i % 7) : 0.0F;
               }));
  has_hooks ? CALL(mine, all_reduce, x, wire<scaled<float_code>>, plenum::before(add_index{}),
                   plenum::after(add_index{}))
            : CALL(mine, all_reduce, x, wire<scaled<float_code>>);
  mine.finish();
  const auto expected = [&](std::size_t i) { return has_hooks ? static_cast<float>(i % 7) : 0.0F; };
  expect(x.read() == tabulate(count, expected), "hooks around a scaled wire");
}

void check_batch_invariance(const member& mine) {
  constexpr std::size_t length = 7 * group;
  const held batch = inputs<short_float>(mine, 900 * length);
  const held row(mine, std::vector(length, short_float(99.0F)));
  CALL(mine, all_reduce, std::span(batch.data() + 611 * length, length), row,
       wire<scaled<std::int8_t>>);
  CALL(mine, all_reduce, batch, wire<scaled<std::int8_t>>);
  mine.finish();
  const std::vector together = batch.read();
  expect(have_same_bits<short_float>(row.read(), std::span(together).subspan(611 * length, length)),
         "the bits of a row in another batch");
}

}  // namespace

TEST_CASE("a scaled wire keeps its bound in every placement") {
  EACH_PLACEMENT();
  CHECK(rig::all_succeeded(where.run([&](const member& mine) {
    for (const std::size_t count : {0U, 1U, 1024U, 5001U, 150'008U}) {
      check_all_reduce<short_float, std::int8_t>(mine, where, count);
      check_all_reduce<float, float_code>(mine, where, count);
      check_blocks<short_float, std::int8_t>(mine, where, count / 2);
    }
    check_halves(mine, where);
    check_extremes<short_float, std::int8_t>(mine);
    check_extremes<float, float_code>(mine);
    check_hooks(mine);
    check_batch_invariance(mine);
    expect_refusal("takes no algorithm::ring", [&] {
      CALL(mine, all_reduce, inputs<float>(mine, 1), wire<scaled<float_code>>,
           plenum::algorithm::ring);
    });
  })));
}

TEST_CASE("ranks with other counts or codes in one tile are a mismatch") {
  const bool differ_in_code = GENERATE(false, true);
  const arrangement where{"processes", "a0 a1"};
  for (const rig::outcome& end : where.run([&](const member& mine) {
         const bool is_odd = mine.comm.rank() == 1;
         const held x = inputs<short_float>(mine, is_odd && !differ_in_code ? 41 : 40);
         is_odd&& differ_in_code ? CALL(mine, all_reduce, x)
                                 : CALL(mine, all_reduce, x, wire<scaled<std::int8_t>>);
         mine.finish();
       })) {
    CHECK(end == rig::failure{plenum::errc::mismatch, "sum, wire<scaled<int8>>)"});
  }
}

}  // namespace scaled_tests
