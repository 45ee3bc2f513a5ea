#pragma once

#include <plenum/detail/bootstrap/rendezvous.hpp>
#include <plenum/detail/comm/rank.hpp>
#include <plenum/detail/host/fold.hpp>
#include <plenum/detail/host/team.hpp>
#include <plenum/detail/net/algorithms/executor.hpp>
#include <plenum/detail/net/algorithms/pairwise.hpp>
#include <plenum/detail/net/framing.hpp>
#include <plenum/detail/net/send_recv.hpp>
#include <plenum/detail/shm/island.hpp>
#include <plenum/detail/shm/staging_buffers.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/memory/host_memory.hpp>

#include <algorithm>
#include <cstddef>
#include <memory>
#include <span>
#include <utility>

namespace plenum::detail {

/// A host rank of a job with several islands. The calling thread does all its work.
class networked_host_rank final : public rank_state, private executor {
 public:
  networked_host_rank(const std::shared_ptr<detail::island>& shared, rendezvous& world)
      : rank_state(shared, shared->among(world)),
        scratch_(
            island().share(island().among(world),
                           allocate_host(island().settings().scratch_bytes, island().users()))),
        setup_barrier_(island().share_one(island().among(world), allocate_host,
                                          host_barrier::bytes(island().peer_table())),
                       island().backoff_wait()),
        framing_(world, island()) {}

  region allocate(std::size_t bytes) override {
    return allocate_host(bytes, sharing_scope::process);
  }

  stats run(const call& request) override {
    return guarded([&] {
      request_ = &request;
      request.run_pass(pass::before);
      if (island_size() > 1 || request.signature.irregular) {
        announce(request, {});
        barrier().release();
        await_agreement(request);
      }
      framing_.begin(request.signature);
      if (request.own_algorithm != nullptr) {
        exchange({});
        return perform(request, nullptr);
      }
      const island_scratch scratch{scratch_.starts(), scratch_.starts(), scratch_.bytes()};
      const stats done = run_across({*this, island().peer_table().places(), scratch,
                                     request.signature, request.shape, request.buffers,
                                     own_extents_of(request), island().peer_table().round_bytes()});
      request.run_pass(pass::after);
      return done;
    });
  }

  /// Carries the messages of any ranks of this one's family at once.
  static stats carry(std::span<const issued_call> messages) {
    return for_each_rank(messages, [](std::span<const issued_call> mine) {
      auto& self = static_cast<networked_host_rank&>(*mine.front().rank);
      return self.guarded([&] { return exchange_messages(self, mine); });
    });
  }

 private:
  template <class Work>
  stats guarded(const Work& work) {
    try {
      stats done = work();
      done.transport = framing_.transport_name();
      return done;
    } catch (const error& cause) {
      error_state().fail(cause);
      framing_.hang_up();
      error_state().throw_failure();
    } catch (...) {
      error_state().fail(
          error(errc::aborted, concat("the functor threw on rank ", rank()), {rank()}));
      framing_.hang_up();
      throw;
    }
  }

  /// Small enough to be combined from the cache, while the sockets' buffers keep the link busy.
  static constexpr std::size_t piece_bytes = 256 * kibibyte;

  void copy(std::byte* to, const std::byte* from, std::size_t bytes) override {
    if (bytes != 0) thread_team(island().backoff_wait()).copy(to, from, bytes);
  }

  void fold(const fold_job& job) override {
    if (job.count != 0) {
      const traced step(error_state().timeline(), activity::reduce,
                        job.count * request_->part_bytes());
      (*static_cast<const host_fold_function*>(request_->fold))(job, request_->reduction);
    }
  }

  void meet_island() override { setup_barrier_.compare({}); }

  void exchange_all(std::span<const exchange_job> jobs) override { framing_.exchange_all(jobs); }

  void exchange(const exchange_job& job) override {
    if (job.operand == nullptr || job.from == nobody) {
      return framing_.exchange(job.to, {job.data, job.send_bytes}, job.from,
                               {job.into, job.receive_bytes}, job.message_labels);
    }
    const std::size_t room = std::max(piece_bytes, job.unit);
    if (arrivals_.size < room) arrivals_ = allocate_host(room, sharing_scope::process);
    for (std::size_t index = 0, pieces = job.pieces(room); index < pieces; ++index) {
      const exchange_job::piece part = job.piece_at(index, room);
      framing_.exchange(part.to, {job.data + lesser(part.offset, job.send_bytes), part.send_bytes},
                        part.from, {arrivals_.memory.get(), part.receive_bytes}, {});
      if (part.receive_bytes != 0) fold(job.fold_of(part, arrivals_.memory.get()));
    }
  }

  staging_buffers scratch_;
  host_barrier
      setup_barrier_;  ///< For the steps within a call, which have no numbers among the calls.
  region arrivals_ = allocate_host(piece_bytes, sharing_scope::process);
  framing_layer framing_;
  const call* request_ = nullptr;
};

}  // namespace plenum::detail
