#pragma once

#include <plenum/algorithm/block_team.cuh>
#include <plenum/algorithm/message_kernel.cuh>
#include <plenum/algorithm/rank_table.cuh>
#include <plenum/bootstrap/rendezvous.hpp>
#include <plenum/communicator/island.hpp>
#include <plenum/communicator/kernel_timeline.cuh>
#include <plenum/communicator/lease.hpp>
#include <plenum/communicator/topology.hpp>
#include <plenum/core/cuda.cuh>
#include <plenum/core/table.hpp>
#include <plenum/memory/device_memory.cuh>

#include <cuda_runtime.h>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>

namespace plenum::detail {

/// The memory that one rank's kernels work in.
class device_workspace {
 public:
  device_workspace(rendezvous& ranks, island& members, const layout& chosen) : layout_(chosen) {
    const int size = ranks.size();
    const std::size_t pairs = 2 * static_cast<std::size_t>(size);

    // What only this rank's kernels use: lane states, tickets, the inboxes' addresses, far entries.
    const std::size_t states = layout_.shape.lanes + 1 + pairs * layout_.pair_shape.lanes + 1;
    const std::size_t address_bytes = static_cast<std::size_t>(size) * sizeof(packet*);
    own_ = allocate_device(
        members.gpu(), states * sizeof(lane_state) + address_bytes + pairs * sizeof(message_job));
    auto* const inbox_table = reinterpret_cast<packet**>(start_of<lane_state>(own_) + states);
    tickets_ = reinterpret_cast<unsigned*>(start_of<lane_state>(own_) + states - 1);
    far_entries_ = reinterpret_cast<std::byte*>(inbox_table + size);

    inboxes_ = share(ranks, members, layout_.inbox,
                     layout_.shape.bytes(size) + pairs * layout_.pair_shape.bytes(2));
    scratches_ = share(ranks, members, layout_.scratch, members.settings().scratch_bytes);
    board_ = members.health().board().memory();

    table<packet*> inboxes(size);
    for (int peer = 0; peer < size; ++peer) inboxes[peer] = start_of<packet>(inboxes_[peer]);
    run_aside([&](cudaStream_t stream) {
      check(cudaMemcpyAsync(static_cast<void*>(inbox_table),
                            static_cast<const void*>(inboxes.begin()), address_bytes,
                            cudaMemcpyDefault, stream),
            "copy a table");
    });

    context_ = {{ranks.rank(), size, 0, layout_.shape, inbox_table},
                start_of<lane_state>(own_),
                members.health().board().alarms(),
                members.health().board().departures(),
                members.health().board().timeouts_ns() + members.seat()};
#if PLENUM_TRACE_KERNELS
    log_ = kernel_timeline<>::start(members);
    context_.log = log_.get();
#endif
  }

  /// So many bytes of every rank of the island.
  static table<region> share(rendezvous& ranks, const island& members, residence where,
                             std::size_t bytes) {
    if (where == residence::nowhere) return table<region>(members.seats());
    if (where == residence::pinned_host) {
      return members.share(ranks, allocate_pinned(bytes, members.users()));
    }
    return lease::share(ranks, members, allocate_device(members.gpu(), bytes, members.users()), {});
  }

  const region& scratch(int seat) const noexcept { return scratches_[seat]; }
  const kernel_context& context() const noexcept { return context_; }
  unsigned* tickets() const noexcept { return tickets_; }
  const layout& chosen_layout() const noexcept { return layout_; }

  /// What the rank at `seat`, which is this one, has allocated on its GPU.
  std::size_t gpu_bytes(int seat) const noexcept {
    const auto on_gpu = [](const region& part) { return part.device < 0 ? 0 : part.size; };
    return own_.size + on_gpu(inboxes_[seat]) + on_gpu(scratches_[seat]);
  }

  /// The inbox that `seat` has for the messages that it sends to `peer`, or receives from it.
  packet* pair_inbox(int seat, int peer, bool sends) const noexcept {
    return reinterpret_cast<packet*>(inboxes_[seat].memory.get() +
                                     layout_.shape.bytes(inboxes_.size()) +
                                     pair_index(peer, sends) * layout_.pair_shape.bytes(2));
  }
  lane_state* pair_states(int peer, bool sends) const noexcept {
    return context_.lane_states + layout_.shape.lanes + 1 +
           pair_index(peer, sends) * layout_.pair_shape.lanes;
  }

  /// Makes `to` a table of `count` entries for the stream's next kernel. Returns the launches that
  /// this has taken.
  template <class T, int Near>
  std::size_t fill(near_table<T, Near>& to, const T* entries, int count,
                   cudaStream_t stream) const {
    std::copy_n(entries, std::min(count, Near), to.near);
    to.far = reinterpret_cast<const T*>(far_entries_);
    if (count <= Near) return 0;
    return send_far(entries + Near, static_cast<std::size_t>(count - Near) * sizeof(T), stream);
  }

  static const void* table_filler() {
    return reinterpret_cast<const void*>(&fill_table_kernel<table_chunk>);
  }

 private:
  static std::size_t pair_index(int peer, bool sends) {
    return 2 * static_cast<std::size_t>(peer) + (sends ? 1 : 0);
  }

  std::size_t send_far(const void* entries, std::size_t bytes, cudaStream_t stream) const {
    for (std::size_t done = 0; done < bytes; done += sizeof(table_chunk)) {
      const std::size_t length = lesser(sizeof(table_chunk), bytes - done);
      table_chunk part{};
      std::memcpy(&part, static_cast<const std::byte*>(entries) + done, length);
      std::byte* to = far_entries_ + done;
      void* arguments[] = {static_cast<void*>(&to), &part};
      check(
          cudaLaunchKernel(table_filler(), 1, static_cast<unsigned>(length / sizeof(std::uint64_t)),
                           arguments, 0, stream),
          "launch a kernel");
    }
    return ceil_div(bytes, sizeof(table_chunk));
  }

  layout layout_;
  region board_;
  table<region> inboxes_;
  table<region> scratches_;
  std::shared_ptr<kernel_log> log_;
  region own_;  // freed first, which waits for this GPU's kernels while the rest is still held
  unsigned* tickets_ = nullptr;
  std::byte* far_entries_ = nullptr;
  kernel_context context_;
};

}  // namespace plenum::detail
