#pragma once

#include <plenum/channel/gateway.hpp>
#include <plenum/channel/ground.hpp>
#include <plenum/channel/one_sided.hpp>
#include <plenum/communicator/host_rendezvous.hpp>
#include <plenum/communicator/mismatch.hpp>
#include <plenum/communicator/rank_state.hpp>
#include <plenum/core/bytes.hpp>
#include <plenum/core/error.hpp>
#include <plenum/core/signature.hpp>
#include <plenum/core/table.hpp>
#include <plenum/memory/region.hpp>

#include <algorithm>
#include <cstddef>
#include <memory>
#include <numeric>
#include <span>
#include <vector>

namespace plenum::detail {

/// Owns the memory that a rank exposes, its hold on that of its island, and its gateway.
class exposure {
 public:
  struct terms {
    signature subject;  ///< What all ranks must be asking for.
    std::size_t data_bytes = 0;
    std::size_t words = 0;
    std::vector<packet> own_words;  ///< As they start.
    std::vector<int> peers;         ///< Those that this rank deals with, and that deal with it.
  };

  /// All ranks make it together. `host` is the rank's host side, which has no call under way.
  template <class Space>
  exposure(ground<Space> space, rank_state& rank, rank_state& host, const terms& asked)
      : island_(rank.shared_island()) {
    const roster& job = island_->roster();
    host_rendezvous world(host);
    try {
      rank.health().throw_if_failed();
      rank.meeting_place().compare(asked.subject);
      if (!job.one_island()) require_agreement(world.all_gather(asked.subject));
      data_ = space.share(rank, asked.data_bytes, false);
      words_ = space.share(rank, std::max<std::size_t>(asked.words, 1) * sizeof(packet), true);
      own_ = space.upload(rank, image_of_own(asked.own_words));
      rank.meeting_place().barrier();  // so that no kernel waits for a rank that is in the driver
      if (!job.one_island()) {
        std::vector<int> distant = asked.peers;
        std::erase_if(distant, [&](int peer) { return job.is_mate(peer); });
        gateway_ = std::make_unique<gateway>(world, island_, distant, data_[rank.seat()],
                                             words_[rank.seat()],
                                             space.allocate_desk(gateway::desk_bytes(job.size())));
      }
    } catch (const error& cause) {
      rank.health().fail(cause);
      rank.health().throw_failure();
    }
  }

  exposure_view view() const noexcept {
    const roster& job = island_->roster();
    auto* const tickets = reinterpret_cast<packet*>(own_.memory.get() + table_bytes());
    return {start_of<peer_memory>(own_),           tickets,    tickets + exposure_view::stride,
            gateway_ ? gateway_->desk() : nullptr, job.rank(), job.size()};
  }

  std::byte* data() const noexcept { return data_[island_->seat()].memory.get(); }

  /// The words of a rank of the island.
  packet* words_of(int seat) const noexcept { return start_of<packet>(words_[seat]); }

 private:
  void require_agreement(const table<signature>& all) const {
    if (std::ranges::count(all, all[0]) == all.size()) return;
    std::vector<int> ranks(static_cast<std::size_t>(all.size()));
    std::iota(ranks.begin(), ranks.end(), 0);
    throw describe_mismatch(island_->health().testimony_of(island_->seat()).collectives[0], ranks,
                            all);
  }

  std::size_t table_bytes() const noexcept {
    return round_up(static_cast<std::size_t>(island_->roster().size()) * sizeof(peer_memory),
                    cache_line);
  }

  std::vector<std::byte> image_of_own(std::span<const packet> words) const {
    const roster& job = island_->roster();
    std::vector<std::byte> image(table_bytes() + cache_line + words.size_bytes());
    std::ranges::copy(std::as_bytes(words), image.data() + table_bytes() + cache_line);
    for (int peer = 0; peer < job.size(); ++peer) {
      peer_memory entry{.name = job.wait_name(peer)};
      if (job.is_mate(peer)) {
        entry = {data_[entry.name].memory.get(), words_of(entry.name), entry.name};
      }
      store_as(image.data() + static_cast<std::size_t>(peer) * sizeof(entry), entry);
    }
    return image;
  }

  std::shared_ptr<island> island_;
  table<region> data_;
  table<region> words_;
  std::unique_ptr<gateway> gateway_;
  region own_;  // freed first, which waits for this GPU's kernels while the rest is still held
};

}  // namespace plenum::detail
