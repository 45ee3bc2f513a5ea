#pragma once

#include "job.hpp"
#include "residual.cuh"

#include <cuda_bf16.h>
#include <cuda_runtime.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <thread>
#include <vector>

namespace bench {

/// Ends the worker at once, since other threads may wait for this one.
[[noreturn]] inline void give_up(const char* reason) {
  std::fprintf(stderr, "%s\n", reason);
  std::_Exit(1);
}

inline void check(cudaError_t result) {
  if (result != cudaSuccess) give_up(cudaGetErrorString(result));
}

/// A user's element of 16 bytes.
struct moments {
  float sum;
  float least;
  float greatest;
  int count;

  moments() = default;
  __device__ moments(float s, float l, float g, int c) : sum(s), least(l), greatest(g), count(c) {}
  __device__ explicit moments(float value) : moments(value, value, value, 1) {}

  __device__ bool operator==(const moments& other) const {
    return sum == other.sum && least == other.least && greatest == other.greatest &&
           count == other.count;
  }
};

struct merge {
  __device__ moments operator()(const moments& a, const moments& b) const {
    return {a.sum + b.sum, fminf(a.least, b.least), fmaxf(a.greatest, b.greatest),
            a.count + b.count};
  }
};

__device__ inline moments operator+(const moments& a, const moments& b) { return merge{}(a, b); }

template <class T>
__device__ T sample_as(int rank, std::size_t index) {
  return T(static_cast<float>(sample(rank, index)));
}

inline constexpr unsigned block_threads = 256;

__device__ inline std::size_t thread_index() {
  return std::size_t{blockIdx.x} * block_threads + threadIdx.x;
}

inline unsigned blocks_for(std::size_t count) {
  return static_cast<unsigned>(count / block_threads + 1);
}

template <class T>
__global__ void fill(T* in, std::size_t count, int rank) {
  if (thread_index() < count) in[thread_index()] = sample_as<T>(rank, thread_index());
}

template <class T>
__global__ void count_wrong(const T* out, std::size_t count, task call, unsigned long long* wrong) {
  const std::size_t i = thread_index();
  if (i < count && !(out[i] == expected(call, i, sample_as<T>))) atomicAdd(wrong, 1);
}

/// Arithmetic that takes about as long as an all-reduce of 16 elements for each thread.
template <class Number>
__global__ void compute(Number* never_written) {
  auto x = static_cast<Number>(threadIdx.x);
  for (int i = 0; i < 1500; ++i) x = x * Number{0.5} + 1;
  if (x < 0) *never_written = x;
}

inline int gpu_count() {
  int count = 0;
  check(cudaGetDeviceCount(&count));
  return count;
}

inline std::size_t free_gpu_bytes() {
  std::size_t free = 0;
  std::size_t total = 0;
  check(cudaMemGetInfo(&free, &total));
  return free;
}

/// Runs `make`, which makes all ranks, and prints the time and the memory of GPU 0 that it took.
template <class Make>
void report_start_up(const job& given, const Make& make) {
  for (int gpu = std::min(gpu_count(), given.ranks) - 1; gpu >= 0; --gpu) check(cudaSetDevice(gpu));
  const std::size_t before = free_gpu_bytes();
  const auto start = std::chrono::steady_clock::now();
  make();
  const double time = microseconds_since(start);
  const int ranks_on_first = (given.ranks + gpu_count() - 1) / gpu_count();
  std::printf("start-up %.1f %.1f\n", time / 1e3,
              static_cast<double>(before - free_gpu_bytes()) / ranks_on_first / (1 << 20));
}

inline cudaStream_t new_stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return stream;
}

inline cudaGraphExec_t end_capture(cudaStream_t stream) {
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  check(cudaStreamEndCapture(stream, &graph));
  check(cudaGraphInstantiate(&executable, graph));
  check(cudaGraphDestroy(graph));
  check(cudaGraphUpload(executable, stream));
  return executable;
}

inline void* plain_memory(int /*rank*/, std::size_t bytes) {
  void* memory = nullptr;
  check(cudaMalloc(&memory, bytes));
  return memory;
}

/// One rank's memory and stream, which last until the worker exits.
template <class T>
class device_buffers {
 public:
  /// `allocate(bytes)` gives a buffer.
  template <class Allocate>
  device_buffers(const job& given, int rank, cudaStream_t stream, const Allocate& allocate)
      : stream_(stream),
        wrong_(static_cast<unsigned long long*>(plain_memory(rank, sizeof(*wrong_)))) {
    const std::size_t count = given.room(sizeof(T));
    const auto filled = [&](void* memory, int as_rank) {
      fill<<<blocks_for(count), block_threads, 0, stream>>>(static_cast<T*>(memory), count,
                                                            as_rank);
      return static_cast<T*>(memory);
    };
    memory_.in = filled(allocate(count * sizeof(T)), rank);
    memory_.out = static_cast<T*>(allocate(count * sizeof(T)));
    memory_.residual = filled(plain_memory(rank, count * sizeof(T)), rank + given.ranks);
    add_residual(memory_, 0, stream);  // a first launch would later wait for a peer's kernel
  }

  buffers<T> memory() const { return memory_; }
  cudaStream_t stream() const { return stream_; }

  void poison(const task& call) const {
    check(cudaMemsetAsync(memory_.out, 0xff, call.room() * sizeof(T), stream_));
    check(cudaMemsetAsync(wrong_, 0, sizeof(*wrong_), stream_));
    check(cudaStreamSynchronize(stream_));
  }

  std::size_t wrong(const task& call) const {
    unsigned long long count = 0;
    count_wrong<<<blocks_for(call.results()), block_threads, 0, stream_>>>(
        memory_.out, call.results(), call, wrong_);
    check(cudaMemcpyAsync(&count, wrong_, sizeof(count), cudaMemcpyDefault, stream_));
    check(cudaStreamSynchronize(stream_));
    return count;
  }

 private:
  cudaStream_t stream_;
  unsigned long long* wrong_;
  buffers<T> memory_{};
};

/// Times each collective and size with a thread per rank: eagerly, as a graph, or as a graph beside
/// other work.
template <class T>
class device_sweep {
 public:
  using allocator = std::function<void*(int rank, std::size_t bytes)>;
  using caller = std::function<void(const task&, buffers<T>, cudaStream_t)>;

  /// If `one_stream`, all ranks use one stream and so one graph.
  device_sweep(const job& given, bool one_stream)
      : job_(given), shared_stream_(one_stream ? new_stream() : nullptr), all_ranks_(given.ranks) {}

  void run(const allocator& allocate, const caller& call) {
    std::vector<std::jthread> threads(static_cast<std::size_t>(job_.ranks));
    for (int rank = 0; std::jthread& thread : threads) {
      thread = std::jthread([&, mine = rank++] {
        try {
          run_rank(mine, allocate, call);
        } catch (const std::exception& failure) {
          give_up(failure.what());
        }
      });
    }
  }

 private:
  void run_rank(int rank, const allocator& allocate, const caller& call) {
    check(cudaSetDevice(rank % gpu_count()));
    cudaStream_t stream = shared_stream_ != nullptr ? shared_stream_ : new_stream();
    const device_buffers<T> mine(job_, rank, stream,
                                 [&](std::size_t bytes) { return allocate(rank, bytes); });
    cudaStream_t side = job_.mode == "beside-compute" ? new_stream() : nullptr;

    for (const job::cell& next : job_.cells(rank, sizeof(T))) {
      const int calls = job_.calls_for(next.task.room() * sizeof(T), std::size_t{1} << 29,
                                       next.task.what == kind::group ? 100 : 200);
      const auto burst = [&] {
        for (int i = 0; i < calls; ++i) call(next.task, mine.memory(), stream);
      };
      if (job_.runs("eager")) measure("eager", mine, next, calls, burst);
      if (job_.runs("graph") || side != nullptr) measure_graph(mine, next, calls, burst, side);
    }
  }

  bool owns_stream(const task& call) const { return shared_stream_ == nullptr || call.rank == 0; }

  /// With arithmetic on `side`, if there is one.
  void measure_graph(const device_buffers<T>& mine, const job::cell& next, int calls,
                     const std::function<void()>& burst, cudaStream_t side) {
    const bool owns = owns_stream(next.task);
    if (owns) check(cudaStreamBeginCapture(mine.stream(), cudaStreamCaptureModeRelaxed));
    all_ranks_();
    burst();
    all_ranks_();
    cudaGraphExec_t graph = owns ? end_capture(mine.stream()) : nullptr;
    cudaGraphExec_t work = side != nullptr ? compute_graph(next.task, calls, side) : nullptr;
    all_ranks_();
    measure(work != nullptr ? "beside-compute" : "graph", mine, next, calls, [&] {
      if (work != nullptr) check(cudaGraphLaunch(work, side));
      if (owns) check(cudaGraphLaunch(graph, mine.stream()));
      if (work != nullptr) check(cudaStreamSynchronize(side));
    });
    if (work != nullptr) check(cudaGraphExecDestroy(work));
    if (owns) check(cudaGraphExecDestroy(graph));
  }

  /// A compute kernel for each call.
  static cudaGraphExec_t compute_graph(const task& call, int calls, cudaStream_t stream) {
    check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed));
    for (int i = 0; i < calls; ++i) {
      compute<float><<<blocks_for(call.room() / 16), block_threads, 0, stream>>>(nullptr);
    }
    return end_capture(stream);
  }

  template <class Enqueue>
  void measure(const char* mode, const device_buffers<T>& mine, const job::cell& next, int calls,
               const Enqueue& enqueue) {
    mine.poison(next.task);
    const double time = median_microseconds(all_ranks_, [&] {
      enqueue();
      // Threads that wait on the same stream may sleep on the driver's lock.
      if (owns_stream(next.task)) check(cudaStreamSynchronize(mine.stream()));
    });
    wrong_ += mine.wrong(next.task);
    all_ranks_();
    if (next.task.rank == 0) {
      job_.report(next.name, mode, next.bytes, time / calls, wrong_.exchange(0));
    }
    all_ranks_();
  }

  const job& job_;
  cudaStream_t shared_stream_;
  starting_line all_ranks_;
  std::atomic<std::size_t> wrong_ = 0;
};

}  // namespace bench
