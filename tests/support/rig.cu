#include "support/gpu.cuh"
#include "support/rig.hpp"

namespace rig {

using plenum::detail::check;

const std::vector<way>& ways() {
  constexpr std::chrono::seconds timeout(15);
  static const std::vector<way> all{
      {"one launch", {.timeout = timeout}},
      {"a kernel a rank", {.timeout = timeout, .launch = plenum::launch::kernel_per_rank}},
      {"through pinned memory",
       {.timeout = timeout, .scratch_bytes = 1 << 20, .peer_access = false}}};
  return all;
}

member::member(communicator joined) : comm(std::move(joined)) {
  const plenum::detail::device_scope scope(comm.device());
  stream = plenum::detail::make_stream();
}

plenum::stats member::barrier() { return plenum::barrier(comm, stream); }

void member::finish() const { comm.synchronize(stream); }

std::shared_ptr<std::byte> allocate(const member& owner, std::size_t size) {
  const plenum::detail::device_scope scope(owner.comm.device());
  void* block = nullptr;
  check(cudaMalloc(&block, size), "allocate");
  return {static_cast<std::byte*>(block), cudaFree};
}

void transfer(void* to, const void* from, std::size_t size) {
  check(cudaMemcpyAsync(to, from, size, cudaMemcpyDefault, cudaStreamPerThread), "copy");
  check(cudaStreamSynchronize(cudaStreamPerThread), "copy");
}

bool can_use_pageable_memory() {
  return plenum::detail::attribute_of(0, cudaDevAttrPageableMemoryAccess) != 0;
}

bool has_room(std::size_t size) { return size < free_gpu_bytes() / 10 * 9; }

}  // namespace rig
