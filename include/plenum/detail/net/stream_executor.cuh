#pragma once

#include <plenum/detail/comm/rank.hpp>
#include <plenum/detail/device/kernels/net.cuh>
#include <plenum/detail/net/algorithms/executor.hpp>
#include <plenum/detail/net/bounce_buffer.hpp>
#include <plenum/detail/net/proxy.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/detail/util/cuda.cuh>
#include <plenum/detail/util/stream_memops.cuh>

#include <cuda_runtime.h>

#include <algorithm>
#include <cstddef>
#include <span>
#include <utility>

namespace plenum::detail {

/// Enqueues one call's copies, folds and exchanges on a stream.
class stream_executor final : public executor {
 public:
  static const void* copier() { return reinterpret_cast<const void*>(&copy_kernel<proxy::order>); }

  /// `barrier` is a call of `local_peers`, on the stream that is to be used.
  stream_executor(const call& request, const proxy& network, rank_state& local_peers,
                  const call& barrier)
      : request_(request),
        proxy_(network),
        local_peers_(local_peers),
        barrier_(barrier),
        stream_(barrier.stream),
        abort_flags_{local_peers.error_state().status_block().abort_flags(),
                     1 + local_peers.island_size()} {}

  std::size_t launches() const noexcept { return launches_; }

  void copy(std::byte* to, const std::byte* from, std::size_t bytes) override {
    if (bytes != 0) copy(to, from, bytes, nullptr, {});
  }

  void fold(const fold_job& job) override {
    void* arguments[] = {&abort_flags_, const_cast<fold_job*>(&job),
                         const_cast<void*>(request_.reduction)};
    if (job.count != 0) launch(request_.fold, ceil_div(job.count, guarded_threads), arguments);
  }

  void meet_island() override { launches_ += local_peers_.run(barrier_).launches; }

  void exchange(const exchange_job& job) override {
    if (job.to != nobody || job.from != nobody || is_first_) run(job, bounce_buffer::step::none);
  }

  void exchange_all(std::span<const exchange_job> jobs) override {
    for (exchange_job job : jobs) {
      job.receive_bytes = 0;
      run(job, job.to != nobody ? bounce_buffer::step::put : bounce_buffer::step::expect);
    }
    run({}, bounce_buffer::step::exchange);
    for (const exchange_job& job : jobs) {
      if (job.from != nobody) run(job, bounce_buffer::step::take);
    }
  }

 private:
  // Enough to fill PCIe, and few enough that their looks at the alarms do not add up.
  static constexpr std::size_t most_blocks = 64;

  void run(const exchange_job& job, bounce_buffer::step bounce_step) {
    const std::size_t pieces = job.pieces(proxy_.slot_bytes());
    for (std::size_t index = 0; index < pieces + proxy::slots; ++index) {
      if (index >= proxy::slots) take_delivery(job, index - proxy::slots);
      if (index < pieces) place_order(job, index, index + 1 == pieces, bounce_step);
    }
  }

  void place_order(const exchange_job& job, std::size_t index, bool is_last,
                   bounce_buffer::step bounce_step) {
    const std::size_t slot = index % proxy::slots;
    const exchange_job::piece part = job.piece_at(index, proxy_.slot_bytes());
    proxy::fifo_slot& fifo_slot = proxy_.slot_of(slot);
    message_labels marks = job.message_labels;
    marks.continues = index != 0;
    copy(proxy_.outbound(slot), job.data + lesser(part.offset, job.send_bytes), part.send_bytes,
         &fifo_slot.placed,
         {part, request_.signature, marks, bounce_step, std::exchange(is_first_, false), is_last});
    stream_memops(stream_).write(fifo_slot.doorbell, 1).enqueue();
  }

  void take_delivery(const exchange_job& job, std::size_t index) {
    const std::size_t slot = index % proxy::slots;
    const exchange_job::piece part = job.piece_at(index, proxy_.slot_bytes());
    proxy::fifo_slot& fifo_slot = proxy_.slot_of(slot);
    stream_memops(stream_).await(fifo_slot.done).write(fifo_slot.done, 0).enqueue();
    if (part.receive_bytes == 0) return;
    if (job.operand != nullptr) return fold(job.fold_of(part, proxy_.inbound(slot)));
    copy(job.into + part.offset, proxy_.inbound(slot), part.receive_bytes);
  }

  // NOLINTNEXTLINE(readability-non-const-parameter): the kernel writes there.
  void copy(std::byte* to, const std::byte* from, std::size_t bytes, proxy::order* place,
            proxy::order note) {
    void* arguments[] = {&abort_flags_, static_cast<void*>(&to),    static_cast<void*>(&from),
                         &bytes,        static_cast<void*>(&place), &note};
    launch(copier(), ceil_div(bytes, 16 * kibibyte), arguments);
  }

  void launch(const void* kernel, std::size_t blocks, void** arguments) {
    const auto limit = static_cast<std::size_t>(request_.signature.max_blocks);
    blocks =
        std::clamp<std::size_t>(blocks, 1, limit == 0 ? most_blocks : lesser(limit, most_blocks));
    check(cudaLaunchKernel(kernel, static_cast<unsigned>(blocks), guarded_threads, arguments, 0,
                           stream_),
          "launch a kernel");
    ++launches_;
  }

  const call& request_;
  const proxy& proxy_;
  rank_state& local_peers_;
  const call& barrier_;
  cudaStream_t stream_;
  abort_flag_view abort_flags_;
  bool is_first_ = !request_.is_message();
  std::size_t launches_ = 0;
};

}  // namespace plenum::detail
