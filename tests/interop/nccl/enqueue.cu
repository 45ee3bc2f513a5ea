// Calls through libnccl.so only enqueue, on memory from cudaMalloc.

#include "detail/device/enqueue_graphs.cuh"
#include "interop/nccl/rig.hpp"
#include "support/catch.hpp"
#include "support/variable.hpp"

#include <functional>
#include <memory>
#include <vector>

namespace scenarios {
namespace {

class through_nccl {
 public:
  through_nccl() = default;

  through_nccl(int rank, int size, rig::common& shared) {
    ncclComm_t comm = nullptr;
    SUCCEEDS(ncclCommInitRank(&comm, size, nccl_rig::shared_id(rank, shared), rank));
    comm_.reset(comm);
  }

  through_nccl split() {
    ncclComm_t comm = nullptr;
    SUCCEEDS(ncclCommSplit(get(), 0, 0, &comm, nullptr));
    through_nccl part;
    part.comm_.reset(comm);
    return part;
  }

  void abort() {
    if (comm_) ncclCommAbort(comm_.release());
  }

  void finish(cudaStream_t stream) const {
    cuda(cudaStreamSynchronize(stream));
    SUCCEEDS(nccl_rig::settled(get()));
  }

  static void group(const std::function<void()>& calls) {
    SUCCEEDS(ncclGroupStart());
    try {
      calls();
    } catch (...) {
      ncclGroupEnd();  // or the later scenarios would run inside this group
      throw;
    }
    SUCCEEDS(ncclGroupEnd());
  }

  void send(device_ints in, int peer, cudaStream_t stream) const {
    SUCCEEDS(ncclSend(in.data(), in.size(), ncclInt, peer, get(), stream));
  }
  void recv(device_ints out, int peer, cudaStream_t stream) const {
    SUCCEEDS(ncclRecv(out.data(), out.size(), ncclInt, peer, get(), stream));
  }
  void all_reduce(device_ints in, device_ints out, cudaStream_t stream) const {
    SUCCEEDS(ncclAllReduce(in.data(), out.data(), in.size(), ncclInt, ncclSum, get(), stream));
  }
  void reduce(device_ints in, device_ints out, int root, cudaStream_t stream) const {
    SUCCEEDS(ncclReduce(in.data(), out.data(), in.size(), ncclInt, ncclSum, root, get(), stream));
  }
  void broadcast(device_ints in, device_ints out, int root, cudaStream_t stream) const {
    SUCCEEDS(ncclBroadcast(in.data(), out.data(), in.size(), ncclInt, root, get(), stream));
  }
  void gather(device_ints in, device_ints out, int root, cudaStream_t stream) const {
    SUCCEEDS(ncclGather(in.data(), out.data(), in.size(), ncclInt, root, get(), stream));
  }
  void scatter(device_ints in, device_ints out, int root, cudaStream_t stream) const {
    SUCCEEDS(ncclScatter(in.data(), out.data(), out.size(), ncclInt, root, get(), stream));
  }

 private:
  struct destroyer {
    void operator()(ncclComm_t comm) const { ncclCommDestroy(comm); }
  };

  ncclComm_t get() const { return comm_.get(); }

  std::unique_ptr<ncclComm, destroyer> comm_;
};

void run_through_nccl(const std::vector<int>& processes) {
  const rig::variable interface("NCCL_SOCKET_IFNAME", "lo");
  const rig::variable timeout("PLENUM_NCCL_TIMEOUT", "5");
  run_scenarios(
      processes, common_scenarios<through_nccl>(),
      [](int rank, int size, rig::common& shared) { return through_nccl(rank, size, shared); });
}

}  // namespace

TEST_CASE("the NCCL calls of two processes only enqueue") { run_through_nccl({0, 1}); }

TEST_CASE("the NCCL calls of four processes only enqueue") { run_through_nccl({0, 1, 2, 3}); }

}  // namespace scenarios
