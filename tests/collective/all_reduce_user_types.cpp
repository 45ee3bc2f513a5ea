#include "support/trial.hpp"

#include <cstddef>
#include <cstdint>
#include <functional>
#include <utility>

namespace {

/// A map x -> a x + b of integers that wrap, with extra words to vary the element's size.
/// Composition is associative, but does not commute.
template <class Word, std::size_t Words>
struct affine {
  Word words[Words];
};

struct compose {
  template <class Word, std::size_t Words>
  PLENUM_HOST_DEVICE affine<Word, Words> operator()(const affine<Word, Words>& f,
                                                    const affine<Word, Words>& g) const {
    affine<Word, Words> both{};
    for (std::size_t i = 0; i < Words; ++i) {
      both.words[i] =
          static_cast<Word>(std::uint64_t{g.words[0]} * f.words[i] + (i == 0 ? 0 : g.words[i]));
    }
    return both;
  }
};

template <class Word, std::size_t Words>
rig::trial affine_trial() {
  const auto draw = [](rig::random& source) {
    affine<Word, Words> map{};
    for (Word& word : map.words) word = static_cast<Word>(source() | 1);
    return map;
  };
  return rig::make_trial<affine<Word, Words>>(std::to_string(Words * sizeof(Word)) + " bytes",
                                              compose{}, draw, rig::left_fold(compose{}));
}

/// An affine map whose operator composes.
struct map {
  affine<std::uint32_t, 2> terms;
  PLENUM_HOST_DEVICE friend map operator*(const map& f, const map& g) {
    return {compose{}(f.terms, g.terms)};
  }
};

/// Has neither a default constructor nor an assignment, but its own `+`.
struct metres {
  PLENUM_HOST_DEVICE explicit metres(int length) : value(length) {}
  PLENUM_HOST_DEVICE friend metres operator+(metres a, metres b) {
    return metres(a.value + b.value);
  }
  const int value;
};

struct sum_modulo {
  unsigned modulus;
  PLENUM_HOST_DEVICE unsigned operator()(unsigned a, unsigned b) const { return (a + b) % modulus; }
};

struct first_maximum {
  using entry = std::pair<int, int>;
  PLENUM_HOST_DEVICE entry operator()(const entry& a, const entry& b) const {
    return a.first < b.first ? b : a;
  }
};

}  // namespace

TEST_CASE("a functor that does not commute sees ranks in order, at any element size") {
  rig::check_all({affine_trial<std::uint8_t, 3>(), affine_trial<std::uint32_t, 3>(),
                  affine_trial<std::uint64_t, 2>(), affine_trial<std::uint16_t, 7>(),
                  affine_trial<std::uint32_t, 25>()});
}

TEST_CASE("a built-in operation on a user's type sees ranks in order") {
  const auto draw = [](rig::random& source) {
    return map{{{static_cast<std::uint32_t>(source() | 1), static_cast<std::uint32_t>(source())}}};
  };
  rig::check_all(
      {rig::make_trial<map>("map", plenum::product, draw, rig::left_fold(std::multiplies{}))});
}

TEST_CASE("an element needs no default constructor, and sum uses its own operator") {
  const auto draw = [](rig::random& source) { return metres(static_cast<int>(source() % 1000)); };
  const auto sum = [](std::span<const metres> terms) {
    int total = 0;
    for (const metres& term : terms) total += term.value;
    return metres(total);
  };
  rig::check_all({rig::make_trial<metres>("metres", plenum::sum, draw, sum)});
}

TEST_CASE("a functor keeps its state, also when declared commutative") {
  const auto draw = [](rig::random& source) { return static_cast<unsigned>(source() % 101); };
  const auto fold = rig::left_fold(sum_modulo{101});
  rig::check_all(
      {rig::make_trial<unsigned>("plain", sum_modulo{101}, draw, fold),
       rig::make_trial<unsigned>("commutative", plenum::commutative(sum_modulo{101}), draw, fold)});
}

TEST_CASE("pairs are elements") {
  const auto draw = [](rig::random& source) {
    return std::pair{static_cast<int>(source() % 4), static_cast<int>(source() % 1000)};
  };
  rig::check_all({rig::make_trial<first_maximum::entry>("pair", first_maximum{}, draw,
                                                        rig::left_fold(first_maximum{}))});
}
