#pragma once

// The NCCL interface as a program sees it: on the GPU from libnccl.so, and on the host from its
// headers, with host memory in the place of the device's.

#include "interop/numbers.hpp"
#include "support/processes.hpp"
#include "support/rig.hpp"

#include <plenum/interop/nccl/include/nccl.h>

#if !defined(__CUDACC__)
#include "interop/instantiate.hpp"

#include <plenum/interop/nccl/functions.hpp>
#endif

#include <bit>
#include <chrono>
#include <cstdlib>
#include <functional>
#include <memory>
#include <source_location>
#include <sstream>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#if !defined(__CUDACC__)
// NOLINTBEGIN(misc-definitions-in-headers)
int plenum::detail::nccl::current_device() { return 0; }
void* plenum::detail::nccl::allocate(std::size_t bytes) { return operator new(bytes); }
void plenum::detail::nccl::release(void* memory) { operator delete(memory); }
void plenum::detail::nccl::record_event(cudaEvent_t event, cudaStream_t /*stream*/) {
  ++*reinterpret_cast<int*>(event);  // on the host, an event is a counter
}
// NOLINTEND(misc-definitions-in-headers)
#endif

namespace nccl_rig {

using numbers::bytes;
using plenum::detail::concat;

inline void expect_result(ncclResult_t got, ncclResult_t wanted, std::string_view text, int line) {
  const std::string_view cause = ncclGetLastError(nullptr);
  rig::expect(got == wanted && cause.find(text) != std::string_view::npos,
              concat("line ", line, " gave ", ncclGetErrorString(got), ": ", cause));
}

#define SUCCEEDS(...) nccl_rig::expect_result(__VA_ARGS__, ncclSuccess, "", __LINE__)
#define GIVES(result, text, ...) nccl_rig::expect_result(__VA_ARGS__, result, text, __LINE__)

inline void set(const char* name, const std::string& value) {
  setenv(name, value.c_str(), 1);  // NOLINT(concurrency-mt-unsafe)
}

/// Memory from `ncclMemAlloc`.
class block {
 public:
  explicit block(const bytes& contents) : size_(contents.size()) {
    void* start = nullptr;
    SUCCEEDS(ncclMemAlloc(&start, size_));
    memory_ = {static_cast<std::byte*>(start), ncclMemFree};
    write(contents);
  }

  std::byte* data() const { return memory_.get(); }
  void write(const bytes& contents) const { rig::transfer(data(), contents.data(), size_); }

  bytes read() const {
    bytes copy(size_);
    rig::transfer(copy.data(), data(), size_);
    return copy;
  }

 private:
  std::size_t size_;
  std::shared_ptr<std::byte> memory_;
};

inline bytes ints(const std::vector<numbers::exact>& values) {
  return numbers::format_of(plenum::data_type::int32).encode(values);
}

/// A stream of the current GPU.
class stripe {
 public:
  operator cudaStream_t() const { return stream_.get(); }  // NOLINT(*-explicit-*)

#if defined(__CUDACC__)
  void finish() const {
    rig::expect(cudaStreamSynchronize(*this) == cudaSuccess, "the stream ends");
  }

 private:
  std::shared_ptr<CUstream_st> stream_ = plenum::detail::make_stream();
#else
  void finish() const {}

 private:
  std::shared_ptr<CUstream_st> stream_;
#endif
};

inline int rank_of(ncclComm_t comm) {
  int rank = -1;
  SUCCEEDS(ncclCommUserRank(comm, &rank));
  return rank;
}

/// The state of a communicator once it is no longer in progress.
inline ncclResult_t settled(ncclComm_t comm) {
  ncclResult_t state = ncclInProgress;
  for (; state == ncclInProgress; std::this_thread::sleep_for(std::chrono::microseconds(200))) {
    SUCCEEDS(ncclCommGetAsyncError(comm, &state));
  }
  return state;
}

/// Throws unless the ranks of `comm` pass these numbers, in this order.
inline void expect_members(ncclComm_t comm, int mine, const std::vector<numbers::exact>& all) {
  int size = 0;
  SUCCEEDS(ncclCommCount(comm, &size));
  rig::expect(std::cmp_equal(size, all.size()), "the number of ranks");
  const stripe stream;
  const block in(ints({mine}));
  const block out(numbers::poison(4 * all.size()));
  SUCCEEDS(ncclAllGather(in.data(), out.data(), 1, ncclInt, comm, stream));
  stream.finish();
  rig::expect(out.read() == ints(all), "the ranks");
}

inline ncclUniqueId shared_id(int rank, rig::common& shared) {
  if (rank == 0) {
    ncclUniqueId id;
    SUCCEEDS(ncclGetUniqueId(&id));
    shared.id = std::bit_cast<decltype(shared.id)>(id);
    shared.has_id = 1;
  }
  rig::await(shared.has_id, 1);
  return std::bit_cast<ncclUniqueId>(shared.id);
}

/// As `rig::run_processes`, on loopback.
inline std::vector<rig::outcome> run(const std::vector<int>& processes,
                                     const std::function<void(int, rig::common&)>& body) {
  set("NCCL_SOCKET_IFNAME", "lo");
  set("NCCL_IB_DISABLE", "1");
  set("PLENUM_NCCL_TIMEOUT", "30");
  return rig::run_processes(processes, body);
}

/// Runs `body` in a process of its own.
inline bool alone(const std::function<void()>& body) {
  return rig::all_succeeded(run({0}, [&](int /*rank*/, rig::common& /*shared*/) { body(); }));
}

enum class layout { threads, processes, hosts };

/// Runs `body(comm, rank, shared)` on four ranks, and destroys the communicator that it leaves.
inline std::vector<rig::outcome> run_job(
    layout where, const std::function<void(ncclComm_t&, int, rig::common&)>& body) {
  const auto processes =
      where == layout::threads ? std::vector{0, 0, 0, 0} : std::vector{0, 1, 2, 3};
  return run(processes, [&](int rank, rig::common& shared) {
    if (where == layout::hosts) set("PLENUM_HOST_ID", concat(rank / 2));
    ncclComm_t comm = nullptr;
    SUCCEEDS(ncclCommInitRank(&comm, 4, shared_id(rank, shared), rank));
    body(comm, rank, shared);
    SUCCEEDS(ncclCommDestroy(comm));
  });
}

/// Whether `body(comm, rank)` succeeds on all ranks of such a job.
inline bool on_all(layout where, const std::function<void(ncclComm_t, int)>& body) {
  return rig::all_succeeded(run_job(
      where, [&](ncclComm_t comm, int rank, rig::common& /*shared*/) { body(comm, rank); }));
}

#define EACH_LAYOUT()                                                                            \
  const auto where =                                                                             \
      GENERATE(nccl_rig::layout::threads, nccl_rig::layout::processes, nccl_rig::layout::hosts); \
  CAPTURE(where)

}  // namespace nccl_rig
