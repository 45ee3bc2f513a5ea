#pragma once

#include <plenum/algorithm/direct.hpp>
#include <plenum/algorithm/fold.hpp>
#include <plenum/bootstrap/rendezvous.hpp>
#include <plenum/communicator/host_rank.hpp>
#include <plenum/communicator/island.hpp>
#include <plenum/communicator/registry.hpp>
#include <plenum/communicator/scratch_areas.hpp>
#include <plenum/core/bytes.hpp>
#include <plenum/memory/host_memory.hpp>

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <memory>
#include <utility>

namespace plenum::detail {

/// A host rank among several processes that all map each other. They use a `buffer` in place, and
/// pass other memory through their scratch areas.
class process_host_rank final : public host_rank {
 public:
  process_host_rank(std::shared_ptr<detail::island> shared, rendezvous& ranks)
      : host_rank(std::move(shared), ranks),
        scratch_(island().share(
            ranks,
            allocate_host(2 * tray_bytes + island().settings().scratch_bytes, audience::host))) {}

  region allocate(std::size_t bytes) override {
    return registry_.add(island().share(meeting_place(), allocate_host(bytes, audience::host)),
                         seat());
  }

 private:
  /// A scratch area begins with two trays, which calls take in turn.
  static constexpr std::size_t tray_bytes = 2 * kibibyte;

  /// What a rank stages for each peer in a round, so that all of it stays in the caches.
  static constexpr std::size_t piece_bytes = 128 * kibibyte;

  bool reduce(const call& request, stats& done) override {
    const std::size_t bytes = request.signature.bytes();
    const bool is_small =
        bytes <= tray_bytes && bytes * static_cast<std::size_t>(seats()) <= 8 * tray_bytes;
    if (is_small && request.signature.algorithm != algorithm::direct) {
      return reduce_from_trays(request, done);
    }

    if (!meet({request.signature, registry_.lend(request.buffers, bytes)})) return false;
    if (registry_.borrow(meeting_place(), buffers())) {
      plan_direct(request);
    } else {
      plan_staged(request);
    }
    return run_direct(request, done);
  }

  /// One step, as with packets. The meeting is the flag for the whole message.
  bool reduce_from_trays(const call& request, stats& done) {
    const std::size_t tray = (meeting_place().number() + 1) % 2 * tray_bytes;
    std::memcpy(scratch_.of(seat()) + tray, request.buffers.input, request.signature.bytes());
    if (!meet({request.signature})) return false;
    fold_of(request)({{scratch_.starts(), tray, 0, seats()},
                      holding::elements,
                      request.buffers.output,
                      holding::elements,
                      request.parts(),
                      seats()},
                     request.reduction);
    done = packet_stats(request, 1);
    return true;
  }

  void plan_staged(const call& request) {
    const auto area = [&](int peer) { return scratch_.of(peer) + 2 * tray_bytes; };
    for (int peer = 0; peer < seats(); ++peer) {
      buffers()[peer] = peer == seat() ? request.buffers : rank_buffers{area(peer), area(peer)};
    }
    const std::size_t wanted = static_cast<std::size_t>(seats()) *
                               std::max(piece_bytes, cache_line * request.part_bytes());
    plan_direct(request).stage(area(seat()), lesser(wanted, scratch_.bytes() - 2 * tray_bytes),
                               seats(), 1, request.part_bytes(), cache_line);
  }

  static host_fold_function fold_of(const call& request) {
    return *static_cast<const host_fold_function*>(request.fold);
  }

  scratch_areas scratch_;
  registry registry_;
};

}  // namespace plenum::detail
