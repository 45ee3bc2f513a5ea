#include "support/gpu.cuh"
#include "support/rig.hpp"

#include <cstddef>
#include <random>
#include <span>
#include <vector>

namespace experts {

/// Every rank's buffers, which `draw` fills anew.
struct exchange_buffers {
  static constexpr std::size_t room = 900'000;

  rig::team& ranks;
  std::vector<rig::array<int>> in = rig::numbered(ranks, room);
  std::vector<rig::array<int>> out = rig::numbered(ranks, room);
  std::vector<rig::array<int>> sent = rig::numbered(ranks, ranks.size());
  std::vector<rig::array<int>> received = rig::numbered(ranks, ranks.size());
  std::vector<std::vector<int>> expected = {};
  std::vector<std::vector<int>> expected_counts = {};

  static void put(const rig::array<int>& to, const std::vector<int>& values) {
    rig::transfer(to.data(), values.data(), values.size() * sizeof(int));
  }

  void draw(std::mt19937& source, unsigned most) {
    expected.assign(ranks.size(), {});
    expected_counts.assign(ranks.size(), {});
    for (std::size_t from = 0; from < ranks.size(); ++from) {
      std::vector<int> data;
      std::vector<int> counts;
      for (std::size_t to = 0; to < ranks.size(); ++to) {
        counts.push_back(source() % 4 == 0 ? 0 : static_cast<int>(source() % most));
        expected_counts[to].push_back(counts.back());
        for (int i = 0; i < counts.back(); ++i) {
          expected[to].push_back(data.emplace_back(static_cast<int>(source())));
        }
      }
      put(in[from], data);
      put(sent[from], counts);
      put(out[from], std::vector(room, -1));
      put(received[from], std::vector(ranks.size(), -1));
    }
    for (std::vector<int>& values : expected) values.resize(room, -1);
  }

  void call(rig::member& mine, std::size_t inputs = room, std::size_t outputs = room) const {
    const std::size_t rank = mine.index();
    CALL(mine, all_to_all_v, std::span(in[rank].data(), inputs), sent[rank],
         std::span(out[rank].data(), outputs), received[rank]);
  }
};

}  // namespace experts

TEST_CASE("a graph of an all-to-all with device counts follows the counts of each replay") {
  EACH_WAY();
  rig::team ranks(GENERATE(1, 3, 4), way.options);
  experts::exchange_buffers all{ranks};
  std::vector<rig::graph> graphs(ranks.size());
  ranks.each([&](rig::member& mine) {
    graphs[mine.index()] = rig::capture(mine.stream.get(), [&] { all.call(mine); });
  });
  std::mt19937 source(11);
  for (const unsigned most : {1U, 7U, 200'000U, 900U}) {
    CAPTURE(ranks.size(), most);
    all.draw(source, most);
    ranks.each([&](rig::member& mine) {
      most == 900 ? all.call(mine)
                  : rig::cuda(cudaGraphLaunch(graphs[mine.index()].get(), mine.stream.get()));
    });
    for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
      CHECK(all.received[rank].read() == all.expected_counts[rank]);
      CHECK((all.out[rank].read() == all.expected[rank]));
    }
  }
}

TEST_CASE("device counts that exceed a buffer are an error, and no overrun") {
  EACH_WAY();
  const bool of_output = GENERATE(true, false);
  rig::team ranks(2, way.options);
  const experts::exchange_buffers all{ranks};
  for (const rig::array<int>& counts : all.sent) experts::exchange_buffers::put(counts, {50, 50});
  const auto ends = ranks.outcomes([&](rig::member& mine) {
    const std::size_t short_one = mine.index() == 1 ? 99 : 100;
    all.call(mine, of_output ? 100 : short_one, of_output ? short_one : 100);
    mine.finish();
  });
  for (const rig::outcome& end : ends) {
    CHECK(end == rig::failure{plenum::errc::invalid_usage,
                              of_output ? "more than its output holds" : "exceed its input"});
    CHECK(end.ranks == std::vector{1});
  }
  CHECK(rig::all_are({all.out[1]}, 2));
}
