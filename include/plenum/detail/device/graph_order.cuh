#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/util/cuda.cuh>

#include <cuda.h>
#include <cuda_runtime.h>

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace plenum::detail {

/// Orders the launches of graphs with each other and with a rank's other calls, although the host
/// does not see them. A graph waits for the rank's event before its first call, and records that
/// event after its last. CUDA binds both when the graph is launched.
class graph_order {
 public:
  /// Call it before each captured call. `capture` is CUDA's id of the capture.
  void before_call(cudaStream_t stream, std::uint64_t capture, cudaEvent_t event) {
    if (std::exchange(capture_, capture) == capture) return;
    record_ = nullptr;
    check(cudaStreamWaitEvent(stream, event, cudaEventWaitExternal),
          "order a graph behind an event");
  }

  /// Moves the graph's one record node behind the call that was just captured. A node between every
  /// two calls would keep each kernel from starting early.
  void after_call(cudaStream_t stream, cudaEvent_t event) {
    // The runtime's functions for these differ between CUDA 12 and 13.
    using edit = CUresult (*)(CUgraph, const CUgraphNode*, const CUgraphNode*, std::size_t);
    static const auto add = driver_function<edit>("cuGraphAddDependencies");
    static const auto remove = driver_function<edit>("cuGraphRemoveDependencies");
    static const auto inspect =
        driver_function<CUresult (*)(CUstream, CUstreamCaptureStatus*, cuuint64_t*, CUgraph*,
                                     const CUgraphNode**, std::size_t*)>("cuStreamGetCaptureInfo");

    CUstreamCaptureStatus status{};
    CUgraph graph = nullptr;
    const CUgraphNode* last_nodes = nullptr;
    std::size_t count = 0;
    require(inspect(stream, &status, nullptr, &graph, &last_nodes, &count));
    const std::vector<CUgraphNode> old = std::exchange(awaited_, {last_nodes, last_nodes + count});
    if (record_ == nullptr) {
      return check(cudaGraphAddEventRecordNode(&record_, graph, awaited_.data(), count, event),
                   "add an event to a graph");
    }
    for (const CUgraphNode& node : old) require(remove(graph, &node, &record_, 1));
    for (const CUgraphNode& node : awaited_) require(add(graph, &node, &record_, 1));
  }

 private:
  static void require(CUresult result) {
    if (result == CUDA_SUCCESS) return;
    throw error(errc::cuda, concat("CUDA failed to order the calls of a graph (error ",
                                   static_cast<int>(result), ")"));
  }

  std::uint64_t capture_ = 0;
  CUgraphNode record_ = nullptr;
  std::vector<CUgraphNode> awaited_;  ///< The nodes that `record_` follows.
};

}  // namespace plenum::detail
