#pragma once

#include <plenum/detail/comm/rank.hpp>
#include <plenum/detail/host/cma.hpp>
#include <plenum/detail/host/entry_points.hpp>
#include <plenum/detail/host/team.hpp>
#include <plenum/detail/protocol/partitioner.hpp>
#include <plenum/detail/shm/staging_buffers.hpp>
#include <plenum/detail/util/prefetch.hpp>
#include <plenum/detail/util/table.hpp>
#include <plenum/memory/host_memory.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace plenum::detail {

/// What a rank stages or reads for each peer in one round, so that all of it stays in the caches.
inline constexpr std::size_t host_piece_bytes = 128 * kibibyte;

/// How the host ranks of several processes reach memory that is not a `buffer`.
struct host_ipc {
  host_ipc(island& members, rendezvous& ranks)
      : scratch(members.share_slices(ranks, members.settings().scratch_bytes)),
        cma(members, ranks) {}

  /// `input`, if peers should read blocks of `block_bytes` from it by cross-memory attach, or null.
  void* expose(const std::byte* input, std::size_t block_bytes,
               const buffer_handles& exported) const {
    const bool can_read = cma.suits(block_bytes) && (exported.input != 0 || cma.reaches(input));
    return can_read ? const_cast<std::byte*>(input) : nullptr;
  }

  staging_buffers scratch;
  cma_reader cma;
};

/// Runs the protocols on one host rank's thread, for calls that the island has agreed on. Members
/// that return a `bool` return false if the communicator has failed.
class host_worker {
 public:
  /// The first bytes of a rank's LL buffer are eager buffers of this size, one for each descriptor
  /// of the host barrier. A rank copies a small input there before the host barrier, and peers read
  /// it afterwards.
  static constexpr std::size_t eager_bytes = 2 * kibibyte;

  host_worker(rank_state& rank, rendezvous& ranks)
      : rank_(rank),
        view_{rank.island_rank(),
              rank.island_size(),
              any_digest,
              ll_shape::fitting(256 * kibibyte, 1, rank.island_size(), 1024),
              {}},
        shared_(
            rank.island().share_slices(ranks, all_eager_bytes + view_.shape.bytes(view_.ranks))),
        ll_buffers_(view_.ranks),
        buffers_(view_.ranks),
        work_(view_.ranks),
        pointers_(view_.ranks),
        scratch_(view_.ranks),
        team_(rank.island().backoff_wait()),
        stripe_(team_, view_, 0) {
    for (int peer = 0; peer < view_.ranks; ++peer) {
      ll_buffers_[peer] = reinterpret_cast<packet*>(shared_.of(peer) + all_eager_bytes);
    }
    view_.ll_buffers = ll_buffers_.begin();
  }

  void begin_call(std::uint64_t number) noexcept { call_ = number; }

  /// The eager buffer that a rank uses in the current call.
  std::byte* eager_buffer(int island_rank) const {
    return shared_.of(island_rank) + eager_offset(call_);
  }

  /// Prepares this rank's eager buffer for a next call with as much input.
  void prefetch_next_eager_buffer(std::size_t bytes) const noexcept {
    const std::byte* const next = shared_.of(view_.rank) + eager_offset(call_ + 1);
    for (std::size_t at = 0; at < bytes; at += cache_line) prefetch_for_store(next + at);
  }

  /// The eager buffers of all ranks, as the operands of a fold.
  operands eager_operands() const {
    return {shared_.starts(), eager_offset(call_), 0, view_.ranks};
  }

  /// Where the members below find every rank's buffers.
  table<rank_buffers>& buffers() noexcept { return buffers_; }

  host_program::host_stripe& own_stripe() noexcept { return stripe_; }

  /// The stats of a call in which `parts` went between this rank and others.
  stats stats_of(const call& request, algorithm used, std::size_t steps, std::size_t parts) const {
    return {used, rank_.island().transport_name(), steps, parts * request.part_bytes()};
  }

  stats one_shot_stats(const call& request, std::size_t steps) const {
    return stats_of(request, algorithm::packets, steps,
                    static_cast<std::size_t>(view_.ranks - 1) * request.parts());
  }

  /// A whole all-reduce. It enters the host barrier itself, once its first packets are on their
  /// way.
  bool one_shot(const call& request, stats& done) {
    const auto job = one_shot_job::plan(request.buffers.input, request.buffers.output,
                                        request.parts(), request.part_bytes(), 1, view_.shape);
    done = one_shot_stats(request, job.steps());
    return request.program->one_shot(stripe_, entry_barrier(rank_.barrier(), request.signature),
                                     job, request.reduction);
  }

  /// Works on this rank's slice, in place on `buffers()` or else through `scratch`.
  bool two_shot(const call& request, stats& done, const staging_buffers* scratch = nullptr) {
    const auto prepare = [&](staging& job, std::size_t remote_parts) {
      if (scratch != nullptr) stage(job, *scratch, request.part_bytes());
      done = stats_of(request, algorithm::direct, job.steps(), remote_parts);
    };
    if (!request.is_table_driven()) {
      auto job = uniform_job::plan(request.buffers, view_.ranks, request.parts(),
                                   request.part_bytes(), cache_line);
      job.pointers = buffers_.begin();
      prepare(job, 2 * static_cast<std::size_t>(view_.ranks - 1) * job.given(view_.rank).length);
      return request.program->two_shot(stripe_, job, request.reduction);
    }
    const call_extents extents = rank_.barrier().extents_of(request);
    const partitioner slices(extents, partitioner::cut::balanced, request.part_bytes(), cache_line);
    auto job = scratch == nullptr ? list_work(slices, false)
                                  : host_program::host_table_job{
                                        slices.plan(view_.rank, request.buffers, work_.begin()),
                                        {work_.begin()},
                                        pointers_.begin()};
    prepare(job, slices.remote_elements(view_.rank));
    return request.program->table_driven(stripe_, job, request.reduction, false);
  }

  /// Makes this rank's own result from the inputs in `buffers()`, with no flags. If `are_blocks`, a
  /// peer's entry holds only what that peer sends to this rank.
  bool pull(const call& request, const call_extents& extents, bool are_blocks) {
    const auto job = list_work(pulled(request, extents), are_blocks);
    return job.destinations == 0 ||
           request.program->table_driven(stripe_, job, request.reduction, true);
  }

  /// `pull` from the eager buffers, for a call that only moves data. Planning so short a copy would
  /// take longer than making it.
  stats copy_from_eager_buffers(const call& request, const call_extents& extents) const {
    const std::size_t size = request.part_bytes();
    std::size_t remote_parts = 0;
    for (int peer = 0; peer < view_.ranks; ++peer) {
      const auto [offset, length] = extents.received(view_.rank, peer);
      if (length == 0) continue;
      team_.copy(request.buffers.output + offset * size,
                 eager_buffer(peer) + extents.sent(peer, view_.rank).offset * size, length * size);
      if (peer != view_.rank) remote_parts += length;
    }
    return stats_of(request, algorithm::packets, 1, remote_parts);
  }

  stats pull_stats(const call& request, const call_extents& extents, algorithm used,
                   std::size_t steps) const {
    return stats_of(request, used, steps, pulled(request, extents).remote_elements(view_.rank));
  }

 private:
  static constexpr std::size_t all_eager_bytes = host_barrier::depth * eager_bytes;

  /// The host barrier compares the calls, so the flags need not.
  static constexpr std::uint32_t any_digest = 2;

  class entry_barrier final : public host_entry_barrier {
   public:
    entry_barrier(host_barrier& barrier, const signature& call) : barrier_(barrier), call_(call) {}

    void send() const override { barrier_.post({call_}); }
    bool receive() const override { return barrier_.gather(); }

   private:
    host_barrier& barrier_;
    const signature& call_;
  };

  static partitioner pulled(const call& request, const call_extents& extents) {
    return {extents, partitioner::cut::pulled, request.part_bytes(), cache_line};
  }

  /// The host barrier separates the calls, so each may cut the staging buffers in its own way.
  void stage(staging& job, const staging_buffers& scratch, std::size_t part_bytes) {
    staging_shape shape = staging_shape::fitting(scratch.bytes(), view_.ranks, 1);
    shape.slot_bytes =
        lesser(shape.slot_bytes, std::max(host_piece_bytes, cache_line * part_bytes));
    for (int peer = 0; peer < view_.ranks; ++peer) scratch_[peer] = scratch.of(peer);
    job.route = route::staged;
    job.only_sends = false;
    job.stage(scratch_.begin(), shape, view_.ranks, 1, part_bytes, cache_line);
  }

  static std::size_t eager_offset(std::uint64_t call) {
    return call % host_barrier::depth * eager_bytes;
  }

  host_program::host_table_job list_work(const partitioner& slices, bool are_blocks) {
    const table_params params =
        slices.plan_in_place(view_.rank, buffers_.begin(), work_.begin(), are_blocks);
    for (int peer = 0; peer < view_.ranks; ++peer) pointers_[peer] = work_[peer].ends;
    return {params, {work_.begin()}, pointers_.begin()};
  }

  rank_state& rank_;
  std::uint64_t call_ = 0;
  island_view view_;
  staging_buffers shared_;
  table<packet*> ll_buffers_;
  table<rank_buffers> buffers_;
  table<work_item> work_;
  table<rank_buffers> pointers_;
  table<std::byte*> scratch_;
  thread_team team_;
  host_program::host_stripe stripe_;
};

}  // namespace plenum::detail
