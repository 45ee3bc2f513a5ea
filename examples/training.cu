// Data-parallel training of a network with one hidden layer. Each rank has its own samples. The
// gradients of the output layer are averaged on a second stream while those of the hidden layer are
// still being computed.

#include "device_support.cuh"

#include <cmath>
#include <cstddef>
#include <iostream>
#include <random>
#include <vector>

namespace {

constexpr unsigned inputs = 8;
constexpr unsigned hidden = 32;
constexpr unsigned samples = 256;
constexpr int steps = 200;
constexpr float rate = 0.1F;

struct network {
  const float* x;
  const float* y;
  float* first;   ///< The weights of the hidden layer.
  float* second;  ///< The weights of the output layer.
  float* activations;
  float* errors;
};

__global__ void forward(network net) {
  const unsigned sample = threadIdx.x;
  float output = 0;
  for (unsigned unit = 0; unit < hidden; ++unit) {
    float sum = 0;
    for (unsigned i = 0; i < inputs; ++i) {
      sum += net.first[unit * inputs + i] * net.x[sample * inputs + i];
    }
    output += net.second[unit] * (net.activations[sample * hidden + unit] = tanhf(sum));
  }
  net.errors[sample] = output - net.y[sample];
}

__global__ void backward_second(network net, float* gradient) {
  float sum = 0;
  for (unsigned sample = 0; sample < samples; ++sample) {
    sum += net.errors[sample] * net.activations[sample * hidden + threadIdx.x];
  }
  gradient[threadIdx.x] = sum / samples;
}

__global__ void backward_first(network net, float* gradient) {
  const unsigned unit = threadIdx.x / inputs;
  float sum = 0;
  for (unsigned sample = 0; sample < samples; ++sample) {
    const float activation = net.activations[sample * hidden + unit];
    sum += net.errors[sample] * (1 - activation * activation) *
           net.x[sample * inputs + threadIdx.x % inputs];
  }
  gradient[threadIdx.x] = net.second[unit] * sum / samples;
}

__global__ void descend(float* weights, const float* gradient) {
  weights[threadIdx.x] -= rate * gradient[threadIdx.x];
}

std::vector<float> noise(std::size_t count, float spread, int seed) {
  std::mt19937 source(static_cast<unsigned>(seed));
  std::normal_distribution<float> normal(0, spread);
  std::vector<float> values(count);
  for (float& value : values) value = normal(source);
  return values;
}

/// Makes `later` wait for the work that has been enqueued on `earlier` so far.
void order(cudaStream_t earlier, cudaStream_t later) {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
  check(cudaEventRecord(event, earlier));
  check(cudaStreamWaitEvent(later, event));
  check(cudaEventDestroy(event));
}

bool train(plenum::device_communicator& comm) {
  const std::vector<float> features = noise(std::size_t{samples} * inputs, 1, 3 * comm.rank());
  std::vector<float> targets(samples);
  for (std::size_t i = 0; i < samples; ++i) {
    targets[i] = std::tanh(features[i * inputs] - features[i * inputs + 1]);
  }
  const device_buffer<float> x = upload(comm, features);
  const device_buffer<float> y = upload(comm, targets);
  device_buffer<float> first =
      upload(comm, noise(std::size_t{hidden} * inputs, 0.3F, 3 * comm.rank() + 1));
  device_buffer<float> second = upload(comm, noise(hidden, 0.1F, 3 * comm.rank() + 2));
  device_buffer<float> first_gradient(comm, first.size());
  device_buffer<float> second_gradient(comm, second.size());
  device_buffer<float> activations(comm, std::size_t{samples} * hidden);
  device_buffer<float> errors(comm, samples);
  const network net{x.data(),      y.data(),           first.data(),
                    second.data(), activations.data(), errors.data()};

  const auto compute = make_stream();
  const auto exchange = make_stream();
  const auto loss = [&] {
    forward<<<1, samples, 0, compute.get()>>>(net);
    comm.synchronize(compute);
    float sum = 0;
    for (const float error : download(errors)) sum += error * error / samples;
    return plenum::all_reduce_value(comm, sum, plenum::mean);
  };
  const auto average = [&](device_buffer<float>& bucket) {
    order(compute.get(), exchange.get());
    plenum::all_reduce(comm, bucket, plenum::mean, exchange);
  };

  plenum::broadcast(comm, first, 0, compute);
  plenum::broadcast(comm, second, 0, compute);
  const float initial_loss = loss();
  for (int step = 0; step < steps; ++step) {
    forward<<<1, samples, 0, compute.get()>>>(net);
    backward_second<<<1, hidden, 0, compute.get()>>>(net, second_gradient.data());
    average(second_gradient);
    backward_first<<<1, hidden * inputs, 0, compute.get()>>>(net, first_gradient.data());
    average(first_gradient);
    order(exchange.get(), compute.get());
    descend<<<1, hidden, 0, compute.get()>>>(second.data(), second_gradient.data());
    descend<<<1, hidden * inputs, 0, compute.get()>>>(first.data(), first_gradient.data());
  }
  const float final_loss = loss();

  const std::vector<float> mine = download(first);
  std::vector<float> rank_zero = mine;
  plenum::broadcast(comm.host(), rank_zero, 0);
  const bool in_step = plenum::all_reduce_value(comm, mine == rank_zero, plenum::logical_and);
  if (comm.rank() == 0) {
    std::cout << "the loss went from " << initial_loss << " to " << final_loss
              << ", and the weights of " << comm.size() << " ranks "
              << (in_step ? "are the same\n" : "differ\n");
  }
  return in_step && final_loss < initial_loss / 4;
}

}  // namespace

int main() { return run_ranks(train); }
