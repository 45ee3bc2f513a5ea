#include "support/catch.hpp"

#include <plenum/detail/util/range_index.hpp>

#include <algorithm>
#include <cstddef>
#include <random>
#include <span>
#include <vector>

TEST_CASE("a range index finds an overlap exactly when a scan of all ranges does") {
  using range = std::span<const std::byte>;
  const std::vector<std::byte> memory(100'000);
  std::mt19937 source(3);
  const auto draw = [&] {
    return range(memory).subspan(source() % 90'000, source() % (1U << source() % 12));
  };
  const auto meet = [](range a, range b) {
    return std::max(a.data(), b.data()) < std::min(a.data() + a.size(), b.data() + b.size());
  };

  plenum::detail::range_index<const range*> index;
  std::vector<range> all(200);
  std::vector<decltype(index)::place> places;
  places.reserve(all.size());
  for (range& next : all) places.push_back(index.add(next = draw(), &next));
  int hits = 0;
  for (int turn = 0; turn < 2000; ++turn) {
    const std::size_t replaced = source() % all.size();
    index.remove(places[replaced]);
    places[replaced] = index.add(all[replaced] = draw(), &all[replaced]);
    const range wanted = draw();
    const range* const found = index.find(wanted);
    hits += found == nullptr ? 0 : 1;
    REQUIRE((found == nullptr
                 ? std::ranges::none_of(all, [&](range next) { return meet(next, wanted); })
                 : meet(*found, wanted)));
  }
  CHECK((hits > 200 && hits < 1800));
}
