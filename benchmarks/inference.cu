// Times the calls for inference on bfloat16, a process a rank, and checks their results.
// `inference.py` starts it as: inference norm|wire|experts RANKS-PER-HOST

#include "device_sweep.cuh"
#include "job.hpp"
#include "mpi_job.hpp"
#include "nccl_job.cuh"
#include "residual.cuh"

#include <plenum/plenum.cuh>

#include <cub/block/block_reduce.cuh>
#include <cuda_bf16.h>
#include <cuda_fp8.h>
#include <mpi.h>
#include <nccl.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <numeric>
#include <random>
#include <string>
#include <vector>

namespace {

using bench::check;
using bfloat = __nv_bfloat16;
using plenum::device_span;

constexpr float epsilon = 1e-6F;

/// What follows NCCL's all-reduce: a block for each row, whose threads hold a vector each.
template <unsigned Hidden>
__global__ void add_and_normalize(bfloat* x, bfloat* residual, const bfloat* weight) {
  using vector = bench::vector_of<bfloat>;
  constexpr unsigned threads = Hidden / vector::length;
  const std::size_t mine = std::size_t{blockIdx.x} * threads + threadIdx.x;
  vector sums = reinterpret_cast<const vector*>(x)[mine];
  const vector terms = reinterpret_cast<const vector*>(residual)[mine];
  const vector factors = reinterpret_cast<const vector*>(weight)[threadIdx.x];
  float squares = 0;
  for (std::size_t i = 0; i < vector::length; ++i) {
    sums.elements[i] += terms.elements[i];
    squares += float{sums.elements[i]} * float{sums.elements[i]};
  }
  reinterpret_cast<vector*>(residual)[mine] = sums;
  __shared__ float factor;
  squares = cub::BlockReduce<float, threads>().Sum(squares);
  if (threadIdx.x == 0) factor = rsqrtf(squares / Hidden + epsilon);
  __syncthreads();
  for (std::size_t i = 0; i < vector::length; ++i) {
    sums.elements[i] = float{sums.elements[i]} * factor * float{factors.elements[i]};
  }
  reinterpret_cast<vector*>(x)[mine] = sums;
}

template <class T>
device_span<T> upload(const std::vector<T>& values) {
  void* const copy = bench::plain_memory(0, values.size() * sizeof(T));
  check(cudaMemcpy(copy, values.data(), values.size() * sizeof(T), cudaMemcpyDefault));
  check(cudaDeviceSynchronize());
  return {static_cast<T*>(copy), values.size()};
}

template <class T>
device_span<T> first(device_span<T> all, std::size_t count) {
  return {all.data(), count};
}

class rank_benchmark {
 public:
  rank_benchmark(const bench::mpi_job& ranks, int host_ranks)
      : ranks_(ranks),
        comm_(join(ranks.rank(), host_ranks)),
        source_(static_cast<unsigned>(ranks.rank())) {}

  template <unsigned Hidden>
  void norms(ncclComm_t peer) {
    constexpr std::size_t most = 128 * std::size_t{Hidden};
    const device_span weight = random(Hidden);
    const device_span<bfloat> buffers[] = {random(most), random(most), random(most), random(most)};
    for (std::size_t tokens = 1; tokens <= 128; tokens *= 2) {
      const std::size_t count = tokens * Hidden;
      const device_span in = first(buffers[0], count);
      const device_span out = first(buffers[1], count);
      const device_span theirs = first(buffers[2], count);
      const device_span residual = first(buffers[3], count);
      const auto fused = [&] {
        all_reduce(comm_, in, out, plenum::rms_norm{weight, epsilon, residual}, stream_);
      };
      const auto with_nccl = [&] {
        check(ncclAllReduce(in.data(), theirs.data(), count, ncclBfloat16, ncclSum, peer, stream_));
        add_and_normalize<Hidden><<<static_cast<unsigned>(tokens), Hidden / 8, 0, stream_>>>(
            theirs.data(), residual.data(), weight.data());
      };
      const std::string cell = std::to_string(tokens) + "x" + std::to_string(Hidden);
      time(cell, "plain", 200, [&] { all_reduce(comm_, in, out, stream_); });
      time(cell, "fused", 200, fused);
      time(cell, "NCCL", 200, with_nccl);
      for (const std::function<void()>& call : {std::function<void()>(fused), {with_nccl}}) {
        check(cudaMemsetAsync(residual.data(), 0, count * sizeof(bfloat), stream_));
        call();
      }
      compare(out, theirs, 0.1F);
    }
  }

  void wires() {
    constexpr std::size_t count = (std::size_t{64} << 20) / sizeof(bfloat);
    const device_span in = random(count);
    const device_span exact = random(count);
    const device_span out = random(count);
    const auto peak = static_cast<float>(comm_.size());
    time("64MiB", "plain", 4, [&] { all_reduce(comm_, in, exact, stream_); });
    time("64MiB", "int8", 4,
         [&] { all_reduce(comm_, in, out, plenum::wire<plenum::scaled<std::int8_t>>, stream_); });
    compare(out, exact, peak / 50);
    time("64MiB", "fp8", 4,
         [&] { all_reduce(comm_, in, out, plenum::wire<plenum::scaled<__nv_fp8_e4m3>>, stream_); });
    compare(out, exact, peak / 8);
  }

  /// The experts return their rows unchanged, so the weighted sums are the tokens.
  void experts(int tokens, int hidden) {
    constexpr int top_k = 8;
    std::vector<std::int32_t> all(256);
    std::iota(all.begin(), all.end(), 0);
    std::vector<std::int32_t> chosen;
    for (int token = 0; token < tokens; ++token) {
      std::ranges::shuffle(all, source_);
      chosen.insert(chosen.end(), all.begin(), all.begin() + top_k);
    }
    const std::size_t count = static_cast<std::size_t>(tokens) * static_cast<std::size_t>(hidden);
    const device_span ids = upload(chosen);
    const device_span weights = upload(std::vector(chosen.size(), 1.0F / top_k));
    const device_span in = random(count);
    const device_span out = random(count);
    plenum::expert_exchange<bfloat, plenum::device_space> exchange{comm_,
                                                                   {256, hidden, top_k, tokens}};

    const std::string cell = std::to_string(tokens) + "x" + std::to_string(hidden);
    const int calls = tokens > 1000 ? 4 : 50;
    time(cell, "dispatch", calls, [&] { exchange.dispatch(in, ids, stream_); });
    time(cell, "plenum", calls, [&] {
      exchange.combine(exchange.dispatch(in, ids, stream_).tokens, weights, out, stream_);
    });
    compare(out, in, 0);

    const std::size_t bytes = top_k * count * sizeof(bfloat);
    void* const ends[] = {bench::plain_memory(0, bytes), bench::plain_memory(0, bytes)};
    time(cell, "copies", calls, [&] {
      for (const int to : {0, 1}) {
        check(cudaMemcpyAsync(ends[to], ends[1 - to], bytes, cudaMemcpyDefault, stream_));
      }
    });
  }

  ncclComm_t join_nccl() const {
    ncclUniqueId id{};
    if (ranks_.rank() == 0) check(ncclGetUniqueId(&id));
    MPI_Bcast(&id, sizeof(id), MPI_BYTE, 0, MPI_COMM_WORLD);
    ncclComm_t peer = nullptr;
    check(ncclCommInitRank(&peer, comm_.size(), id, ranks_.rank()));
    return peer;
  }

 private:
  static plenum::device_communicator join(int rank, int host_ranks) {
    plenum::options options{.devices = {rank % bench::gpu_count()}};
    if (host_ranks != 0) options.host_id = std::to_string(rank / host_ranks);
    check(cudaSetDevice(options.devices.front()));
    return plenum::from_environment<plenum::device_communicator>(options);
  }

  device_span<bfloat> random(std::size_t count) {
    std::vector<bfloat> values(count);
    for (bfloat& value : values) value = static_cast<float>(source_() % 256) / 128 - 1;
    return upload(values);
  }

  void time(const std::string& cell, const char* contender, int calls,
            const std::function<void()>& call) const {
    const double burst = bench::median_microseconds(ranks_, [&] {
      for (int i = 0; i < calls; ++i) call();
      comm_.synchronize(stream_);
    });
    if (ranks_.rank() == 0) {
      std::printf("result %s %s %.2f\n", cell.c_str(), contender, burst / calls);
    }
  }

  void compare(device_span<bfloat> got, device_span<bfloat> expected, float slack) const {
    comm_.synchronize(stream_);
    const auto download = [](device_span<bfloat> values) {
      std::vector<bfloat> copy(values.size());
      check(
          cudaMemcpy(copy.data(), values.data(), copy.size() * sizeof(bfloat), cudaMemcpyDefault));
      return copy;
    };
    const auto is_close = [&](float a, float b) { return std::abs(a - b) <= slack; };
    if (!std::ranges::equal(download(got), download(expected), is_close)) {
      throw std::runtime_error("a result is wrong");
    }
  }

  const bench::mpi_job& ranks_;
  plenum::device_communicator comm_;
  cudaStream_t stream_ = bench::new_stream();
  std::minstd_rand source_;
};

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  bench::mpi_job::run([&](const bench::mpi_job& ranks) {
    rank_benchmark mine(ranks, std::stoi(words.at(1)));
    if (words.at(0) == "norm") {
      ncclComm_t peer = mine.join_nccl();
      mine.norms<4096>(peer);
      mine.norms<7168>(peer);
      check(ncclCommDestroy(peer));
    } else if (words.at(0) == "wire") {
      mine.wires();
    } else {
      for (const int tokens : {128, 4096}) {
        for (const int hidden : {4096, 7168}) mine.experts(tokens, hidden);
      }
    }
  });
} catch (const std::exception& failure) {
  std::fprintf(stderr, "%s\n", failure.what());
  return 1;
}
