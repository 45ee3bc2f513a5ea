#include "support/trial.hpp"

#include <algorithm>

namespace rig {
namespace {

std::size_t skew_of(placement place, std::size_t buffer, const trial& kind) {
  if (place == placement::shifted) return kind.element_bytes;
  return place == placement::skewed ? (buffer * 5 + 1) * kind.alignment % 256 : 0;
}

/// The first element that is wrong, or the count if none is.
std::size_t first_wrong(const bytes& got, const bytes& expected, const trial& kind) {
  std::size_t at = got == expected ? got.size() : 0;
  while (at < got.size() && (std::memcmp(&got[at], &expected[at], kind.element_bytes) == 0 ||
                             (kind.alike && kind.alike(&got[at], &expected[at])))) {
    at += kind.element_bytes;
  }
  return at / kind.element_bytes;
}

}  // namespace

void trial::check(team& ranks, std::size_t count, placement place,
                  plenum::algorithm algorithm) const {
  CAPTURE(name, ranks.size(), count, place, to_string(algorithm));
  random source(count * 1000 + ranks.size());
  std::vector<bytes> inputs(ranks.size(), bytes(count * element_bytes));
  bytes expected(count * element_bytes);
  bytes terms(ranks.size() * element_bytes);
  for (std::size_t at = 0; at < expected.size(); at += element_bytes) {
    for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
      draw(source, &terms[rank * element_bytes]);
      std::memcpy(&inputs[rank][at], &terms[rank * element_bytes], element_bytes);
    }
    fold(terms.data(), ranks.size(), &expected[at]);
  }

  const bytes poisoned(expected.size(), memory::poison);
  std::vector<memory> in;
  std::vector<memory> out;
  for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
    in.emplace_back(ranks[rank], inputs[rank], skew_of(place, 2 * rank, *this));
    out.push_back(place == placement::in_place
                      ? in.back()
                      : memory(ranks[rank], poisoned, skew_of(place, 2 * rank + 1, *this)));
  }
  ranks.each([&](member& mine) {
    call(mine, in[mine.index()].data(), out[mine.index()].data(), count, algorithm);
  });

  const bytes result = out.front().read();
  REQUIRE(first_wrong(result, expected, *this) == count);
  for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
    CAPTURE(rank);
    const bool same_bits = out[rank].read() == result;
    const bool input_kept = place == placement::in_place || in[rank].read() == inputs[rank];
    REQUIRE(same_bits);
    REQUIRE(input_kept);
  }
}

void trial::check(team& ranks) const {
  using enum placement;
  const std::size_t long_count = 20'000 / element_bytes + 3;
  for (const placement place : {aligned, in_place, shifted, skewed}) {
    check(ranks, long_count, place, plenum::algorithm::direct);
  }
  check(ranks, 0, aligned, plenum::algorithm::automatic);
  check(ranks, 7, skewed, plenum::algorithm::direct);
  if (!plenum::detail::pack_shape::of(element_bytes).fits()) return;
  check(ranks, 1, aligned, plenum::algorithm::packets);
  check(ranks, 73, skewed, plenum::algorithm::packets);
  check(ranks, long_count, in_place, plenum::algorithm::packets);
}

void check_all(const std::vector<trial>& trials) {
  for (const way& how : ways()) {
    CAPTURE(how);
    for (const int size : {2, 5}) {
      team ranks(size, how.options);
      for (const trial& kind : trials) kind.check(ranks);
    }
  }
}

}  // namespace rig
