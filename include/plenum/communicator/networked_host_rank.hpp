#pragma once

#include <plenum/algorithm/across.hpp>
#include <plenum/algorithm/executor.hpp>
#include <plenum/algorithm/fold.hpp>
#include <plenum/bootstrap/rendezvous.hpp>
#include <plenum/communicator/courier.hpp>
#include <plenum/communicator/distant_post.hpp>
#include <plenum/communicator/island.hpp>
#include <plenum/communicator/rank_state.hpp>
#include <plenum/communicator/scratch_areas.hpp>
#include <plenum/communicator/thread_team.hpp>
#include <plenum/core/bytes.hpp>
#include <plenum/core/config.hpp>
#include <plenum/core/light_span.hpp>
#include <plenum/memory/host_memory.hpp>

#include <algorithm>
#include <cstddef>
#include <memory>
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
        lobby_(island().share_one(island().among(world), allocate_host,
                                  meeting::bytes(island().roster())),
               island().waiter()),
        courier_(world, island()) {}

  region allocate(std::size_t bytes) override { return allocate_host(bytes, audience::process); }

  stats run(const call& request) override {
    return guarded([&] {
      request_ = &request;
      request.run_pass(pass::before);
      if (seats() > 1 || request.signature.irregular) {
        announce(request, {});
        meeting_place().release();
        await_agreement(request);
      }
      courier_.begin(request.signature);
      if (request.own_algorithm != nullptr) {
        exchange({});
        return perform(request, nullptr);
      }
      const island_scratch scratch{scratch_.starts(), scratch_.starts(), scratch_.bytes()};
      const stats done =
          run_across({*this, island().roster().places(), scratch, request.signature, request.shape,
                      request.buffers, own_traffic_of(request), island().roster().round_bytes()});
      request.run_pass(pass::after);
      return done;
    });
  }

  /// Carries the messages of any ranks of this one's family at once.
  PLENUM_ON_DEMAND
  static stats carry(light_span<const issued_call> messages) {
    return for_each_rank(messages, [](light_span<const issued_call> mine) {
      auto& self = static_cast<networked_host_rank&>(*mine.front().rank);
      return self.guarded([&] { return exchange_messages(self, mine); });
    });
  }

 private:
  template <class Work>
  stats guarded(const Work& work) {
    try {
      stats done = work();
      done.transport = courier_.transport_name();
      return done;
    } catch (const error& cause) {
      health().fail(cause);
      courier_.hang_up();
      health().throw_failure();
    } catch (...) {
      health().fail(error(errc::aborted, concat("the functor threw on rank ", rank()), {rank()}));
      courier_.hang_up();
      throw;
    }
  }

  /// Small enough to be combined from the cache, while the sockets' buffers keep the link busy.
  static constexpr std::size_t piece_bytes = 256 * kibibyte;

  void copy(std::byte* to, const std::byte* from, std::size_t bytes) override {
    if (bytes != 0) thread_team(island().waiter()).copy(to, from, bytes);
  }

  void fold(const fold_job& job) override {
    if (job.count != 0) {
      const traced step(health().timeline(), activity::reduce, job.count * request_->part_bytes());
      (*static_cast<const host_fold_function*>(request_->fold))(job, request_->reduction);
    }
  }

  void meet_island() override { lobby_.compare({}); }

  void exchange_all(light_span<const exchange_job> jobs) override { courier_.exchange_all(jobs); }

  void exchange(const exchange_job& job) override {
    if (job.operand == nullptr || job.from == nobody) {
      return courier_.exchange(job.to, {job.data, job.send_bytes}, job.from,
                               {job.into, job.receive_bytes}, job.labels);
    }
    const std::size_t room = std::max(piece_bytes, job.unit);
    if (arrivals_.size < room) arrivals_ = allocate_host(room, audience::process);
    for (std::size_t index = 0, pieces = job.pieces(room); index < pieces; ++index) {
      const exchange_job::piece part = job.piece_at(index, room);
      courier_.exchange(part.to, {job.data + lesser(part.offset, job.send_bytes), part.send_bytes},
                        part.from, {arrivals_.memory.get(), part.receive_bytes}, {});
      if (part.receive_bytes != 0) fold(job.fold_of(part, arrivals_.memory.get()));
    }
  }

  scratch_areas scratch_;
  meeting lobby_;  ///< For the steps within a call, which have no numbers among the calls.
  region arrivals_ = allocate_host(piece_bytes, audience::process);
  courier courier_;
  const call* request_ = nullptr;
};

}  // namespace plenum::detail
