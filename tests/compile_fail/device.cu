#include <plenum/core.cuh>

#include <span>
#include <vector>

struct host_only {
  float operator()(float a, float b = 0) const { return a + b; }
};

struct metres {
  float value;
  friend metres operator+(metres a, metres b) { return {a.value + b.value}; }
};

float add(float a, float b);

void call(plenum::communicator<plenum::device_space, plenum::transport::p2p>& comm,
          std::span<float> x, cudaStream_t stream) {
#if MISTAKE == 1  // the buffer is in the other memory space
  plenum::all_reduce(comm, std::vector<float>(4));
#elif MISTAKE == 2  // __host__ function.*host_only.*from a __device__ function
  plenum::all_reduce(comm, x, host_only{});
#elif MISTAKE == 3  // lambda
  plenum::all_reduce(comm, x, [](float a, float b) { return a + b; });
#elif MISTAKE == 4  // __host__ function.*operator ?\+.*from a __device__ function
  plenum::all_reduce(comm, std::span<metres>());
#elif MISTAKE == 5  // a pointer to a host function cannot run on the device
  plenum::all_reduce(comm, x, add);
#elif MISTAKE == 6  // at most one stream
  plenum::all_reduce(comm, x, stream, stream);
#elif MISTAKE == 7  // __host__ function.*host_only.*from a __device__ function
  plenum::broadcast(comm, x, 0, plenum::after(host_only{}));
#elif MISTAKE == 8  // a bare number is no option. For the default stream pass nothing
  plenum::all_reduce(comm, x, 0);
#else
  comm.synchronize(0);  // NOLINT(modernize-use-nullptr)
  plenum::all_reduce(comm, x, stream, [] __device__(float a, float b) { return a + b; });
#endif
}
