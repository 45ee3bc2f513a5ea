#pragma once

#include <plenum/algorithm/executor.hpp>
#include <plenum/algorithm/guarded_kernels.cuh>
#include <plenum/communicator/rank_state.hpp>
#include <plenum/communicator/relay.hpp>
#include <plenum/communicator/spool.hpp>
#include <plenum/core/bytes.hpp>
#include <plenum/core/cuda.cuh>
#include <plenum/core/light_span.hpp>
#include <plenum/core/stream_words.cuh>

#include <cuda_runtime.h>

#include <algorithm>
#include <cstddef>
#include <utility>

namespace plenum::detail {

/// Enqueues one call's copies, folds and exchanges on a stream.
class stream_executor final : public executor {
 public:
  static const void* copier() { return reinterpret_cast<const void*>(&copy_kernel<relay::order>); }

  /// `barrier` is a call of `mates`, on the stream that is to be used.
  stream_executor(const call& request, const relay& network, rank_state& mates, const call& barrier)
      : request_(request),
        relay_(network),
        mates_(mates),
        barrier_(barrier),
        stream_(barrier.stream),
        alarms_{mates.health().board().alarms(), 1 + mates.seats()} {}

  std::size_t launches() const noexcept { return launches_; }

  void copy(std::byte* to, const std::byte* from, std::size_t bytes) override {
    if (bytes != 0) copy(to, from, bytes, nullptr, {});
  }

  void fold(const fold_job& job) override {
    void* arguments[] = {&alarms_, const_cast<fold_job*>(&job),
                         const_cast<void*>(request_.reduction)};
    if (job.count != 0) launch(request_.fold, ceil_div(job.count, guarded_threads), arguments);
  }

  void meet_island() override { launches_ += mates_.run(barrier_).launches; }

  void exchange(const exchange_job& job) override {
    if (job.to != nobody || job.from != nobody || is_first_) run(job, spool::step::none);
  }

  void exchange_all(light_span<const exchange_job> jobs) override {
    for (exchange_job job : jobs) {
      job.receive_bytes = 0;
      run(job, job.to != nobody ? spool::step::put : spool::step::expect);
    }
    run({}, spool::step::exchange);
    for (const exchange_job& job : jobs) {
      if (job.from != nobody) run(job, spool::step::take);
    }
  }

 private:
  // Enough to fill PCIe, and few enough that their looks at the alarms do not add up.
  static constexpr std::size_t most_blocks = 64;

  void run(const exchange_job& job, spool::step spooling) {
    const std::size_t pieces = job.pieces(relay_.slot_bytes());
    for (std::size_t index = 0; index < pieces + relay::slots; ++index) {
      if (index >= relay::slots) take_delivery(job, index - relay::slots);
      if (index < pieces) place_order(job, index, index + 1 == pieces, spooling);
    }
  }

  void place_order(const exchange_job& job, std::size_t index, bool is_last, spool::step spooling) {
    const std::size_t slot = index % relay::slots;
    const exchange_job::piece part = job.piece_at(index, relay_.slot_bytes());
    relay::desk& desk = relay_.desk_of(slot);
    labels marks = job.labels;
    marks.continues = index != 0;
    copy(relay_.outbound(slot), job.data + lesser(part.offset, job.send_bytes), part.send_bytes,
         &desk.placed,
         {part, request_.signature, marks, spooling, std::exchange(is_first_, false), is_last});
    stream_words(stream_).write(desk.rung, 1).enqueue();
  }

  void take_delivery(const exchange_job& job, std::size_t index) {
    const std::size_t slot = index % relay::slots;
    const exchange_job::piece part = job.piece_at(index, relay_.slot_bytes());
    relay::desk& desk = relay_.desk_of(slot);
    stream_words(stream_).await(desk.done).write(desk.done, 0).enqueue();
    if (part.receive_bytes == 0) return;
    if (job.operand != nullptr) return fold(job.fold_of(part, relay_.inbound(slot)));
    copy(job.into + part.offset, relay_.inbound(slot), part.receive_bytes);
  }

  // NOLINTNEXTLINE(readability-non-const-parameter): the kernel writes there.
  void copy(std::byte* to, const std::byte* from, std::size_t bytes, relay::order* place,
            relay::order note) {
    void* arguments[] = {&alarms_, static_cast<void*>(&to),    static_cast<void*>(&from),
                         &bytes,   static_cast<void*>(&place), &note};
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
  const relay& relay_;
  rank_state& mates_;
  const call& barrier_;
  cudaStream_t stream_;
  alarm_view alarms_;
  bool is_first_ = !request_.is_message();
  std::size_t launches_ = 0;
};

}  // namespace plenum::detail
