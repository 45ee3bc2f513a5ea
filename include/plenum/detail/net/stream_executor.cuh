#pragma once

#include <plenum/detail/comm/rank.hpp>
#include <plenum/detail/device/entry_points.cuh>
#include <plenum/detail/device/kernels/net.cuh>
#include <plenum/detail/net/algorithms/executor.hpp>
#include <plenum/detail/net/bounce_buffer.hpp>
#include <plenum/detail/net/proxy.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/detail/util/cuda.cuh>
#include <plenum/detail/util/stream_memops.cuh>

#include <cuda_runtime.h>

#include <cstddef>
#include <span>
#include <utility>

namespace plenum::detail {

/// The `executor` of a device rank. It enqueues one call's copies, folds and exchanges on a stream;
/// the proxy thread does the network transfers.
class stream_executor final : public executor {
 public:
  static const auto& copier() {
    static const kernel copy(&copy_kernel<proxy::order>);
    return copy;
  }

  stream_executor(rank_state& rank, const call& call, const proxy& network, cudaStream_t stream)
      : rank_(rank),
        call_(call),
        proxy_(network),
        stream_(stream),
        abort_flags_{rank.error_state().status_block().abort_flags(), 1 + rank.island_size()} {
    barrier_.set_collective<step_barrier_collective>();
    barrier_.reduction = &nothing_;
    barrier_.stream = stream;
    // So that the island's kernels notice graphs that are replayed out of order.
    barrier_.signature.root = static_cast<std::int32_t>(call.signature.digest());
    entry_points<device_space>::bind<island_work::none, idle_reduction>(barrier_);
    rank.local().prepare(barrier_);
    barrier_.may_start_early = false;  // it may follow a stream wait rather than a kernel
  }

  std::size_t launches() const noexcept { return launches_; }

  void copy(std::byte* to, const std::byte* from, std::size_t bytes) override {
    if (bytes != 0) copy(to, from, bytes, nullptr, {});
  }

  void fold(const fold_job& job) override {
    if (job.count == 0) return;
    call_.kernels->fold.launch(next_launch(ceil_div(job.count, net_threads)), abort_flags_, job,
                               {call_.reduction});
  }

  void island_barrier() override {
    const issued_call step{&rank_, &barrier_};
    launches_ += rank_.local().run({&step, 1}).launches;
  }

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
  // Enough blocks to saturate PCIe, and few enough that polling the abort flags stays cheap.
  static constexpr std::size_t most_blocks = 64;

  /// Pipelines the pieces of an exchange through the proxy's slots.
  void run(const exchange_job& job, bounce_buffer::step bounce_step) {
    const std::size_t pieces = job.pieces(proxy_.slot_bytes());
    for (std::size_t index = 0; index < pieces + proxy::slots; ++index) {
      if (index >= proxy::slots) complete_piece(job, index - proxy::slots);
      if (index < pieces) submit_piece(job, index, index + 1 == pieces, bounce_step);
    }
  }

  void submit_piece(const exchange_job& job, std::size_t index, bool is_last,
                    bounce_buffer::step bounce_step) {
    const std::size_t slot = index % proxy::slots;
    const exchange_job::piece part = job.piece_at(index, proxy_.slot_bytes());
    proxy::fifo_slot& fifo_slot = proxy_.slot_of(slot);
    message_signatures labels = job.message_signatures;
    labels.continues = index != 0;
    copy(proxy_.outbound(slot), job.data + lesser(part.offset, job.send_bytes), part.send_bytes,
         &fifo_slot.pending,
         {part, call_.signature, labels, bounce_step, std::exchange(is_first_, false), is_last});
    stream_memops(stream_).write(fifo_slot.doorbell, 1).enqueue();
  }

  void complete_piece(const exchange_job& job, std::size_t index) {
    const std::size_t slot = index % proxy::slots;
    const exchange_job::piece part = job.piece_at(index, proxy_.slot_bytes());
    proxy::fifo_slot& fifo_slot = proxy_.slot_of(slot);
    stream_memops(stream_).await(fifo_slot.done).write(fifo_slot.done, 0).enqueue();
    if (part.receive_bytes == 0) return;
    if (job.operand != nullptr) return fold(job.fold_of(part, proxy_.inbound(slot)));
    copy(job.into + part.offset, proxy_.inbound(slot), part.receive_bytes);
  }

  /// Copies the bytes. The same kernel writes the work request to a non-null `destination`.
  void copy(std::byte* to, const std::byte* from, std::size_t bytes, proxy::order* destination,
            const proxy::order& order) {
    copier().launch(next_launch(ceil_div(bytes, 16 * kibibyte)), abort_flags_, to, from, bytes,
                    destination, order);
  }

  launch_config next_launch(std::size_t wanted_blocks) {
    ++launches_;
    return {pass_blocks(call_, lesser(wanted_blocks, most_blocks)), net_threads, stream_};
  }

  rank_state& rank_;
  const call& call_;
  const proxy& proxy_;
  cudaStream_t stream_;
  idle_reduction nothing_{};
  detail::call barrier_;
  abort_flag_view abort_flags_;
  bool is_first_ = !call_.is_message();
  std::size_t launches_ = 0;
};

}  // namespace plenum::detail
