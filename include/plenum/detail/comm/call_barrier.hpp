#pragma once

#include <plenum/detail/call/call.hpp>
#include <plenum/detail/shm/counts_table.hpp>
#include <plenum/detail/shm/host_barrier.hpp>
#include <plenum/detail/shm/island.hpp>

#include <cstddef>

namespace plenum::detail {

/// The barrier inside a call that spans islands.
inline constexpr collective step_barrier_collective{.name = "barrier", .work = island_work::none};

/// The host barrier at which an island begins each call. It adds the counts of `_v` calls, which do
/// not fit a signature.
class call_barrier final : public host_barrier {
 public:
  /// All ranks of the island construct it together. It maps `extra_bytes` more, for `extra()`.
  call_barrier(island& members, rendezvous& local_peers, std::size_t extra_bytes = 0)
      : host_barrier(members.share_one(local_peers, allocate_host,
                                       counts_table::bytes(members.island_size()) + extra_bytes +
                                           host_barrier::bytes(members.peer_table())),
                     members.backoff_wait()),
        island_(members),
        counts_(memory(), members.peer_table().members()) {}

  std::byte* extra() const noexcept { return memory() + counts_table::bytes(size()); }

  /// Enters the barrier without waiting. `address` becomes `call_descriptor::handle`.
  void announce(const call& request, const buffer_handles& exported, void* address = nullptr) {
    if (request.signature.irregular) {
      counts_.enter(number() + 1, rank(), request.extents, job_size());
    }
    post({request.signature, exported, address}, request.fusion_digest);
    island_.backoff_wait().notify();
  }

  /// Waits until the island has announced the same call, with counts that fit this rank's.
  void await_agreement(const call& request) const {
    if (!gather()) island_.error_state().throw_failure();
    check_counts(request, rank());
  }

  /// Throws `mismatch` unless `island_rank` and each of its peers expect what the other sends.
  void check_counts(const call& request, int island_rank) const {
    if (request.signature.irregular) {
      counts_.check(number(), island_rank, request.signature, request.part_bytes());
    }
  }

  /// What the agreed call moves between any two ranks, in a job of one island.
  call_extents extents_of(const call& request) const {
    if (request.signature.irregular) return counts_.read(number(), request.signature);
    return {request.signature, size(), request.parts()};
  }

  /// What the agreed call moves to and from this rank, in a job of several islands.
  call_extents own_extents_of(const call& request) const {
    const bool irregular = request.signature.irregular;
    return {request.signature, job_size(),
            irregular ? counts_.extremes(number()).length : request.parts(), request.extents, 0};
  }

  /// The most bytes of input that any rank of the island uses in the agreed call.
  std::size_t longest_input_bytes(const call& request) const {
    if (request.signature.irregular) {
      return counts_.extremes(number()).offset * request.part_bytes();
    }
    const int blocks = request.signature.pattern().splits_input ? job_size() : 1;
    return static_cast<std::size_t>(blocks) * request.signature.bytes();
  }

 private:
  int job_size() const noexcept { return island_.peer_table().size(); }

  island& island_;
  counts_table counts_;
};

}  // namespace plenum::detail
