#include "support/catch.hpp"
#include "support/typed_job.hpp"

#include <plenum/op/rms_norm.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <span>
#include <vector>

namespace rms_norm_tests {
namespace {

using namespace typed_job;
using plenum::rms_norm;
using rig::expect;

constexpr double epsilon = 1e-3;

short_float input(int rank, std::size_t i) {
  return static_cast<short_float>(3 * uniform(rank, i, 1));
}
short_float old_residual(std::size_t i) { return static_cast<short_float>(uniform(0, i, 2)); }
short_float weight_at(std::size_t i) { return static_cast<short_float>(2 * uniform(0, i, 3)); }

/// One rank's buffers.
struct layer {
  const member& mine;
  std::size_t rows;
  std::size_t length;
  std::size_t count = rows * length;
  held<short_float> x{mine,
                      tabulate(count, [&](std::size_t i) { return input(mine.comm.rank(), i); })};
  held<short_float> residual{mine, tabulate(count, old_residual)};
  held<short_float> weight{mine, tabulate(length, weight_at)};

  /// The sums of all ranks, plus the residual if `adds`.
  std::vector<double> totals(bool adds) const {
    return tabulate(count, [&](std::size_t i) {
      double total = adds ? exact(old_residual(i)) : 0;
      for (int rank = 0; rank < mine.comm.size(); ++rank) total += exact(input(rank, i));
      return total;
    });
  }

  std::vector<double> normalized(std::vector<double> values) const {
    for (std::size_t first = 0; first < count; first += length) {
      double squares = 0;
      for (std::size_t i = 0; i < length; ++i) squares += values[first + i] * values[first + i];
      const double root = std::sqrt(squares / static_cast<double>(length) + epsilon);
      for (std::size_t i = 0; i < length; ++i) values[first + i] *= exact(weight_at(i)) / root;
    }
    return values;
  }
};

/// Each of three roundings moves a value by a share of its size, or of the residual's.
template <class T>
bool is_close(const std::vector<T>& got, const std::vector<double>& expected, double slack = 0) {
  return std::ranges::equal(got, expected, [&](const T& value, double wanted) {
    return std::abs(exact(value) - wanted) <=
           (4 * short_float_error + 1e-5) * (std::abs(wanted) + 1) + slack;
  });
}

template <class T>
held<T> poisoned(const member& mine, std::size_t count) {
  return {mine, std::vector(count, T(99.0F))};
}

void check_norms(const member& mine, const arrangement& where, std::size_t rows,
                 std::size_t length) {
  const layer all{mine, rows, length};
  const auto out = poisoned<short_float>(mine, all.count);
  const std::size_t plain = CALL(mine, all_reduce, all.x, out).launches;
  const std::size_t fused =
      CALL(mine, all_reduce, all.x, out, rms_norm{all.weight, epsilon}).launches;
  mine.finish();
  expect(is_close(out.read(), all.normalized(all.totals(false))), "the norm");
  expect(!where.has_own_kernels() || fused == plain, "no launch for the norm");

  CALL(mine, all_reduce, all.x, rms_norm{all.weight, epsilon, all.residual});
  mine.finish();
  expect(is_close(all.residual.read(), all.totals(true)), "the residual");
  expect(is_close(all.x.read(), all.normalized(all.totals(true))), "the norm of the residual");
  expect_same_on_all(mine, all.x.read());
}

void check_quantized(const member& mine, std::size_t rows, std::size_t length) {
  const layer all{mine, rows, length};
  const auto out = poisoned<float_code>(mine, all.count);
  const auto scales = poisoned<float>(mine, rows);
  CALL(mine, all_reduce, all.x, out, rms_norm{all.weight, epsilon, all.residual, scales});
  mine.finish();
  expect(is_close(all.residual.read(), all.totals(true)), "the residual beside codes");
  const std::vector expected = all.normalized(all.totals(true));
  const std::vector codes = out.read();
  for (std::size_t first = 0; const float scale : scales.read()) {
    const std::vector<double> row(&expected[first], &expected[first] + length);
    const double peak = std::abs(std::ranges::max(row, {}, [](double v) { return std::abs(v); }));
    const auto got =
        tabulate(length, [&](std::size_t i) { return exact(codes[first + i]) * scale; });
    expect(is_close(got, row, peak * code_error<float_code>), "codes times their row's scale");
    const double greatest = std::same_as<float_code, std::int8_t> ? 127 : 448;
    expect(is_close(std::vector{greatest * scale}, {peak}), "a scale that uses all codes");
    first += length;
  }
}

/// Stores how far each element lies below the greatest of its row, plus the row's number.
struct below_greatest {
  template <class Block>
  PLENUM_HOST_DEVICE void operator()(const Block& block, const plenum::row<int, float>& row) const {
    int greatest = 0;
    for (std::size_t i = block.thread(); i < row.size; i += Block::threads) {
      greatest = plenum::maximum(greatest, row.sums[i]);
    }
    greatest = block.reduce(greatest, plenum::maximum);
    for (std::size_t i = block.thread(); i < row.size; i += Block::threads) {
      row.out[i] = static_cast<float>(greatest - row.sums[i]) + static_cast<float>(row.index);
    }
  }
};

/// Rank 1 passes no functor.
void check_own_functor(const member& mine) {
  constexpr std::size_t length = 700;
  constexpr std::size_t count = 150 * length;
  const auto term = [](int rank, std::size_t i) {
    return static_cast<int>(conformance::random_bits(rank, i, 4) % 1000);
  };
  const held in(mine, tabulate(count, [&](std::size_t i) { return term(mine.comm.rank(), i); }));
  const auto sums =
      tabulate(count, [&](std::size_t i) { return term(0, i) + term(1, i) + term(2, i); });
  const auto out = poisoned<float>(mine, count);
  mine.comm.rank() == 1
      ? CALL(mine, all_reduce, in)
      : CALL(mine, all_reduce, in, out, plenum::after_rows(length, below_greatest{}));
  mine.finish();
  if (mine.comm.rank() == 1) return expect(in.read() == sums, "plain sums beside the others' rows");
  const auto greatest = tabulate(count / length, [&](std::size_t row) {
    return std::ranges::max(std::span(sums).subspan(row * length, length));
  });
  const auto expected = [&](std::size_t i) {
    const std::size_t row = i / length;
    return static_cast<float>(greatest[row] - sums[i]) + static_cast<float>(row);
  };
  expect(out.read() == tabulate(count, expected), "the user's rows");
}

void check_with_wire(const member& mine) {
  const layer all{mine, 5, 1056};
  CALL(mine, all_reduce, all.x, rms_norm{all.weight, epsilon, all.residual},
       plenum::wire<plenum::scaled<std::int8_t>>);
  mine.finish();
  const double moved = 3 * 9 * code_error<std::int8_t>;
  expect(is_close(all.residual.read(), all.totals(true), moved), "a residual after a wire");
  expect(is_close(all.x.read(), all.normalized(all.totals(true)), moved), "a norm after a wire");
}

/// A row's bits are the same alone and among others, which take another protocol.
template <class... Options>
void check_batch_invariance(const member& mine, Options... options) {
  constexpr std::size_t length = 4096;
  const layer batch{mine, 70, length};
  const auto results = [&](std::size_t first, std::size_t rows) {
    const std::span in(batch.x.data() + first * length, rows * length);
    const auto sums = poisoned<short_float>(mine, in.size());
    const auto norms = poisoned<short_float>(mine, in.size());
    CALL(mine, all_reduce, in, sums, options...);
    CALL(mine, all_reduce, in, norms, rms_norm{batch.weight, epsilon}, options...);
    mine.finish();
    return std::array{sums.read(), norms.read()};
  };
  const auto together = results(0, batch.rows);
  for (const auto& [first, rows] : {std::pair{0U, 1U}, {69U, 1U}, {31U, 9U}}) {
    for (std::size_t which = 0; const std::vector<short_float>& apart : results(first, rows)) {
      expect(have_same_bits<short_float>(
                 apart, std::span(together[which++]).subspan(first * length, rows * length)),
             "the bits of rows in another batch");
    }
  }
}

void check_refusals(const member& mine) {
  const layer all{mine, 2, 8};
  const auto refuses = [&](std::string_view text, std::size_t weights, double small,
                           std::span<short_float> residual) {
    expect_refusal(text, [&] {
      CALL(mine, all_reduce, all.x,
           rms_norm{std::span(all.weight.data(), weights), small, residual});
    });
  };
  const std::span residual(all.residual.data(), all.count);
  refuses("16 elements, which are no whole rows of 5", 5, epsilon, residual);
  refuses("no whole rows of 0", 0, epsilon, residual);
  refuses("epsilon of rms_norm is negative", 8, -1, residual);
  refuses("the residual has 8 elements, but the call needs 16", 8, epsilon, residual.first(8));
  refuses("the output and the residual overlap", 8, epsilon, {all.x.data(), all.count});
}

}  // namespace

TEST_CASE("row epilogues match a reference in doubles, in every placement") {
  EACH_PLACEMENT();
  CHECK(rig::all_succeeded(where.run([&](const member& mine) {
    check_refusals(mine);
    for (const auto& [rows, length] :
         {std::pair{1U, 4096U}, {0U, 8U}, {3U, 101U}, {40U, 7168U}, {2U, 17'001U}}) {
      check_norms(mine, where, rows, length);
      check_quantized(mine, rows, length);
    }
    check_own_functor(mine);
    check_with_wire(mine);
    check_batch_invariance(mine, plenum::reproducible);
    if (where.has_one_island()) check_batch_invariance(mine);
  })));
}

TEST_CASE("the messages of a group keep their order with a norm that uses their buffer") {
  const arrangement where{"processes", "a0 a1"};
  CHECK(rig::all_succeeded(where.run([](const member& mine) {
    // A communicator of its own for the messages, since two of them may run side by side.
    communicator second = mine.comm.split(0, mine.comm.rank());
    const member beside{second, mine.stream};
    const layer all{mine, 64, 4096};
    const auto out = poisoned<short_float>(mine, all.count);
    const auto residual = poisoned<short_float>(mine, all.count);
    const auto returned = poisoned<short_float>(mine, all.count);
    const int peer = 1 - mine.comm.rank();
    plenum::group([&] {
      CALL(beside, send_recv, all.residual, peer, residual, peer);
      CALL(mine, all_reduce, all.x, out, rms_norm{all.weight, epsilon, residual});
    });
    mine.finish();
    expect(is_close(out.read(), all.normalized(all.totals(true))), "the norm");
    plenum::group([&] {
      CALL(mine, all_reduce, all.x, out, rms_norm{all.weight, epsilon, all.residual});
      CALL(beside, send_recv, all.residual, peer, returned, peer);
    });
    mine.finish();
    expect(is_close(returned.read(), all.totals(true)), "the peer's new residual");
  })));
}

#if !defined(__CUDACC__)
TEST_CASE("async messages keep their order with a norm that uses their buffer") {
  CHECK(rig::all_succeeded(run("a0 a0", [](const member& mine) {
    const layer all{mine, 64, 4096};
    const auto out = poisoned<short_float>(mine, all.count);
    const auto weight = poisoned<short_float>(mine, all.length);
    const auto returned = poisoned<short_float>(mine, all.count);
    const int peer = 1 - mine.comm.rank();
    const plenum::request requests[] = {
        send(mine.comm, all.weight, peer, plenum::async),
        recv(mine.comm, weight, peer, plenum::async),
        all_reduce(mine.comm, all.x, out, rms_norm{weight, epsilon, all.residual}, plenum::async),
        send_recv(mine.comm, all.residual, peer, returned, peer, plenum::async)};
    wait_all(requests);
    expect(is_close(out.read(), all.normalized(all.totals(true))), "the norm");
    expect(is_close(returned.read(), all.totals(true)), "the peer's new residual");
  })));
}
#endif

#if defined(__CUDACC__)
TEST_CASE("a norm runs in place on registered memory, and from a graph") {
  const arrangement where{"processes", "a0 a1 a2", rig::job_options()};
  CHECK(rig::all_succeeded(where.run([](const member& mine) {
    const layer all{mine, 160, 4096};
    const auto out = poisoned<short_float>(mine, all.count);
    const plenum::registration held[] = {mine.comm.register_memory(all.x),
                                         mine.comm.register_memory(out)};
    const rig::graph graph = rig::capture(
        mine.stream, [&] { CALL(mine, all_reduce, all.x, out, rms_norm{all.weight, epsilon}); });
    for (int replay = 0; replay < 3; ++replay) rig::cuda(cudaGraphLaunch(graph.get(), mine.stream));
    mine.finish();
    expect(is_close(out.read(), all.normalized(all.totals(false))), "the norm");
  })));
}
#endif

}  // namespace rms_norm_tests
