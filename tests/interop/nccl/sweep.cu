// Uses NCCL as benchmarks do: any number of ranks per thread, bursts at moving offsets, and graphs
// that are launched as soon as they are made.

#include "interop/nccl/rig.hpp"
#include "support/gpu.cuh"

#include <cuda_runtime.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <ostream>
#include <random>
#include <vector>

namespace nccl_sweep_tests {
namespace {

using plenum::detail::concat;

constexpr int ranks = 4;
constexpr std::size_t most = 100'000;       // elements in a block
constexpr std::size_t room = ranks * most;  // of one call, which each buffer has twice

struct habits {
  bool graphs = false;
  bool windows = false;  ///< And two calls a group.
  bool null_stream = false;

  friend std::ostream& operator<<(std::ostream& out, const habits& self) {
    return out << "graphs " << self.graphs << ", windows " << self.windows << ", null stream "
               << self.null_stream;
  }
};

enum class call : std::uint8_t { scaled_sum, all_gather, exchange };

std::vector<int> input_of(int rank, std::size_t count) {
  std::mt19937 random(static_cast<unsigned>(count * ranks) + static_cast<unsigned>(rank));
  std::vector<int> values(ranks * count);
  for (int& value : values) value = static_cast<int>(random() % 1000);
  return values;
}

std::vector<int> result_of(call what, int rank, std::size_t count) {
  std::vector<int> result(ranks * count);
  const std::size_t first = what == call::exchange ? static_cast<std::size_t>(rank) * count : 0;
  for (int peer = 0; peer < ranks; ++peer) {
    const std::vector<int> theirs = input_of(peer, count);
    for (std::size_t i = 0; i < result.size(); ++i) {
      if (what == call::scaled_sum) {
        result[i] += (peer + 1) * theirs[i];
      } else if (i / count == static_cast<std::size_t>(peer)) {
        result[i] = theirs[first + i % count];
      }
    }
  }
  return result;
}

struct member {
  void issue(call what, std::size_t count, std::size_t shift) const {
    const int* const in = reinterpret_cast<const int*>(input.data()) + shift;
    int* const out = reinterpret_cast<int*>(output.data()) + shift;
    if (what == call::all_gather) {
      return SUCCEEDS(ncclAllGather(in, out, count, ncclInt, comm, stream));
    }
    if (what == call::scaled_sum) {
      int factor = rank + 1;
      ncclRedOp_t op = ncclSum;
      SUCCEEDS(ncclRedOpCreatePreMulSum(&op, &factor, ncclInt, ncclScalarHostImmediate, comm));
      SUCCEEDS(ncclAllReduce(in, out, ranks * count, ncclInt, op, comm, stream));
      return SUCCEEDS(ncclRedOpDestroy(op, comm));
    }
    for (int peer = 0; peer < ranks; ++peer) {
      const std::size_t at = static_cast<std::size_t>(peer) * count;
      SUCCEEDS(ncclSend(in + at, count, ncclInt, peer, comm, stream));
      SUCCEEDS(ncclRecv(out + at, count, ncclInt, peer, comm, stream));
    }
  }

  int rank = 0;
  ncclComm_t comm = nullptr;
  nccl_rig::stripe own_stream;
  cudaStream_t stream = own_stream;
  nccl_rig::block input{numbers::poison(2 * room * sizeof(int))};
  nccl_rig::block output{numbers::poison(2 * room * sizeof(int))};
  ncclWindow_t windows[2] = {};
};

/// One thread, and the ranks that it drives.
class driver {
 public:
  driver(const habits& way, int thread, int threads, rig::common& shared)
      : way_(way),
        threads_(threads),
        shared_(shared),
        members_(static_cast<std::size_t>(ranks / threads)) {
    const ncclUniqueId id = nccl_rig::shared_id(thread, shared);
    int rank = thread * ranks / threads;
    in_group([&](member& next) {
      next.rank = rank++;
      if (way.null_stream) next.stream = nullptr;
      SUCCEEDS(ncclCommInitRank(&next.comm, ranks, id, next.rank));
    });
    if (!way.windows) return;
    in_group([](member& next) {
      for (int side = 0; const nccl_rig::block* memory : {&next.input, &next.output}) {
        SUCCEEDS(ncclCommWindowRegister(next.comm, memory->data(), 2 * room * sizeof(int),
                                        &next.windows[side++], NCCL_WIN_COLL_SYMMETRIC));
      }
    });
  }

  void check(call what, std::size_t count) {
    for (const member& next : members_) {
      next.output.write(numbers::poison(2 * room * sizeof(int)));
      const std::vector<int> values = input_of(next.rank, count);
      rig::transfer(next.input.data(), values.data(), values.size() * sizeof(int));
    }
    rig::cuda(cudaDeviceSynchronize());
    await_all_threads();
    const auto burst = [&] {
      for (const std::size_t shift : {room, std::size_t{0}}) {
        in_group([&](member& next) {
          if (way_.windows) next.issue(what, count, room - shift);
          next.issue(what, count, shift);
        });
      }
    };
    way_.graphs ? replay(burst) : burst();
    finish();

    for (const member& next : members_) {
      std::vector<int> found(ranks * count);
      rig::transfer(found.data(), next.output.data(), found.size() * sizeof(int));
      rig::expect(found == result_of(what, next.rank, count),
                  concat("the result of call ", static_cast<int>(what), " on ", count));
    }
    await_all_threads();
  }

  void leave() {
    for (const member& next : members_) {
      for (ncclWindow_t window : next.windows) {
        SUCCEEDS(ncclCommWindowDeregister(next.comm, window));
      }
      SUCCEEDS(ncclCommDestroy(next.comm));
    }
  }

 private:
  void await_all_threads() {
    ++shared_.counters[0];
    rig::await(shared_.counters[0], ++meetings_ * threads_);
  }

  void in_group(const std::function<void(member&)>& work) {
    SUCCEEDS(ncclGroupStart());
    for (member& next : members_) work(next);
    SUCCEEDS(ncclGroupEnd());
  }

  void replay(const std::function<void()>& calls) {
    for (const member& next : members_) {
      rig::cuda(cudaStreamBeginCapture(next.stream, cudaStreamCaptureModeThreadLocal));
    }
    calls();
    std::vector<rig::graph> graphs;
    graphs.reserve(members_.size());
    for (const member& next : members_) graphs.push_back(rig::end_capture(next.stream));
    for (std::size_t turn = 0; turn < 2 * graphs.size(); ++turn) {
      const std::size_t index = turn % graphs.size();
      rig::cuda(cudaGraphLaunch(graphs[index].get(), members_[index].stream));
    }
    finish();
  }

  void finish() const {
    for (const member& next : members_) {
      rig::cuda(cudaStreamSynchronize(next.stream));
      SUCCEEDS(nccl_rig::settled(next.comm));
    }
  }

  habits way_;
  int threads_;
  rig::common& shared_;
  std::vector<member> members_;
  int meetings_ = 0;
};

}  // namespace

TEST_CASE("a benchmark's sweep is right, however its ranks fall into threads and processes") {
  using threads = std::vector<int>;
  const threads processes =
      GENERATE(threads{0}, threads{0, 0, 0, 0}, threads{0, 1}, threads{0, 1, 2, 3});
  const habits way = GENERATE(habits{.windows = true, .null_stream = true}, habits{.graphs = true},
                              habits{.graphs = true, .windows = true});
  CAPTURE(processes, way);
  CHECK(rig::all_succeeded(nccl_rig::run(processes, [&](int thread, rig::common& shared) {
    driver mine(way, thread, static_cast<int>(processes.size()), shared);
    for (const call what : {call::scaled_sum, call::all_gather, call::exchange}) {
      for (const std::size_t count : {std::size_t{0}, std::size_t{2}, most}) {
        mine.check(what, count);
      }
    }
    mine.leave();
  })));
}

}  // namespace nccl_sweep_tests
