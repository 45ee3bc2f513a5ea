#include "interop/nccl/rig.hpp"

#include <cstddef>
#include <functional>
#include <random>
#include <vector>

namespace nccl_overlap_tests {

using numbers::exact;
using rig::expect;

constexpr int ranks = 4;

/// One rank's memory, which has room for five blocks.
class arena {
 public:
  arena(int rank, std::size_t block_length) : rank_(rank), count_(block_length) {}

  int* at(std::size_t index) const { return reinterpret_cast<int*>(memory_.data()) + index; }
  exact before(int rank, std::size_t index) const {
    return all_[static_cast<std::size_t>(rank)][index];
  }

  exact sum(std::size_t index) const {
    return before(0, index) + before(1, index) + before(2, index) + before(3, index);
  }

  /// Makes `call`, which is to leave `result(i)` in so many elements from `first` on.
  void check(const char* what, std::size_t first, std::size_t length,
             const std::function<exact(std::size_t)>& result, const std::function<void()>& call) {
    std::vector<exact> expected = all_[static_cast<std::size_t>(rank_)];
    memory_.write(nccl_rig::ints(expected));
    call();
    stream.finish();
    for (std::size_t i = 0; i < length; ++i) expected[first + i] = result(i);
    expect(memory_.read() == nccl_rig::ints(expected), what);
  }

  nccl_rig::stripe stream;

 private:
  std::vector<std::vector<exact>> draw() const {
    std::minstd_rand random(static_cast<unsigned>(count_));
    std::vector all(ranks, std::vector<exact>(5 * count_));
    for (std::vector<exact>& values : all) {
      for (exact& value : values) value = random() % 1000;
    }
    return all;
  }

  int rank_;
  std::size_t count_;
  std::vector<std::vector<exact>> all_ = draw();
  nccl_rig::block memory_{numbers::poison(5 * count_ * sizeof(int))};
};

void check_collectives(ncclComm_t comm, int me, arena& x, std::size_t count) {
  const std::size_t own = static_cast<std::size_t>(me) * count;
  const auto source = [&](std::size_t i) { return static_cast<int>(i / count); };
  x.check(
      "reduce-scatter", 0, count, [&](std::size_t i) { return x.sum(own + i); },
      [&] {
        SUCCEEDS(ncclReduceScatter(x.at(0), x.at(0), count, ncclInt, ncclSum, comm, x.stream));
      });
  x.check(
      "all-gather", 0, 4 * count, [&](std::size_t i) { return x.before(source(i), i % count); },
      [&] { SUCCEEDS(ncclAllGather(x.at(0), x.at(0), count, ncclInt, comm, x.stream)); });
  x.check(
      "all-to-all", 0, 4 * count,
      [&](std::size_t i) { return x.before(source(i), own + i % count); },
      [&] { SUCCEEDS(ncclAlltoAll(x.at(0), x.at(0), count, ncclInt, comm, x.stream)); });
  x.check(
      "all-reduce", 1, count, [&](std::size_t i) { return x.sum(i); },
      [&] { SUCCEEDS(ncclAllReduce(x.at(0), x.at(1), count, ncclInt, ncclSum, comm, x.stream)); });
  x.check(
      "average", 1, count, [&](std::size_t i) { return x.sum(i) / ranks; },
      [&] { SUCCEEDS(ncclAllReduce(x.at(0), x.at(1), count, ncclInt, ncclAvg, comm, x.stream)); });
  int factor = 3;
  ncclRedOp_t scaled = ncclSum;
  SUCCEEDS(ncclRedOpCreatePreMulSum(&scaled, &factor, ncclInt, ncclScalarHostImmediate, comm));
  x.check(
      "sum of multiples", 1, count, [&](std::size_t i) { return 3 * x.sum(i); },
      [&] { SUCCEEDS(ncclAllReduce(x.at(0), x.at(1), count, ncclInt, scaled, comm, x.stream)); });
}

void check_messages(ncclComm_t comm, int me, arena& x, std::size_t count) {
  const int next = (me + 1) % ranks;
  const int previous = (me + ranks - 1) % ranks;
  x.check(
      "a ring", 0, count, [&](std::size_t i) { return x.before(previous, i); },
      [&] {
        SUCCEEDS(ncclGroupStart());
        SUCCEEDS(ncclRecv(x.at(0), count, ncclInt, previous, comm, x.stream));
        SUCCEEDS(ncclSend(x.at(0), count, ncclInt, next, comm, x.stream));
        SUCCEEDS(ncclGroupEnd());
      });
  const auto exchanged = [&](std::size_t i) {
    return x.before(static_cast<int>(i / count), static_cast<std::size_t>(me) * count + i % count);
  };
  x.check("all pairs", 1, 4 * count, exchanged, [&] {
    SUCCEEDS(ncclGroupStart());
    for (int peer = 0; peer < ranks; ++peer) {
      const std::size_t start = static_cast<std::size_t>(peer) * count;
      SUCCEEDS(ncclSend(x.at(start), count, ncclInt, peer, comm, x.stream));
      SUCCEEDS(ncclRecv(x.at(start + 1), count, ncclInt, peer, comm, x.stream));
    }
    SUCCEEDS(ncclGroupEnd());
  });
}

TEST_CASE("a call whose buffers overlap reads its input as it was before") {
  EACH_LAYOUT();
  CHECK(nccl_rig::on_all(where, [](ncclComm_t comm, int me) {
    for (const std::size_t count : {std::size_t{3}, rig::effort<std::size_t>(1 << 16)}) {
      arena x(me, count);
      check_collectives(comm, me, x, count);
      check_messages(comm, me, x, count);
    }
    if (rig::on_device) {
      arena large(me, 1 << 20);
      check_messages(comm, me, large, 1 << 20);
    }
  }));
}

}  // namespace nccl_overlap_tests
