#include "support/rig.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <span>
#include <vector>

TEST_CASE("a count past 2^32 works") {
  constexpr std::size_t count = (std::size_t{1} << 32) + 4099;
  // A prime period, so that an index that wraps at 2^32 meets other data.
  constexpr std::size_t period = 16'777'259;
  if (!rig::has_room(2 * count)) {
    std::puts("skipped, for want of 8 GiB of memory");
    std::exit(77);  // NOLINT(concurrency-mt-unsafe)
  }

  EACH_WAY();
  const auto pattern = [](std::size_t factor) {
    std::vector<std::uint8_t> values(period);
    for (std::size_t i = 0; i < period; ++i) {
      values[i] = static_cast<std::uint8_t>((i * 2654435761U >> 13) * factor);
    }
    return values;
  };
  rig::team ranks(2, way.options);
  std::vector<std::size_t> wrong_periods(2);
  ranks.each([&](rig::member& mine) {
    const std::shared_ptr<std::byte> x = rig::allocate(mine, count);
    std::vector<std::uint8_t> values = pattern(mine.index() + 1);
    for (std::size_t at = 0; at < count; at += period) {
      rig::transfer(x.get() + at, at == 0 ? static_cast<void*>(values.data()) : x.get(),
                    std::min(period, count - at));
    }
    mine.all_reduce(std::span(reinterpret_cast<std::uint8_t*>(x.get()), count));
    mine.finish();

    const std::vector<std::uint8_t> expected = pattern(3);
    for (std::size_t at = 0; at < count; at += period) {
      const std::size_t length = std::min(period, count - at);
      rig::transfer(values.data(), x.get() + at, length);
      if (std::memcmp(values.data(), expected.data(), length) != 0) ++wrong_periods[mine.index()];
    }
  });
  CHECK(wrong_periods == std::vector<std::size_t>{0, 0});
}
