// Heat spreads through a plate whose top edge is hot. Each rank relaxes a band of rows, and swaps
// its edge rows with its neighbours. Two sweeps make one CUDA graph, which is replayed.

#include "device_support.cuh"

#include <algorithm>
#include <cstddef>
#include <iostream>
#include <utility>
#include <vector>

namespace {

constexpr std::size_t width = 256;
constexpr std::size_t band = 8;
constexpr int sweeps = 100;

__host__ __device__ float relaxed(const float* cell) {
  return (*(cell - 1) + *(cell + 1) + *(cell - width) + *(cell + width)) / 4;
}

__global__ void relax(const float* from, float* to) {
  const std::size_t i = (blockIdx.x + 1) * width + threadIdx.x + 1;
  to[i] = relaxed(from + i);
}

/// A band of `rows` rows, with a halo row above and below.
std::vector<float> plate(std::size_t rows, bool is_top) {
  std::vector<float> cells((rows + 2) * width);
  std::fill_n(cells.begin(), width, is_top ? 100.0F : 0.0F);
  return cells;
}

void sweep(plenum::device_communicator& comm, const float* from, float* to, cudaStream_t stream) {
  relax<<<band, width - 2, 0, stream>>>(from, to);
  const auto swap_with = [&](int peer, std::size_t edge, std::size_t halo) {
    if (peer < 0 || peer == comm.size()) return;
    plenum::send_recv(comm, plenum::device_span(to + edge * width, width), peer,
                      plenum::device_span(to + halo * width, width), peer, stream);
  };
  plenum::group([&] {
    swap_with(comm.rank() - 1, 1, 0);
    swap_with(comm.rank() + 1, band, band + 1);
  });
}

std::vector<float> solve_on_one_core(std::size_t rows) {
  std::vector<float> cells = plate(rows, true);
  std::vector<float> next = cells;
  for (int turn = 0; turn < sweeps; ++turn, std::swap(cells, next)) {
    for (std::size_t i = width; i < (rows + 1) * width; ++i) {
      if (i % width != 0 && i % width != width - 1) next[i] = relaxed(&cells[i]);
    }
  }
  return cells;
}

bool solve(plenum::device_communicator& comm) {
  device_buffer<float> even = upload(comm, plate(band, comm.rank() == 0));
  device_buffer<float> odd = upload(comm, plate(band, comm.rank() == 0));
  const auto stream = make_stream();
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t replay = nullptr;
  plenum::barrier(comm.host());
  check(cudaStreamBeginCapture(stream.get(), cudaStreamCaptureModeRelaxed));
  sweep(comm, even.data(), odd.data(), stream.get());
  sweep(comm, odd.data(), even.data(), stream.get());
  check(cudaStreamEndCapture(stream.get(), &graph));
  check(cudaGraphInstantiate(&replay, graph));
  check(cudaGraphUpload(replay, stream.get()));
  comm.synchronize(stream);
  plenum::barrier(comm.host());  // so that no kernel waits while a peer is still setting up

  for (int turn = 0; turn < sweeps; turn += 2) check(cudaGraphLaunch(replay, stream.get()));
  comm.synchronize(stream);
  plenum::barrier(comm.host());
  check(cudaGraphExecDestroy(replay));
  check(cudaGraphDestroy(graph));

  const std::vector<float> mine = download(even);
  const std::vector<float> whole = solve_on_one_core(band * static_cast<std::size_t>(comm.size()));
  const bool same = std::equal(mine.begin(), mine.end(),
                               &whole[static_cast<std::size_t>(comm.rank()) * band * width]);
  const bool right = plenum::all_reduce_value(comm, same, plenum::logical_and);
  if (comm.rank() == 0) {
    std::cout << sweeps << " sweeps on " << comm.size() << " ranks "
              << (right ? "match" : "differ from") << " those of one core\n";
  }
  return right;
}

}  // namespace

int main() { return run_ranks(solve); }
