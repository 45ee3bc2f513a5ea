#pragma once

#include <plenum/detail/bootstrap/rendezvous.hpp>
#include <plenum/detail/device/kernel.cuh>
#include <plenum/detail/device/kernel_timeline.cuh>
#include <plenum/detail/device/kernels/context.cuh>
#include <plenum/detail/device/kernels/params.cuh>
#include <plenum/detail/protocol/fifo_params.hpp>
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
#include <span>
#include <utility>

namespace plenum::detail {

/// The memory that one rank's kernels use: private state, and what the island shares. That is each
/// rank's LL buffer, which is followed by the packets of its FIFOs, their bytes, and its staging
/// buffer.
class device_workspace {
 public:
  device_workspace(rendezvous& ranks, island& members, layout chosen)
      : layout_(std::move(chosen)),
        me_(ranks.rank()),
        ranks_(ranks.size()),
        scratch_bytes_(round_up(members.settings().scratch_bytes, 256)) {
    const auto size = static_cast<std::size_t>(ranks_);
    const std::size_t slots = (size - 1) * layout_.fifo.slots;
    ll_buffers_ = share(
        ranks, members, layout_.ll_buffer,
        layout_.shape.bytes(ranks_) + slots * (layout_.fifo.slot_packets() + 1) * sizeof(packet));
    const std::size_t fifo_bytes = slots * layout_.fifo.slot_bytes;
    fifos_ =
        share(ranks, members, fifo_bytes == 0 ? memory_kind::nowhere : layout_.scratch, fifo_bytes);
    staging_ = share(ranks, members, layout_.scratch, scratch_bytes_);
    if (!layout_.ring.empty()) share_inboxes(ranks, members);
    const status_block& status = members.error_state().status_block();
    status_block_ = status.memory();

    // The private memory is all words of 64 bits.
    std::size_t words = 0;
    const auto take = [&](std::size_t count) { return std::exchange(words, words + count); };
    const std::size_t addresses = take(2 * size);
    const std::size_t states = take(layout_.shape.stripes + 1);
    const std::size_t counters = take(3);
    const std::size_t fifo_states = take(2 * size * fifo_state_words());
    const std::size_t overflow = take(size * sizeof(work_item) / sizeof(packet));
    private_ = allocate_device(members.gpu(), words * sizeof(packet));
    auto* const start = start_of<packet>(private_);
    work_counter_ = reinterpret_cast<unsigned*>(start + counters);
    note_counter_ = start + counters + 1;
    fifo_states_ = start + fifo_states;
    overflow_entries_ = reinterpret_cast<std::byte*>(start + overflow);
    staging_table_ = reinterpret_cast<std::byte**>(start + addresses + size);
    upload_addresses();

    context_.island = {me_, ranks_, 0, layout_.shape,
                       reinterpret_cast<packet**>(start + addresses)};
    context_.stripe_states = reinterpret_cast<stripe_state*>(start + states);
    context_.grid_barrier = start + counters + 2;
    context_.abort_flags = status.abort_flags();
    context_.departures = status.departures();
    context_.timeout_ns = status.timeouts_ns() + me_;
    context_.status = &status.status_of(me_).kernels;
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

  std::span<std::byte> scratch(int island_rank) const noexcept {
    return {staging_[island_rank].memory.get(), scratch_bytes_};
  }
  /// The starts of all ranks' `scratch`, as a table in device memory.
  std::byte* const* staging_table() const noexcept { return staging_table_; }

  /// For the ring protocol: this rank's inbox, and the next one's.
  rank_buffers inboxes() const noexcept { return {inbox_.memory.get(), next_inbox_.memory.get()}; }

  /// What is the same in every kernel's context.
  const kernel_context& context() const noexcept { return context_; }

  unsigned* work_counter() const noexcept { return work_counter_; }
  packet* note_counter() const noexcept { return note_counter_; }
  const layout& chosen_layout() const noexcept { return layout_; }

  /// The GPU memory that this rank has allocated.
  std::size_t gpu_bytes() const noexcept {
    return private_.size + on_gpu(ll_buffers_[me_]) + on_gpu(fifos_[me_]) + gpu_scratch_bytes() +
           on_gpu(inbox_);
  }

  std::size_t gpu_scratch_bytes() const noexcept { return on_gpu(staging_[me_]); }

  /// See the same members of `local_engine`.
  void release_scratch() { staging_ = table<region>(ranks_); }
  void restore_scratch(rendezvous& ranks, const island& members) {
    if (staging_[me_].size != 0) return;
    staging_ = share(ranks, members, layout_.scratch, scratch_bytes_);
    upload_addresses();
  }

  /// This rank's end of the FIFO to `peer` if it `sends`, and otherwise of that from `peer`.
  fifo_end fifo_with(int peer, bool sends) const noexcept {
    const fifo_shape& shape = layout_.fifo;
    const int from = sends ? me_ : peer;
    const int to = sends ? peer : me_;
    const auto first_slot = [&](int owner, int other) {
      return static_cast<std::size_t>(other < owner ? other : other - 1) * shape.slots;
    };
    const auto packets_of = [&](int owner) {
      return reinterpret_cast<packet*>(ll_buffers_[owner].memory.get() +
                                       layout_.shape.bytes(ranks_));
    };
    const std::size_t all_slots = static_cast<std::size_t>(ranks_ - 1) * shape.slots;
    return {
        packets_of(to) + first_slot(to, from) * shape.slot_packets(),
        shape.slot_bytes == 0 ? nullptr
                              : fifos_[to].memory.get() + first_slot(to, from) * shape.slot_bytes,
        packets_of(from) + all_slots * shape.slot_packets() + first_slot(from, to),
        fifo_states_ + static_cast<std::size_t>(2 * peer + (sends ? 1 : 0)) * fifo_state_words(),
        peer,
        sends};
  }

  /// Fills a table for the stream's next kernel. Entries that do not fit inline are written to GPU
  /// memory by extra launches, whose number is returned. They go to `room`, or if that is null to
  /// memory that has a `work_item` for each rank.
  template <class T, int Inline>
  std::size_t fill(param_table<T, Inline>& to, const T* entries, int count, cudaStream_t stream,
                   std::byte* room = nullptr) const {
    if (room == nullptr) room = overflow_entries_;
    return upload(room, to.assign({entries, static_cast<std::size_t>(count)}, room), stream);
  }

  /// Has the stream write whole words to GPU memory, and returns how many kernels that has taken.
  static std::size_t upload(std::byte* to, std::span<const std::byte> entries,
                            cudaStream_t stream) {
    for (std::size_t done = 0; done < entries.size(); done += sizeof(table_chunk)) {
      const std::size_t length = lesser(sizeof(table_chunk), entries.size() - done);
      table_chunk part{};
      std::memcpy(&part, entries.data() + done, length);
      table_filler().launch({1, static_cast<unsigned>(length / sizeof(std::uint64_t)), stream},
                            reinterpret_cast<std::uint64_t*>(to + done), part);
    }
    return ceil_div(entries.size(), sizeof(table_chunk));
  }

  static const kernel<std::uint64_t*, table_chunk>& table_filler() {
    static const kernel filler(&fill_table_kernel<table_chunk>);
    return filler;
  }

 private:
  static std::size_t on_gpu(const region& part) noexcept { return part.device < 0 ? 0 : part.size; }

  std::size_t fifo_state_words() const noexcept { return fifo_end::readers + layout_.fifo.slots; }

  void share_inboxes(rendezvous& ranks, const island& members) {
    const auto mine = std::ranges::find(layout_.ring, me_, &ring_place::rank);
    const int next = (mine + 1 == layout_.ring.end() ? layout_.ring.begin() : mine + 1)->rank;
    const std::size_t bytes = 2 * ring_job::slot_bytes * layout_.shape.stripes;
    const table<region> all =
        ipc_lifetime::share(ranks, members,
                            mine->is_direct ? allocate_device(members.gpu(), bytes, members.users())
                                            : allocate_pinned(bytes, members.users()),
                            {}, [next](int peer) { return peer == next; });
    inbox_ = all[me_];
    next_inbox_ = all[next];
  }

  /// Writes the addresses of all LL buffers, and then of all staging buffers.
  void upload_addresses() const {
    void* const to = static_cast<void*>(staging_table_ - ranks_);
    table<std::byte*> addresses(2 * ranks_);
    for (int peer = 0; peer < ranks_; ++peer) {
      addresses[peer] = ll_buffers_[peer].memory.get();
      addresses[ranks_ + peer] = staging_[peer].memory.get();
    }
    const auto bytes = raw_bytes(addresses.begin(), static_cast<std::size_t>(addresses.size()));
    run_on_temporary_stream([&](cudaStream_t stream) {
      check(cudaMemcpyAsync(to, bytes.data(), bytes.size(), cudaMemcpyDefault, stream),
            "copy a table");
    });
  }

  layout layout_;
  int me_;
  int ranks_;
  std::size_t scratch_bytes_;
  region status_block_;
  table<region> ll_buffers_;
  table<region> fifos_;
  table<region> staging_;
  region inbox_;
  region next_inbox_;
  std::shared_ptr<kernel_log> log_;
  region private_;  // freed first: cudaFree waits for kernels that may use the rest
  unsigned* work_counter_ = nullptr;
  packet* note_counter_ = nullptr;
  packet* fifo_states_ = nullptr;
  std::byte* overflow_entries_ = nullptr;
  std::byte** staging_table_ = nullptr;
  kernel_context context_;
};

}  // namespace plenum::detail
