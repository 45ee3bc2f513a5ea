#pragma once

#include <plenum/detail/bootstrap/rendezvous.hpp>
#include <plenum/detail/host/cma.hpp>
#include <plenum/detail/host/engine.hpp>
#include <plenum/detail/host/fold.hpp>
#include <plenum/detail/shm/island.hpp>
#include <plenum/detail/shm/staging_buffers.hpp>
#include <plenum/detail/shm/window_table.hpp>
#include <plenum/memory/host_memory.hpp>

#include <algorithm>
#include <cstddef>
#include <memory>
#include <span>
#include <utility>

namespace plenum::detail {

/// A host rank among several processes that all map each other. They use a `buffer` in place. Other
/// memory they fetch from each other if they may, and else pass through their scratch areas.
class process_host_rank final : public host_rank {
 public:
  process_host_rank(std::shared_ptr<detail::island> shared, rendezvous& ranks)
      : host_rank(std::move(shared), ranks),
        scratch_(island().share(
            ranks, allocate_host(island().settings().scratch_bytes, sharing_scope::host))),
        reader_(island(), ranks) {}

  region allocate(std::size_t bytes) override {
    return windows_.add(island().share(barrier(), allocate_host(bytes, sharing_scope::host)),
                        island_rank());
  }

  buffer_handles export_buffers(const call& request) const override {
    return windows_.export_buffers(request);
  }
  bool resolve(table<rank_buffers>& all) const override { return windows_.resolve(barrier(), all); }
  std::byte* resolve_peer(int island_rank, const buffer_handles& theirs,
                          const buffer_handles& mine) const override {
    return windows_.resolve(island_rank, theirs, mine);
  }

  std::span<std::byte> scratch(int island_rank) const override {
    return {scratch_.of(island_rank), scratch_.bytes()};
  }

  void* expose(const call& request, const buffer_handles& exported) const override {
    if (!is_fair_to_fetch(request)) return nullptr;
    const std::byte* const input = request.buffers.input;
    const std::size_t bytes = request.is_message() ? request.input_bytes : request.used_input_bytes;
    const bool irregular = request.signature.irregular;
    // Peers' blocks may be long although this rank's are short.
    if (bytes == 0 || (irregular && suits_eager(request, bytes))) {
      return eager_buffers().of(island_rank()) + eager_offset(barrier().number() + 1);
    }
    const bool is_long = reader_.suits(irregular ? std::max(bytes, request.output_bytes)
                                                 : request.signature.bytes());
    if (!is_long || (exported.input == 0 && !reader_.reaches(input))) return nullptr;
    return const_cast<std::byte*>(input);
  }

  void fetch(int island_rank, std::byte* to, const std::byte* from,
             std::size_t bytes) const override {
    reader_.fetch(island_rank, to, from, bytes);
  }

 private:
  /// The `Copies` of one plain copy.
  struct single_copy {
    const std::byte* from;
    std::byte* to;
    std::size_t bytes;

    static int sources() { return 1; }
    static int destinations() { return 1; }
    static int first_copy() { return 0; }
    const std::byte* source(int /*which*/) const { return from; }
    std::byte* destination(int /*which*/) const { return to; }
    std::size_t length(int /*which*/) const { return bytes; }
  };

  /// What a rank stages for each peer in a round, so that all of it stays in the caches.
  static constexpr std::size_t piece_bytes = 128 * kibibyte;

  bool all_reduce(const call& request, stats& done) override {
    if (!suits_eager(request, request.input_bytes)) return host_rank::all_reduce(request, done);
    const bool may_export = request.input_bytes > most_eager_bytes_if_registered;
    const buffer_handles exported = may_export ? export_buffers(request) : buffer_handles{};
    if (exported.input == 0) fill_eager_buffer(request, request.input_bytes);
    announce(request, exported);
    await_agreement(request);
    for (int peer = 0; may_export && peer < island_size(); ++peer) {
      if (barrier().of(peer).exported.input != 0) return run_agreed(request, done);
    }
    const fold_job job{
        {eager_buffers().starts(), eager_offset(barrier().number()), 0, island_size()},
        holding::elements,
        request.buffers.output,
        holding::elements,
        request.parts(),
        island_size()};
    (*static_cast<const host_fold_function*>(request.fold))(job, request.reduction);
    done = one_step_stats(request, 1);
    return true;
  }

  bool run_agreed(const call& request, stats& done) override {
    if (resolve(buffers())) return run_slices(request, done, {});
    if (request.is_table_driven() && is_for_fetching(request)) return run_fetched(request, done);

    for (int peer = 0; peer < island_size(); ++peer) {
      buffers()[peer] = {scratch_.of(peer), scratch_.of(peer)};
    }
    buffers()[island_rank()] = request.buffers;
    const std::size_t wanted = static_cast<std::size_t>(island_size()) *
                               std::max(piece_bytes, cache_line * request.part_bytes());
    return run_slices(request, done,
                      {scratch_.of(island_rank()), lesser(wanted, scratch_.bytes())});
  }

  const std::byte* exposed(int peer) const {
    return static_cast<const std::byte*>(barrier().of(peer).handle);
  }

  /// What a rank fetches from each peer before it folds.
  std::size_t landing_bytes() const {
    const std::size_t share = scratch_.bytes() / static_cast<std::size_t>(island_size());
    return lesser(piece_bytes, share / cache_line * cache_line);
  }

  /// Each rank fetches its own result. Without blocks, some would have others' shares of the work.
  bool is_fair_to_fetch(const call& request) const {
    const pattern& kind = request.signature.pattern();
    return request.is_message() || kind.has_blocks() || (island_size() == 2 && !kind.folds);
  }

  bool is_for_fetching(const call& request) const {
    for (int peer = 0; peer < island_size(); ++peer) {
      if (exposed(peer) == nullptr) return false;
    }
    return reader_.suits(extents_of(request).longest() * request.part_bytes()) &&
           request.part_bytes() <= landing_bytes();
  }

  bool run_fetched(const call& request, stats& done) {
    const call_extents flow = extents_of(request);
    done = island_stats(request, algorithm::direct, 2,
                        pulling(request, flow).remote_elements(island_rank()));
    const bool fetched =
        flow.pattern().folds ? fetch_and_fold(request, flow) : fetch_blocks(request, flow);
    if (fetched && line().exchange()) return true;
    line().poison_flags();
    return false;
  }

  bool fetch_blocks(const call& request, const call_extents& flow) {
    // Each rank starts with another peer, which spreads the load.
    for (int turn = 1; turn < island_size(); ++turn) {
      const int peer = (island_rank() + turn) % island_size();
      const segment taken = flow.received(island_rank(), peer);
      reader_.fetch(peer, request.buffers.output + taken.offset,
                    exposed(peer) + flow.sent(peer, island_rank()).offset, taken.length);
    }
    const segment kept = flow.received(island_rank(), island_rank());
    const single_copy own{request.buffers.input + flow.sent(island_rank(), island_rank()).offset,
                          request.buffers.output + kept.offset, kept.length};
    return own.from == own.to || line().team().move(own, false);
  }

  bool fetch_and_fold(const call& request, const call_extents& flow) {
    const std::size_t size = request.part_bytes();
    const std::size_t piece = landing_bytes() / size;
    buffers()[island_rank()] = request.buffers;
    for (std::size_t first = 0; first < flow.longest(); first += piece) {
      const call_extents part = flow.window(first, piece);
      for (int turn = 1; turn < island_size(); ++turn) {
        const int peer = (island_rank() + turn) % island_size();
        const segment sent = part.sent(peer, island_rank());
        std::byte* const landing =
            scratch_.of(island_rank()) + static_cast<std::size_t>(peer) * landing_bytes();
        reader_.fetch(peer, landing, exposed(peer) + sent.offset * size, sent.length * size);
        buffers()[peer].input = landing;
      }
      if (!pull(request, pulling(request, part), true)) return false;
    }
    return true;
  }

  staging_buffers scratch_;
  cma_reader reader_;
  window_table windows_;
};

}  // namespace plenum::detail
