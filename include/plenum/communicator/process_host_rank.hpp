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

  void* expose(const call& request, const loan& lent) const override {
    if (!is_fair_to_fetch(request)) return nullptr;
    const std::byte* const input = request.buffers.input;
    const std::size_t bytes = request.is_message() ? request.input_bytes : request.used_input_bytes;
    const bool irregular = request.signature.irregular;
    // Peers' blocks may be long although this rank's are short.
    if (bytes == 0 || (irregular && suits_trays(request, bytes))) {
      return trays().of(seat()) + tray_of(meeting_place().number() + 1);
    }
    const bool is_long = reader_.suits(irregular ? std::max(bytes, request.output_bytes)
                                                 : request.signature.bytes());
    if (!is_long || (lent.input == 0 && !reader_.reaches(input))) return nullptr;
    return const_cast<std::byte*>(input);
  }

  void fetch(int seat, std::byte* to, const std::byte* from, std::size_t bytes) const override {
    reader_.fetch(seat, to, from, bytes);
  }

 private:
  /// The `Legs` of one plain copy.
  struct single_leg {
    const std::byte* from;
    std::byte* to;
    std::size_t bytes;

    static int sources() { return 1; }
    static int destinations() { return 1; }
    static int first_leg() { return 0; }
    const std::byte* source(int /*leg*/) const { return from; }
    std::byte* destination(int /*leg*/) const { return to; }
    std::size_t length(int /*leg*/) const { return bytes; }
  };

  /// What a rank stages for each peer in a round, so that all of it stays in the caches.
  static constexpr std::size_t piece_bytes = 128 * kibibyte;

  bool all_reduce(const call& request, stats& done) override {
    if (!suits_trays(request, request.input_bytes)) return host_rank::all_reduce(request, done);
    const bool may_lend = request.input_bytes > most_tray_bytes_of_buffer;
    const loan lent = may_lend ? lend(request) : loan{};
    if (lent.input == 0) fill_tray(request, request.input_bytes);
    announce(request, lent);
    await_agreement(request);
    for (int peer = 0; may_lend && peer < seats(); ++peer) {
      if (meeting_place().of(peer).lent.input != 0) return run_agreed(request, done);
    }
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
    if (request.is_listed() && is_for_fetching(request)) return run_fetched(request, done);

    for (int peer = 0; peer < seats(); ++peer) {
      buffers()[peer] = {scratch_.of(peer), scratch_.of(peer)};
    }
    buffers()[seat()] = request.buffers;
    const std::size_t wanted = static_cast<std::size_t>(seats()) *
                               std::max(piece_bytes, cache_line * request.part_bytes());
    return run_slices(request, done, {scratch_.of(seat()), lesser(wanted, scratch_.bytes())});
  }

  const std::byte* exposed(int peer) const {
    return static_cast<const std::byte*>(meeting_place().of(peer).handle);
  }

  /// What a rank fetches from each peer before it folds.
  std::size_t landing_bytes() const {
    const std::size_t share = scratch_.bytes() / static_cast<std::size_t>(seats());
    return lesser(piece_bytes, share / cache_line * cache_line);
  }

  /// Each rank fetches its own result. Without blocks, some would have others' shares of the work.
  bool is_fair_to_fetch(const call& request) const {
    const pattern& kind = request.signature.pattern();
    return request.is_message() || kind.has_blocks() || (seats() == 2 && !kind.folds);
  }

  bool is_for_fetching(const call& request) const {
    for (int peer = 0; peer < seats(); ++peer) {
      if (exposed(peer) == nullptr) return false;
    }
    return reader_.suits(traffic_of(request).longest() * request.part_bytes()) &&
           request.part_bytes() <= landing_bytes();
  }

  bool run_fetched(const call& request, stats& done) {
    const traffic flow = traffic_of(request);
    done = island_stats(request, algorithm::direct, 2, pulling(request, flow).crossings(seat()));
    const bool fetched =
        flow.pattern().folds ? fetch_and_fold(request, flow) : fetch_blocks(request, flow);
    if (fetched && line().exchange()) return true;
    line().withdraw();
    return false;
  }

  bool fetch_blocks(const call& request, const traffic& flow) {
    // Each rank starts with another peer, which spreads the load.
    for (int turn = 1; turn < seats(); ++turn) {
      const int peer = (seat() + turn) % seats();
      const segment taken = flow.received(seat(), peer);
      reader_.fetch(peer, request.buffers.output + taken.offset,
                    exposed(peer) + flow.sent(peer, seat()).offset, taken.length);
    }
    const segment kept = flow.received(seat(), seat());
    const single_leg own{request.buffers.input + flow.sent(seat(), seat()).offset,
                         request.buffers.output + kept.offset, kept.length};
    return own.from == own.to || line().team().move(own, false);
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
        reader_.fetch(peer, landing, exposed(peer) + sent.offset * size, sent.length * size);
        buffers()[peer].input = landing;
      }
      if (!pull(request, pulling(request, part), true)) return false;
    }
    return true;
  }

  scratch_areas scratch_;
  peer_reader reader_;
  registry registry_;
};

}  // namespace plenum::detail
