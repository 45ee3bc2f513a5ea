#pragma once

#include <plenum/algorithm/fold.hpp>
#include <plenum/bootstrap/rendezvous.hpp>
#include <plenum/communicator/host_rank.hpp>
#include <plenum/communicator/island.hpp>
#include <plenum/communicator/peer_reader.hpp>
#include <plenum/communicator/registry.hpp>
#include <plenum/communicator/scratch_areas.hpp>
#include <plenum/core/light_span.hpp>
#include <plenum/memory/host_memory.hpp>

#include <algorithm>
#include <cstddef>
#include <memory>
#include <utility>

namespace plenum::detail {

/// A host rank among several processes that all map each other. They use a `buffer` in place. Other
/// memory they fetch from each other if they may, and else pass through their scratch areas.
class process_host_rank final : public host_rank {
 public:
  process_host_rank(std::shared_ptr<detail::island> shared, rendezvous& ranks)
      : host_rank(std::move(shared), ranks),
        scratch_(island().share(ranks,
                                allocate_host(island().settings().scratch_bytes, audience::host))),
        exposed_(island().share_one(ranks, allocate_host,
                                    static_cast<std::size_t>(seats()) * sizeof(const std::byte*))),
        reader_(island(), ranks) {}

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

  light_span<std::byte> scratch(int seat) const override {
    return {scratch_.of(seat), scratch_.bytes()};
  }

  const std::byte* expose(const call& send, const loan& lent) const override {
    if (!reader_.suits(send.input_bytes)) return nullptr;
    return lent.input != 0 || reader_.reaches(send.buffers.input) ? send.buffers.input : nullptr;
  }

  void fetch(int seat, std::byte* to, const std::byte* from, std::size_t bytes) const override {
    reader_.fetch(seat, to, from, bytes);
  }

 private:
  /// What a rank stages for each peer in a round, so that all of it stays in the caches.
  static constexpr std::size_t piece_bytes = 128 * kibibyte;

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

  bool run_agreed(const call& request, stats& done) override {
    if (borrow(buffers())) return run_slices(request, done, {});
    if (request.is_listed() && is_worth_fetching(request)) {
      exposed()[seat()] = exposed_input(request);
      if (!exchange()) return false;
      const bool all_exposed = std::count(exposed(), exposed() + seats(), nullptr) == 0;
      if (all_exposed) return run_fetched(request, done);
    }

    for (int peer = 0; peer < seats(); ++peer) {
      buffers()[peer] = {scratch_.of(peer), scratch_.of(peer)};
    }
    buffers()[seat()] = request.buffers;
    const std::size_t wanted = static_cast<std::size_t>(seats()) *
                               std::max(piece_bytes, cache_line * request.part_bytes());
    return run_slices(request, done, {scratch_.of(seat()), lesser(wanted, scratch_.bytes())});
  }

  const std::byte** exposed() const {
    return reinterpret_cast<const std::byte**>(exposed_.memory.get());
  }

  /// What a rank fetches from each peer before it folds.
  std::size_t landing_bytes() const {
    const std::size_t share = scratch_.bytes() / static_cast<std::size_t>(seats());
    return lesser(piece_bytes, share / cache_line * cache_line);
  }

  /// Each rank fetches its own result, which among many is fair only if the call has blocks.
  bool is_worth_fetching(const call& request) const {
    return (request.signature.pattern().has_blocks() || seats() == 2) &&
           reader_.suits(traffic_of(request).longest() * request.part_bytes()) &&
           request.part_bytes() <= landing_bytes();
  }

  /// Null if peers cannot read it, or a scan would overwrite it while they do.
  const std::byte* exposed_input(const call& request) const {
    const auto [input, output] = request.buffers;
    if (request.used_input_bytes == 0) return scratch_.of(seat());  // any address will do
    const bool overwrites = request.signature.pattern().is_scan && input == output;
    return !overwrites && reader_.reaches(input) ? input : nullptr;
  }

  bool run_fetched(const call& request, stats& done) {
    const traffic flow = traffic_of(request);
    done = island_stats(request, algorithm::direct, 2, pulling(request, flow).crossings(seat()));
    if (flow.pattern().folds) return fetch_and_fold(request, flow) && exchange();

    // Each rank starts with another peer, which spreads the load.
    for (int turn = 0; turn < seats(); ++turn) {
      const int peer = (seat() + turn) % seats();
      const segment taken = flow.received(seat(), peer);
      if (taken.length == 0) continue;
      const std::byte* const from = exposed()[peer] + flow.sent(peer, seat()).offset;
      std::byte* const to = request.buffers.output + taken.offset;
      if (peer != seat()) {
        reader_.fetch(peer, to, from, taken.length);
      } else if (to != from) {
        line().team().copy(to, from, taken.length);
      }
    }
    return exchange();
  }

  bool fetch_and_fold(const call& request, const traffic& flow) {
    const std::size_t size = request.part_bytes();
    const std::size_t piece = landing_bytes() / size;
    buffers()[seat()] = request.buffers;
    for (std::size_t first = 0; first < flow.longest(); first += piece) {
      const traffic part = flow.window(first, piece);
      for (int turn = 1; turn < seats(); ++turn) {
        const int peer = (seat() + turn) % seats();
        const segment sent = part.sent(peer, seat());
        std::byte* const landing =
            scratch_.of(seat()) + static_cast<std::size_t>(peer) * landing_bytes();
        reader_.fetch(peer, landing, exposed()[peer] + sent.offset * size, sent.length * size);
        buffers()[peer].input = landing;
      }
      if (!pull(request, part, true)) return false;
    }
    return true;
  }

  bool exchange() {
    if (line().exchange()) return true;
    line().withdraw();
    return false;
  }

  scratch_areas scratch_;
  region exposed_;  ///< By seat, where in its process the input of the current call lies.
  peer_reader reader_;
  registry registry_;
};

}  // namespace plenum::detail
