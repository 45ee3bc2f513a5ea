// A mixture of experts, four on each rank. Each token goes to the two experts that it has chosen,
// and their weighted results come back. The host never reads the counts.

#include "device_support.cuh"

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <iostream>
#include <random>
#include <vector>

namespace {

constexpr int local_experts = 4;
constexpr int hidden = 256;
constexpr int top_k = 2;
constexpr int tokens = 100;

/// Stands for an expert's network.
__host__ __device__ float apply(int expert, float x) {
  return x * static_cast<float>(expert % 7 + 1) + 1;
}

/// A block for each local expert, whose rows follow each other.
__global__ void serve(int first_expert, const std::int32_t* starts, float* rows) {
  const auto local = static_cast<int>(blockIdx.x);
  for (int row = starts[local]; row < starts[local + 1]; ++row) {
    float& x = rows[row * hidden + static_cast<int>(threadIdx.x)];
    x = apply(first_expert + local, x);
  }
}

bool dispatch_and_combine(plenum::device_communicator& comm) {
  const int all_experts = local_experts * comm.size();
  std::minstd_rand source(static_cast<unsigned>(comm.rank()) + 1);
  std::uniform_real_distribution<float> real;
  std::uniform_int_distribution<std::int32_t> expert(-1, all_experts - 1);  // -1 drops a choice
  std::vector<float> batch(std::size_t{tokens} * hidden);
  std::vector<std::int32_t> chosen(std::size_t{tokens} * top_k);
  std::vector<float> gates(chosen.size());
  for (float& x : batch) x = real(source);
  for (std::int32_t& id : chosen) id = expert(source);
  for (float& gate : gates) gate = real(source);

  const auto in = upload(comm, batch);
  const auto ids = upload(comm, chosen);
  const auto weights = upload(comm, gates);
  device_buffer<float> out(comm, batch.size());
  const auto stream = make_stream();
  plenum::expert_exchange<float, plenum::device_space> experts{
      comm, {.experts = all_experts, .hidden = hidden, .top_k = top_k, .max_tokens = tokens}};

  const auto got = experts.dispatch(in, ids, stream);
  serve<<<local_experts, hidden, 0, stream.get()>>>(comm.rank() * local_experts, got.starts.data(),
                                                    got.tokens.data());
  experts.combine(got.tokens, weights, out, stream);
  comm.synchronize(stream);

  int wrong = 0;
  for (std::size_t i = 0; const float result : download(out)) {
    float expected = 0;
    for (std::size_t k = i / hidden * top_k; k < (i / hidden + 1) * top_k; ++k) {
      if (chosen[k] != -1) expected += gates[k] * apply(chosen[k], batch[i]);
    }
    wrong += std::abs(result - expected) < 1e-5F ? 0 : 1;
    ++i;
  }
  wrong = plenum::all_reduce_value(comm, wrong);
  if (comm.rank() == 0) {
    std::cout << comm.size() * tokens << " tokens went to their experts and back; " << wrong
              << " values are wrong\n";
  }
  return wrong == 0;
}

}  // namespace

int main() { return run_ranks(dispatch_and_combine); }
