// Pipeline parallelism with the 1F1B schedule: each rank is one stage of a model, and once the
// pipeline is full it alternates between one forward and one backward pass.
//
// Neighbours send to each other before either receives, with plain calls and no group. That works
// because a small send completes without its receive. The host only enqueues, and waits once.
//
// Start a process for each stage, as in `mpirun -n 4 pipeline`. Alone it is a pipeline of one.

#include "device_support.cuh"

#include <cstddef>
#include <exception>
#include <iostream>
#include <vector>

namespace {

constexpr int batches = 16;
constexpr unsigned block_threads = 256;
constexpr std::size_t width = std::size_t{16} * block_threads;

// A stage is y = weight * x, and the loss is half the sum of the squares of the last stage's y.
// Inputs are small whole numbers and weights are powers of two, so all results are exact.
float weight_of(int stage) { return stage % 2 == 0 ? 2.0F : -0.5F; }

float input_of(int batch, std::size_t i) {
  return static_cast<float>((7 * i + 3 * static_cast<std::size_t>(batch)) % 11) - 5;
}

__global__ void forward(const float* x, float weight, float* y) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  y[i] = weight * x[i];
}

/// Turns the gradient of y into that of x, and adds to the gradient of the weight.
__global__ void backward(const float* x, float weight, float* gradient, float* weight_gradient) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  weight_gradient[i] += gradient[i] * x[i];
  gradient[i] *= weight;
}

/// With the model's output y, the gradient of a stage's weight is the sum of y * y / weight.
std::vector<float> gradient_on_one_core(int stage, int stages) {
  std::vector<float> gradient(width);
  for (int batch = 0; batch < batches; ++batch) {
    for (std::size_t i = 0; i < width; ++i) {
      float y = input_of(batch, i);
      for (int each = 0; each < stages; ++each) y *= weight_of(each);
      gradient[i] += y * y / weight_of(stage);
    }
  }
  return gradient;
}

bool train(plenum::device_communicator& comm) {
  const int stage = comm.rank();
  const bool is_first = stage == 0;
  const bool is_last = stage == comm.size() - 1;
  const float weight = weight_of(stage);

  std::vector<float> samples(batches * width);
  for (std::size_t i = 0; is_first && i < samples.size(); ++i) {
    samples[i] = input_of(static_cast<int>(i / width), i % width);
  }
  device_buffer<float> inputs = upload(comm, samples);
  device_buffer<float> y(comm, width);
  device_buffer<float> weight_gradient(comm, width);
  const auto input = [&](int batch) {
    return plenum::device_span(inputs.data() + static_cast<std::size_t>(batch) * width, width);
  };
  const auto stream = make_stream();

  // A stage starts one batch for each later stage before its first gradient can come back.
  const int ahead = comm.size() - 1 - stage;
  for (int step = 0; step < batches + ahead; ++step) {
    if (step < batches) {
      if (!is_first) plenum::recv(comm, input(step), stage - 1, stream);
      forward<<<width / block_threads, block_threads, 0, stream.get()>>>(input(step).data(), weight,
                                                                         y.data());
      if (!is_last) plenum::send(comm, y, stage + 1, stream);
    }
    if (step >= ahead) {
      // The gradient of the loss is the last stage's y itself.
      if (!is_last) plenum::recv(comm, y, stage + 1, stream);
      backward<<<width / block_threads, block_threads, 0, stream.get()>>>(
          input(step - ahead).data(), weight, y.data(), weight_gradient.data());
      if (!is_first) plenum::send(comm, y, stage - 1, stream);
    }
  }
  check(cudaGetLastError());
  comm.synchronize(stream);

  const bool same = download(weight_gradient) == gradient_on_one_core(stage, comm.size());
  const bool right = plenum::all_reduce_value(comm, same, plenum::logical_and);
  if (is_first) {
    std::cout << "the gradients of " << batches << " batches on " << comm.size() << " stages "
              << (right ? "match" : "differ from") << " those of one core\n";
  }
  return right;
}

}  // namespace

int main() try {
  auto comm = plenum::from_environment<plenum::device_communicator>();
  return train(comm) ? 0 : 1;
} catch (const std::exception& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
