#pragma once

#include <plenum/detail/bootstrap/rendezvous.hpp>
#include <plenum/detail/device/kernel.cuh>
#include <plenum/detail/device/kernel_timeline.cuh>
#include <plenum/detail/device/kernels/params.cuh>
#include <plenum/detail/device/kernels/send_recv.cuh>
#include <plenum/detail/device/kernels/team.cuh>
#include <plenum/detail/shm/ipc_lifetime.hpp>
#include <plenum/detail/shm/island.hpp>
#include <plenum/detail/topology/gpu_topology.hpp>
#include <plenum/detail/util/cuda.cuh>
#include <plenum/detail/util/table.hpp>
#include <plenum/memory/device_memory.cuh>

#include <cuda_runtime.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>

namespace plenum::detail {

/// The memory that one rank's kernels use: private state, and the island's LL and staging buffers.
class device_workspace {
 public:
  device_workspace(rendezvous& ranks, island& members, const layout& chosen) : layout_(chosen) {
    const int size = ranks.size();
    const std::size_t pairs = 2 * static_cast<std::size_t>(size);

    // The private memory holds the stripe states, the tile scheduler's work counter, the addresses
    // of the LL buffers, and the table entries that do not fit a kernel's parameters.
    const std::size_t states = layout_.shape.stripes + 1 + pairs * layout_.pair_shape.stripes + 1;
    const std::size_t address_bytes = static_cast<std::size_t>(size) * sizeof(packet*);
    private_ = allocate_device(
        members.gpu(), states * sizeof(stripe_state) + address_bytes + pairs * sizeof(message_job));
    auto* const ll_buffer_table =
        reinterpret_cast<packet**>(start_of<stripe_state>(private_) + states);
    work_counter_ = reinterpret_cast<unsigned*>(start_of<stripe_state>(private_) + states - 1);
    overflow_entries_ = reinterpret_cast<std::byte*>(ll_buffer_table + size);

    ll_buffers_ = share(ranks, members, layout_.ll_buffer,
                        layout_.shape.bytes(size) + pairs * layout_.pair_shape.bytes(2));
    staging_ = share(ranks, members, layout_.scratch, members.settings().scratch_bytes);
    status_block_ = members.error_state().status_block().memory();

    table<packet*> ll_buffers(size);
    for (int peer = 0; peer < size; ++peer) ll_buffers[peer] = start_of<packet>(ll_buffers_[peer]);
    run_on_temporary_stream([&](cudaStream_t stream) {
      check(cudaMemcpyAsync(static_cast<void*>(ll_buffer_table),
                            static_cast<const void*>(ll_buffers.begin()), address_bytes,
                            cudaMemcpyDefault, stream),
            "copy a table");
    });

    context_ = {{ranks.rank(), size, 0, layout_.shape, ll_buffer_table},
                start_of<stripe_state>(private_),
                members.error_state().status_block().abort_flags(),
                members.error_state().status_block().departures(),
                members.error_state().status_block().timeouts_ns() + members.island_rank()};
#if PLENUM_TRACE_KERNELS
    log_ = kernel_timeline::start(members);
    context_.log = log_.get();
#endif
  }

  /// Allocates `bytes` on every rank of the island, and maps them all. All ranks call it together.
  static table<region> share(rendezvous& ranks, const island& members, memory_kind where,
                             std::size_t bytes) {
    if (where == memory_kind::nowhere) return table<region>(members.island_size());
    if (where == memory_kind::pinned_host) {
      return members.share(ranks, allocate_pinned(bytes, members.users()));
    }
    return ipc_lifetime::share(ranks, members,
                               allocate_device(members.gpu(), bytes, members.users()), {});
  }

  const region& scratch(int island_rank) const noexcept { return staging_[island_rank]; }
  const kernel_context& context() const noexcept { return context_; }
  /// The context for the kernel of the call with this number at the host barrier.
  kernel_context context_of_call(std::uint64_t number) const noexcept {
    kernel_context numbered = context_;
    numbered.island.call = static_cast<std::uint32_t>(number) & island_view::call_mask;
    return numbered;
  }

  unsigned* work_counter() const noexcept { return work_counter_; }
  const layout& chosen_layout() const noexcept { return layout_; }

  /// The GPU memory that this rank has allocated. `island_rank` must be its own.
  std::size_t gpu_bytes(int island_rank) const noexcept {
    const auto on_gpu = [](const region& part) { return part.device < 0 ? 0 : part.size; };
    return private_.size + on_gpu(ll_buffers_[island_rank]) + on_gpu(staging_[island_rank]);
  }

  /// The LL buffer of `island_rank` for its sends to `peer`, or its receives from `peer`.
  packet* pair_ll_buffer(int island_rank, int peer, bool sends) const noexcept {
    return reinterpret_cast<packet*>(ll_buffers_[island_rank].memory.get() +
                                     layout_.shape.bytes(ll_buffers_.size()) +
                                     pair_index(peer, sends) * layout_.pair_shape.bytes(2));
  }
  stripe_state* pair_states(int peer, bool sends) const noexcept {
    return context_.stripe_states + layout_.shape.stripes + 1 +
           pair_index(peer, sends) * layout_.pair_shape.stripes;
  }

  /// Fills a table for the stream's next kernel. Entries that do not fit inline are written to GPU
  /// memory by extra launches, whose number is returned.
  template <class T, int Inline>
  std::size_t fill(param_table<T, Inline>& to, const T* entries, int count,
                   cudaStream_t stream) const {
    std::copy_n(entries, std::min(count, Inline), to.inlined);
    to.overflow = reinterpret_cast<const T*>(overflow_entries_);
    if (count <= Inline) return 0;
    return send_overflow(entries + Inline, static_cast<std::size_t>(count - Inline) * sizeof(T),
                         stream);
  }

  static const kernel<std::uint64_t*, table_chunk>& table_filler() {
    static const kernel filler(&fill_table_kernel<table_chunk>);
    return filler;
  }

 private:
  static std::size_t pair_index(int peer, bool sends) {
    return 2 * static_cast<std::size_t>(peer) + (sends ? 1 : 0);
  }

  std::size_t send_overflow(const void* entries, std::size_t bytes, cudaStream_t stream) const {
    for (std::size_t done = 0; done < bytes; done += sizeof(table_chunk)) {
      const std::size_t length = lesser(sizeof(table_chunk), bytes - done);
      table_chunk part{};
      std::memcpy(&part, static_cast<const std::byte*>(entries) + done, length);
      table_filler().launch({1, static_cast<unsigned>(length / sizeof(std::uint64_t)), stream},
                            reinterpret_cast<std::uint64_t*>(overflow_entries_ + done), part);
    }
    return ceil_div(bytes, sizeof(table_chunk));
  }

  layout layout_;
  region status_block_;
  table<region> ll_buffers_;
  table<region> staging_;
  std::shared_ptr<kernel_log> log_;
  region private_;  // freed first: cudaFree waits for kernels that may use the rest
  unsigned* work_counter_ = nullptr;
  std::byte* overflow_entries_ = nullptr;
  kernel_context context_;
};

}  // namespace plenum::detail
