#pragma once

#include <plenum/detail/comm/engine.hpp>
#include <plenum/detail/comm/rank.hpp>
#include <plenum/detail/host/entry_points.hpp>
#include <plenum/detail/host/message_engine.hpp>
#include <plenum/detail/host/team.hpp>
#include <plenum/detail/net/algorithms/executor.hpp>
#include <plenum/detail/net/between_islands.hpp>
#include <plenum/detail/net/framing.hpp>
#include <plenum/detail/net/network_link.hpp>
#include <plenum/detail/shm/staging_buffers.hpp>
#include <plenum/memory/host_memory.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>

namespace plenum::detail {

/// Runs the host collectives of a job with several islands. The calling thread does all the work.
class host_net_engine final : public net_engine, private executor {
 public:
  /// All ranks of the job construct it together.
  host_net_engine(rank_state& rank, rendezvous& world)
      : rank_(rank),
        scratch_(rank.island().share_slices(rank.island().among(world),
                                            rank.island().settings().scratch_bytes)),
        framing_(world, rank.island()) {
    framing_.links().register_memory(arrivals_, network::owner::library);
    rank.local().messages()->attach(std::make_unique<network_link>(world, rank.island()));
  }

  stats run(call_batch calls) override {
    return run_on_rank_threads(
        calls, [](call_batch mine) { return mine.front().rank->net().run_own(mine); });
  }

  stats run_own(call_batch mine) override {
    try {
      stats done = run_collective(*mine.front().call);
      done.transport = framing_.transport_name();
      return done;
    } catch (const error& cause) {
      rank_.error_state().fail(cause);
      framing_.disconnect();
      rank_.error_state().throw_failure();
    } catch (...) {
      rank_.error_state().fail(functor_error(rank_.rank()));
      framing_.disconnect();
      throw;
    }
  }

 private:
  stats run_collective(const call& request) {
    request_ = &request;
    request.run_pass(pass::prologue);
    if (rank_.island_size() > 1 || request.signature.irregular) {
      rank_.barrier().announce(request, {});
      rank_.barrier().release();
      rank_.barrier().await_agreement(request);
    }
    framing_.begin(request.signature);
    stats done = run_between_islands({&rank_, &request}, *this,
                                     {scratch_.starts(), scratch_.starts(), scratch_.bytes()});
    if (request.own_algorithm != nullptr) done = run_own_algorithm({&rank_, &request}, nullptr);
    request.run_pass(pass::epilogue);
    return done;
  }

  /// Small enough to be combined from the cache, while the sockets' buffers keep the link busy.
  static constexpr std::size_t piece_bytes = 256 * kibibyte;

  void copy(std::byte* to, const std::byte* from, std::size_t bytes) override {
    if (bytes != 0) thread_team(rank_.island().backoff_wait()).copy(to, from, bytes);
  }

  void fold(const fold_job& job) override {
    if (job.count != 0) {
      const traced step(rank_.error_state().timeline(), activity::reduce,
                        job.count * request_->part_bytes());
      request_->program->fold(job, request_->reduction);
    }
  }

  void island_barrier() override {
    rank_.step_barrier().compare({.collective = id_of<step_barrier_collective>});
  }

  void exchange(const exchange_job& job) override {
    // A rank that only sends in a reducing round cuts the same pieces as the one that folds them.
    if (job.operand == nullptr) {
      return framing_.exchange(job.piece_at(0, SIZE_MAX), job.data, job.into);
    }
    const std::size_t room = std::max(piece_bytes, job.unit);
    if (arrivals_.size < room) arrivals_ = allocate_host(room, sharing_scope::process);
    for (std::size_t index = 0, pieces = job.pieces(room); index < pieces; ++index) {
      const exchange_piece part = job.piece_at(index, room);
      framing_.exchange(part, job.source_of(part), arrivals_.memory.get());
      if (part.receive_bytes != 0) fold(job.fold_of(part, arrivals_.memory.get()));
    }
  }

  rank_state& rank_;
  staging_buffers scratch_;
  region arrivals_ = allocate_host(piece_bytes, sharing_scope::process);
  framing_layer framing_;
  const call* request_ = nullptr;
};

}  // namespace plenum::detail
