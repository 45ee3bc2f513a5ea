#include "support/rig.hpp"

#if defined(__CUDACC__)
#include "support/gpu.cuh"
#endif

#include <array>
#include <cstddef>
#include <initializer_list>
#include <memory>
#include <utility>
#include <vector>

namespace temporaries_tests {

constexpr std::size_t count = 1000;

/// Owns its elements, and overwrites them on destruction. `life` tells whether it has been
/// destroyed.
class perishable {
 public:
  perishable(const rig::member& owner, int value, std::weak_ptr<void>& life)
      : elements_(new rig::array<int>(owner, std::vector(count, value)),
                  [stream = owner.stream](auto* ended) {
#if defined(__CUDACC__)
                    cudaStreamSynchronize(stream.get());  // as `cudaFree` would
#endif
                    const std::vector spoilt(count, -1);
                    rig::transfer(ended->data(), spoilt.data(), count * sizeof(int));
                    delete ended;
                  }) {
    life = elements_;
  }

  int* data() const { return elements_->data(); }
  std::size_t size() const { return elements_->size(); }

 private:
  std::shared_ptr<rig::array<int>> elements_;
};

TEST_CASE("a group keeps the temporaries of its calls until it has issued them") {
  EACH_WAY();
  rig::team ranks(2, way.options);
  const auto sums = rig::numbered(ranks, count);
  const auto copies = rig::numbered(ranks, count);
  const auto messages = rig::numbered(ranks, count);
  std::weak_ptr<void> lives[2][3];
  plenum::group([&] {
    for (rig::member& mine : ranks) {
      const std::size_t me = mine.index();
      const int peer = 1 - mine.comm.rank();
      CALL(mine, all_reduce, perishable(mine, 10 + peer, lives[me][0]), sums[me]);
      me == 0 ? CALL(mine, broadcast, perishable(mine, 1, lives[me][1]), 1)
              : CALL(mine, broadcast, perishable(mine, 2, lives[me][1]), copies[me], 1);
      CALL(mine, send_recv, perishable(mine, 7, lives[me][2]), peer, messages[me], peer);
      for (const auto& life : lives[me]) CHECK(!life.expired());
    }
  });
  for (const rig::member& mine : ranks) {
    mine.finish();
    for (const auto& life : lives[mine.index()]) CHECK(life.expired());
  }
  CHECK(rig::all_are(sums, 21));
  CHECK(rig::all_are(messages, 7));
}

#if defined(__CUDACC__)
TEST_CASE("the temporaries of a captured group last for its replays") {
  rig::team ranks(1, rig::ways().front().options);
  rig::member& mine = ranks[0];
  const auto out = rig::numbered(ranks, count);
  std::weak_ptr<void> life;
  perishable in(mine, 8, life);
  const rig::graph graph = rig::capture(mine.stream.get(), [&] {
    plenum::group([&] { CALL(mine, all_reduce, std::move(in), out[0]); });
  });
  rig::cuda(cudaGraphLaunch(graph.get(), mine.stream.get()));
  mine.finish();
  CHECK(rig::all_are(out, 8));
  CHECK(!life.expired());
}
#else
TEST_CASE("a request keeps the temporaries of its call, also those whose elements lie within") {
  rig::team ranks(2, rig::ways().front().options);
  const auto sums = rig::numbered(ranks, count);
  std::weak_ptr<void> life;
  std::array small{0};
  {
    rig::communicator& first = ranks[0].comm;
    const plenum::request sum =
        plenum::all_reduce(first, perishable(ranks[0], 10, life), sums[0], plenum::async);
    const plenum::request sent = plenum::send(first, std::array{5}, 1, plenum::async);
    const plenum::request constant = plenum::send(
        first, static_cast<const std::vector<int>&&>(std::vector{6}), 1, plenum::async);
    const plenum::request listed =
        plenum::send(first, std::initializer_list<int>{small[0] + 7}, 1, plenum::async);
    CHECK(!life.expired());
    plenum::all_reduce(ranks[1].comm, sums[1]);
    plenum::recv(ranks[1].comm, small, 0);
    CHECK(small[0] == 5);
    plenum::recv(ranks[1].comm, small, 0);
    CHECK(small[0] == 6);
    plenum::recv(ranks[1].comm, small, 0);
    CHECK(small[0] == 7);
  }
  CHECK(life.expired());
  CHECK(rig::all_are(sums, 12));
}

TEST_CASE("a temporary that cannot be moved is refused only where its call runs later") {
  struct pinned {
    pinned() = default;
    pinned(const pinned&) = delete;
    int* data() { return &value; }
    static std::size_t size() { return 1; }

    int value = 0;
  };
  rig::team ranks(1, rig::ways().front().options);
  const auto call = [&] { plenum::all_reduce(ranks[0].comm, pinned()); };
  CHECK(!rig::outcome::of(call).code);
  CHECK(rig::outcome::of([&] { plenum::group(call); }) == rig::refusal("cannot be moved"));
}
#endif

}  // namespace temporaries_tests
