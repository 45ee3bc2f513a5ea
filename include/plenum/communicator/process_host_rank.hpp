#pragma once

#include <plenum/algorithm/fold.hpp>
#include <plenum/bootstrap/rendezvous.hpp>
#include <plenum/communicator/host_rank.hpp>
#include <plenum/communicator/island.hpp>
#include <plenum/communicator/registry.hpp>
#include <plenum/communicator/scratch_areas.hpp>
#include <plenum/memory/host_memory.hpp>

#include <cstddef>
#include <memory>
#include <span>
#include <utility>

namespace plenum::detail {

/// A host rank among several processes that all map each other. They use a `buffer` in place, and
/// pass other memory through their scratch areas.
class process_host_rank final : public host_rank {
 public:
  process_host_rank(std::shared_ptr<detail::island> shared, rendezvous& ranks)
      : host_rank(std::move(shared), ranks),
        scratch_(island().share(
            ranks, allocate_host(island().settings().scratch_bytes, audience::host))) {}

  region allocate(std::size_t bytes) override {
    return registry_.add(island().share(meeting_place(), allocate_host(bytes, audience::host)),
                         seat());
  }

  loan lend(const call& request) const override { return registry_.lend(request); }
  bool borrow(table<rank_buffers>& all) const override {
    return registry_.borrow(meeting_place(), all);
  }
  std::byte* borrow_from(int seat, const loan& theirs, const loan& mine) const override {
    return registry_.borrow(seat, theirs, mine);
  }

  std::span<std::byte> scratch(int seat) const override {
    return {scratch_.of(seat), scratch_.bytes()};
  }

 private:
  bool all_reduce(const call& request, stats& done) override {
    if (!suits_trays(request, request.input_bytes)) return host_rank::all_reduce(request, done);
    fill_tray(request, request.input_bytes);
    announce(request, {});
    await_agreement(request);
    const fold_job job{{trays().starts(), tray_of(meeting_place().number()), 0, seats()},
                       holding::elements,
                       request.buffers.output,
                       holding::elements,
                       request.parts(),
                       seats()};
    (*static_cast<const host_fold_function*>(request.fold))(job, request.reduction);
    done = one_step_stats(request, 1);
    return true;
  }

  scratch_areas scratch_;
  registry registry_;
};

}  // namespace plenum::detail
