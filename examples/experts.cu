// A mixture of experts, one on each rank. The GPU routes each token to an expert and back, and the
// host never reads the counts.

#include "device_support.cuh"

#include <cstddef>
#include <iostream>
#include <vector>

namespace {

constexpr unsigned tokens = 1024;
constexpr int features = 16;

struct token {
  float values[features];
};

__host__ __device__ int expert_for(const token& x, int experts) {
  const auto key = static_cast<int>(x.values[0]);
  return key % 3 == 0 ? 0 : key % experts;  // expert 0 gets more than the others
}

__host__ __device__ token apply(int expert, token x) {
  for (float& value : x.values) value = value * static_cast<float>(expert + 2) + 1;
  return x;
}

/// Sorts the tokens by expert, and records each token's new position.
__global__ void route(const token* in, int experts, int* counts, int* places, token* sorted) {
  const int expert = expert_for(in[threadIdx.x], experts);
  int place = atomicAdd(&counts[expert], 1);
  __syncthreads();
  for (int earlier = 0; earlier < expert; ++earlier) place += counts[earlier];
  places[threadIdx.x] = place;
  sorted[place] = in[threadIdx.x];
}

__global__ void serve(int expert, const int* counts, token* guests) {
  unsigned total = 0;
  for (unsigned rank = 0; rank < gridDim.x; ++rank) total += static_cast<unsigned>(counts[rank]);
  const unsigned i = blockIdx.x * tokens + threadIdx.x;
  if (i < total) guests[i] = apply(expert, guests[i]);
}

bool dispatch_and_combine(plenum::device_communicator& comm) {
  const auto ranks = static_cast<unsigned>(comm.size());
  std::vector<token> batch(tokens);
  for (int seed = comm.rank(); token& x : batch) {
    for (float& value : x.values) value = static_cast<float>(seed = (seed * 75 + 74) % 65'537);
  }
  const device_buffer<token> in = upload(comm, batch);
  device_buffer<token> sorted(comm, tokens);
  device_buffer<token> guests(comm, std::size_t{ranks} * tokens);
  device_buffer<int> places(comm, tokens);
  device_buffer<int> sent(comm, ranks);
  device_buffer<int> received(comm, ranks);

  const auto stream = make_stream();
  route<<<1, tokens, 0, stream.get()>>>(in.data(), comm.size(), sent.data(), places.data(),
                                        sorted.data());
  plenum::all_to_all_v(comm, sorted, sent, guests, received, stream);
  serve<<<ranks, tokens, 0, stream.get()>>>(comm.rank(), received.data(), guests.data());
  plenum::all_to_all_v(comm, guests, received, sorted, sent, stream);
  comm.synchronize(stream);

  const std::vector<token> results = download(sorted);
  int wrong = 0;
  for (std::size_t i = 0; const int place : download(places)) {
    const token expected = apply(expert_for(batch[i], comm.size()), batch[i]);
    const token& got = results[static_cast<std::size_t>(place)];
    for (int j = 0; j < features; ++j) wrong += got.values[j] == expected.values[j] ? 0 : 1;
    ++i;
  }
  wrong = plenum::all_reduce_value(comm, wrong);
  if (comm.rank() == 0) {
    std::cout << ranks * tokens << " tokens went to their experts and back; " << wrong
              << " values are wrong\n";
  }
  return wrong == 0;
}

}  // namespace

int main() { return run_ranks(dispatch_and_combine); }
