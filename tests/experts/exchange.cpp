#include "support/catch.hpp"
#include "support/typed_job.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace expert_tests {
namespace {

using namespace typed_job;
using rig::expect;

template <class Packed>
using exchange = plenum::expert_exchange<short_float, rig::space, Packed>;

#if defined(__CUDACC__)
#define ON(mine, ...) __VA_ARGS__ __VA_OPT__(, )(mine).stream
#else
#define ON(mine, ...) __VA_ARGS__
#endif

enum class routing { even, skewed };

/// What every rank sends in one dispatch. Rank 1 has no tokens if the seed is odd.
struct batch {
  plenum::expert_options shape;
  int ranks;
  std::uint64_t seed;
  routing kind = routing::even;
  std::size_t hidden = static_cast<std::size_t>(shape.hidden);
  std::size_t top_k = static_cast<std::size_t>(shape.top_k);
  int local_experts = shape.experts / ranks;

  std::size_t tokens(int rank) const {
    if (rank == 1) return seed % 2 == 1 ? 0 : static_cast<std::size_t>(shape.max_tokens) / 2;
    return static_cast<std::size_t>(shape.max_tokens);
  }
  short_float element(int rank, std::size_t i) const {
    return static_cast<short_float>(uniform(rank, i, seed));
  }
  float weight(int rank, std::size_t choice) const {
    return id(rank, choice) == -1 ? std::nanf("") : uniform(rank, choice, seed + 100);
  }

  /// A token may choose an expert twice. Skewed, all choices go to the last rank.
  std::int32_t id(int rank, std::size_t choice) const {
    const std::uint32_t bits = conformance::random_bits(rank, choice, seed + 200);
    if (kind == routing::skewed) return shape.experts - 1 - (bits % 8 == 0 ? 1 : 0);
    return bits % 9 == 0 ? -1 : static_cast<std::int32_t>(bits / 9) % shape.experts;
  }

  /// What an expert makes of an element.
  static short_float result(int expert, short_float x) {
    return static_cast<short_float>(static_cast<float>(exact(x) * (expert % 5 + 1) + expert % 3));
  }

  /// Calls `visit(expert, sender, token)` for each row that `rank` must receive, in order.
  void for_each_row(int rank, const std::function<void(int, int, std::size_t)>& visit) const {
    for (int expert = rank * local_experts; expert < (rank + 1) * local_experts; ++expert) {
      for (int sender = 0; sender < ranks; ++sender) {
        for (std::size_t choice = 0; choice < tokens(sender) * top_k; ++choice) {
          if (id(sender, choice) == expert) visit(expert, sender, choice / top_k);
        }
      }
    }
  }
};

template <class Span>
auto read(const Span& values, std::size_t count) {
  std::vector<std::remove_const_t<std::remove_pointer_t<decltype(values.data())>>> copy(count);
  if (count != 0) rig::transfer(copy.data(), values.data(), count * sizeof(copy[0]));
  return copy;
}

/// One rank's buffers for a batch.
struct layer {
  const member& mine;
  batch all;
  int me = mine.comm.rank();
  std::size_t count = all.tokens(me);
  held<short_float> tokens{
      mine, tabulate(count * all.hidden, [&](std::size_t i) { return all.element(me, i); })};
  held<std::int32_t> ids{mine,
                         tabulate(count * all.top_k, [&](std::size_t i) { return all.id(me, i); })};
  held<float> weights{mine, tabulate(ids.size(), [&](std::size_t i) { return all.weight(me, i); })};
  held<short_float> out{mine, std::vector(tokens.size(), short_float(99.0F))};

  /// Checks what a dispatch has brought, and returns the experts' results for it.
  template <class Packed>
  std::vector<short_float> serve(const plenum::expert_rows<Packed, rig::space>& got) const {
    std::vector<std::int32_t> counts(static_cast<std::size_t>(all.local_experts));
    std::vector<short_float> sent;
    std::vector<short_float> results;
    all.for_each_row(me, [&](int expert, int sender, std::size_t token) {
      ++counts[static_cast<std::size_t>(expert % all.local_experts)];
      for (std::size_t i = 0; i < all.hidden; ++i) {
        sent.push_back(all.element(sender, token * all.hidden + i));
        results.push_back(batch::result(expert, sent.back()));
      }
    });
    std::vector<std::int32_t> starts{0};
    for (const std::int32_t rows : counts) starts.push_back(starts.back() + rows);
    expect(read(got.counts, got.counts.size()) == counts, "the counts");
    expect(read(got.starts, got.starts.size()) == starts, "the starts");

    const std::vector rows = read(got.tokens, sent.size());
    if constexpr (std::same_as<Packed, short_float>) {
      expect(have_same_bits<Packed>(rows, sent), "the rows");
    } else {
      const std::size_t row_scales = (all.hidden + 127) / 128;
      const std::vector scales = read(got.scales, sent.size() / all.hidden * row_scales);
      for (std::size_t i = 0; i < sent.size(); ++i) {
        const double value =
            exact(rows[i]) * scales[i / all.hidden * row_scales + i % all.hidden / 128];
        expect(std::abs(value - exact(sent[i])) <= code_error<Packed> * 1.0001, "quantized rows");
      }
    }
    return results;
  }

  void check_sums() const {
    for (std::size_t i = 0; const short_float& got : out.read()) {
      double sum = 0;
      double sizes = 0;
      for (std::size_t k = 0; k < all.top_k; ++k) {
        const std::size_t choice = i / all.hidden * all.top_k + k;
        if (all.id(me, choice) == -1) continue;
        const double term =
            all.weight(me, choice) * exact(batch::result(all.id(me, choice), all.element(me, i)));
        sum += term;
        sizes += std::abs(term);
      }
      expect(std::abs(exact(got) - sum) <= std::abs(sum) * short_float_error + sizes * 1e-6,
             "a weighted sum that is rounded once");
      ++i;
    }
  }
};

template <class Packed>
void check_round(const member& mine, exchange<Packed>& experts, const batch& all) {
  const layer own{mine, all};
  const bool is_split = all.seed % 3 == 0;
  const auto got = is_split ? experts.start_dispatch(ON(mine, own.tokens, own.ids))
                            : experts.dispatch(ON(mine, own.tokens, own.ids));
  if (is_split) experts.finish(ON(mine));
  mine.finish();
  const held results(mine, own.serve(got));
  std::span<short_float> source(results.data(), results.size());
  if constexpr (std::same_as<Packed, short_float>) {
    if (all.seed % 2 == 0 && !source.empty()) {
      rig::transfer(got.tokens.data(), source.data(), source.size_bytes());
      source = {got.tokens.data(), got.tokens.size()};
    }
  }
  is_split ? experts.start_combine(ON(mine, source, own.weights, own.out))
           : experts.combine(ON(mine, source, own.weights, own.out));
  if (is_split) experts.finish(ON(mine));
  mine.finish();
  own.check_sums();
}

/// Calls that follow each other at once must not overwrite what a slower peer still reads.
void check_back_to_back(const member& mine, exchange<short_float>& experts, const batch& all) {
  const layer other{mine, {all.shape, all.ranks, all.seed + 2}};
  const layer own{mine, all};
  for (int i = 0; i < 5; ++i) experts.dispatch(ON(mine, other.tokens, other.ids));
  const auto got = experts.dispatch(ON(mine, own.tokens, own.ids));
  mine.finish();
  const held results(mine, own.serve(got));
  for (int i = 0; i < 5; ++i) experts.combine(ON(mine, got.tokens, own.weights, own.out));
  experts.combine(ON(mine, results, own.weights, own.out));
  mine.finish();
  own.check_sums();
}

/// The first token's sum has the same bits if it travels alone.
void check_batch_invariance(const member& mine, exchange<short_float>& experts, const batch& all) {
  const layer own{mine, all};
  const auto first_sum = [&](std::size_t tokens) {
    const auto got = experts.dispatch(ON(mine, std::span(own.tokens.data(), tokens * all.hidden),
                                         std::span(own.ids.data(), tokens * all.top_k)));
    experts.combine(ON(mine, got.tokens, std::span(own.weights.data(), tokens * all.top_k),
                       std::span(own.out.data(), tokens * all.hidden)));
    mine.finish();
    return read(own.out, all.hidden);
  };
  const std::vector alone = first_sum(1);
  expect(have_same_bits<short_float>(alone, first_sum(own.count)), "a token in another batch");
}

/// Replays must route by the ids of the moment.
void check_graph([[maybe_unused]] const member& mine,
                 [[maybe_unused]] exchange<short_float>& experts,
                 [[maybe_unused]] const batch& all) {
#if defined(__CUDACC__)
  const layer own{mine, all};
  const layer other{mine, {all.shape, all.ranks, all.seed + 2}};
  const held ids(mine, other.ids.read());
  plenum::expert_rows<short_float, rig::space> got;
  const rig::graph there = rig::capture(mine.stream, [&] {
    got = experts.start_dispatch(own.tokens, ids, mine.stream);
    experts.finish(mine.stream);
  });
  const rig::graph back = rig::capture(
      mine.stream, [&] { experts.combine(got.tokens, own.weights, own.out, mine.stream); });
  const auto replay = [&](const rig::graph& next) {
    plenum::barrier(mine.comm.host());
    {
      const auto turn = plenum::detail::lock_driver();
      rig::cuda(cudaGraphLaunch(next.get(), mine.stream));
    }
    mine.finish();
    plenum::barrier(mine.comm.host());
  };
  replay(there);
  rig::transfer(ids.data(), own.ids.data(), ids.size() * sizeof(std::int32_t));
  replay(there);
  const std::vector results = own.serve(got);
  rig::transfer(got.tokens.data(), results.data(), results.size() * sizeof(short_float));
  replay(back);
  own.check_sums();
#endif
}

void check_refusals(const member& mine, exchange<short_float>& experts, const batch& all) {
  const layer own{mine, all};
  const held many(mine, std::vector(41 * all.hidden, short_float(0.0F)));
  const auto dispatch = [&](std::size_t elements, std::size_t ids) {
    return [&, elements, ids] {
      experts.dispatch(ON(mine, std::span(many.data(), elements), std::span(own.ids.data(), ids)));
    };
  };
  expect_refusal("41 tokens, but max_tokens is 40", dispatch(many.size(), 0));
  expect_refusal("no whole rows of 264", dispatch(5, 0));
  expect_refusal("ids has 3 elements, but the call needs 4", dispatch(all.hidden, 3));
  expect_refusal("has 41 tokens, but the last dispatch had 0",
                 [&] { experts.combine(ON(mine, own.tokens, own.weights, many)); });
  const std::span none(many.data(), 0);
  const auto got = experts.dispatch(ON(mine, none, std::span(own.ids.data(), 0)));
  expect_refusal("the tokens and the rows of the exchange overlap", [&] {
    experts.dispatch(
        ON(mine, std::span(got.tokens.data(), all.hidden), std::span(own.ids.data(), 4)));
  });
  mine.finish();
  expect_refusal("no call to finish", [&] { experts.finish(ON(mine)); });
  const auto make = [&](plenum::expert_options asked) {
    return [&, asked] { const exchange<short_float> refused(mine.comm, asked); };
  };
  expect_refusal("7 experts do not divide evenly among 3 ranks", make({7, 8, 1, 1}));
  expect_refusal("expert_options::top_k is 0", make({3, 8, 0, 1}));
  expect_refusal("lower max_tokens", make({3, 8, 1 << 16, 1 << 16}));
}

}  // namespace

TEST_CASE("tokens reach their experts and come back, in every placement") {
  EACH_PLACEMENT();
  CHECK(rig::all_succeeded(where.run([](const member& mine) {
    const plenum::expert_options shape{.experts = 12, .hidden = 264, .top_k = 4, .max_tokens = 40};
    exchange<short_float> experts(mine.comm, shape);
    check_refusals(mine, experts, {shape, 3, 0});
    for (std::uint64_t seed = 0; seed < 4; ++seed) check_round(mine, experts, {shape, 3, seed});
    check_round(mine, experts, {shape, 3, 4, routing::skewed});
    check_back_to_back(mine, experts, {shape, 3, 6});
    check_batch_invariance(mine, experts, {shape, 3, 8});
    check_graph(mine, experts, {shape, 3, 10});

    // More experts and tokens than a block has threads, odd rows, and rows of several chunks.
    for (const plenum::expert_options& odd :
         {plenum::expert_options{300, 3, 2, 600}, {3, 8333, 3, 3}}) {
      exchange<short_float> plain(mine.comm, odd);
      check_round(mine, plain, {odd, 3, 2});
      exchange<float_code> quantized(mine.comm, odd);
      check_round(mine, quantized, {odd, 3, 3});
    }
  })));
}

TEST_CASE("an exchange serves one rank, and hosts with several") {
  const std::string places = GENERATE("a0", "a0 b1", "a0 b1 b2 c3 a4");
  CAPTURE(places);
  CHECK(rig::all_succeeded(arrangement{"", places.c_str()}.run([](const member& mine) {
    const plenum::expert_options shape{.experts = 10, .hidden = 64, .top_k = 3, .max_tokens = 20};
    exchange<short_float> experts(mine.comm, shape);
    for (std::uint64_t seed = 0; seed < 2; ++seed) {
      check_round(mine, experts, {shape, mine.comm.size(), seed});
    }
  })));
}

TEST_CASE("what only the data shows to be wrong fails the communicator, and gives the values") {
  enum class fault { high_id, low_id, rows, results, other_exchange, skipped_combine };
  const auto [what, text] = GENERATE(table<fault, const char*>(
      {{fault::high_id, "rank 1 has the expert id 4 for token 2, but the experts are 0 to 3"},
       {fault::low_id, "rank 1 has the expert id -2 for token 2"},
       {fault::rows, "rank 1 is sent 12 rows, but max_rows is 11"},
       {fault::results, "rank 1 combines 3 rows of results, but has received 12"},
       {fault::other_exchange, "an exchange with digest"},
       {fault::skipped_combine, "combine"}}));
  const std::string places = GENERATE("a0 a1", "a0 b1");
  CAPTURE(text, places);
  const auto body = [what](const member& mine) {
    const bool is_culprit = mine.comm.rank() == 1;
    const plenum::expert_options shape{4, 8, 2, 3, what == fault::rows ? 11 : 0};
    exchange<short_float> experts[] = {{mine.comm, shape}, {mine.comm, shape}};
    std::vector<std::int32_t> chosen(6, 3);
    if (is_culprit && what <= fault::low_id) chosen[5] = what == fault::high_id ? 4 : -2;
    const held ids(mine, chosen);
    const held tokens(mine, std::vector(24, short_float(1.0F)));
    const held out(mine, std::vector(24, short_float(1.0F)));
    const held weights(mine, std::vector(6, 1.0F));
    auto& used = experts[what == fault::other_exchange && is_culprit ? 1 : 0];
    const auto got = used.dispatch(ON(mine, tokens, ids));
    expect(rig::on_device || what != fault::rows || !is_culprit,
           "a host call throws its own fault");
    if (what == fault::skipped_combine && !is_culprit) used.dispatch(ON(mine, tokens, ids));
    const std::span results(got.tokens.data(), what == fault::results ? 24 : got.tokens.size());
    used.combine(ON(mine, results, weights, out));
    mine.finish();
    while (mine.comm.rank() == 0) {  // until it hears of the failure
      used.dispatch(ON(mine, tokens, ids));
      mine.finish();
    }
  };
  const auto code =
      what >= fault::other_exchange ? plenum::errc::mismatch : plenum::errc::invalid_usage;
  for (const rig::outcome& end : arrangement{"", places.c_str()}.run(body)) {
    CHECK(end == rig::failure{code, text});
  }
}

TEST_CASE("a dispatch that is started in a group follows the group's earlier calls") {
  CHECK(rig::all_succeeded(arrangement{"", "a0 a0", rig::job_options()}.run([](const member& mine) {
    communicator second = mine.comm.split(0, mine.comm.rank());
    constexpr int hidden = 1 << 18;
    exchange<short_float> experts(second,
                                  {.experts = 2, .hidden = hidden, .top_k = 1, .max_tokens = 1});
    const held x(mine, std::vector(hidden, short_float(3.0F)));
    const held ids(mine, std::vector{1 - mine.comm.rank()});
    const held weights(mine, std::vector{5.0F});
    plenum::expert_rows<short_float, rig::space> got;
    plenum::group([&] {
      CALL(mine, all_reduce, x);
      got = experts.start_dispatch(ON(mine, x, ids));
    });
    experts.finish(ON(mine));
    experts.combine(ON(mine, got.tokens, weights, x));
    mine.finish();
    const auto is_right = [](short_float value) { return exact(value) == 30; };
    expect(std::ranges::all_of(x.read(), is_right), "the sum times the weight");
  })));
}

#if !defined(__CUDACC__)
TEST_CASE("an exchange waits for async receives into its ids and its weights") {
  CHECK(rig::all_succeeded(run("a0 a0", [](const member& mine) {
    exchange<short_float> experts(mine.comm,
                                  {.experts = 2, .hidden = 4, .top_k = 1, .max_tokens = 1});
    const int peer = 1 - mine.comm.rank();
    std::vector x(4, short_float(2.0F));
    std::vector ids{-1};
    std::vector weights{0.0F};
    const plenum::request of_ids =
        send_recv(mine.comm, std::vector{peer}, peer, ids, peer, plenum::async);
    const auto got = experts.dispatch(x, ids);
    const plenum::request of_weights =
        send_recv(mine.comm, std::vector{5.0F}, peer, weights, peer, plenum::async);
    experts.combine(got.tokens, weights, x);
    expect(exact(x.back()) == 10, "the token times the weight that has come");
  })));
}
#endif

// This one comes last, since no process may fork once it has used CUDA.
TEST_CASE("one thread may drive all ranks of an exchange in groups") {
  rig::team ranks(2, rig::ways().front().options);
  const plenum::expert_options shape{.experts = 2, .hidden = 4, .top_k = 1, .max_tokens = 1};
  std::optional<plenum::expert_exchange<short_float, rig::space>> experts[2];
  ranks.each([&](rig::member& mine) { experts[mine.index()].emplace(mine.comm, shape); });
  std::vector<rig::array<short_float>> x;
  std::vector<rig::array<std::int32_t>> ids;
  std::vector<rig::array<float>> weights;
  for (const rig::member& mine : ranks) {
    x.emplace_back(mine, std::vector(4, short_float(mine.index() == 0 ? 2.0F : 3.0F)));
    ids.emplace_back(mine, std::vector{1 - mine.comm.rank()});
    weights.emplace_back(mine, std::vector{5.0F});
  }
  plenum::group([&] {
    for (const rig::member& mine : ranks) {
      const std::size_t i = mine.index();
      const auto got = experts[i]->dispatch(ON(mine, x[i], ids[i]));
      experts[i]->combine(ON(mine, got.tokens, weights[i], x[i]));
    }
  });
  for (const rig::member& mine : ranks) mine.finish();
  CHECK(exact(x[0].read().back()) == 10);
  CHECK(exact(x[1].read().back()) == 15);
}

#undef ON

}  // namespace expert_tests
