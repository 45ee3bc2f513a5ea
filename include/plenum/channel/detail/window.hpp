#pragma once

#include <plenum/channel/detail/one_sided.hpp>
#include <plenum/channel/detail/proxy.hpp>
#include <plenum/channel/detail/space_traits.hpp>
#include <plenum/core/error.hpp>
#include <plenum/detail/call/signature.hpp>
#include <plenum/detail/comm/handle.hpp>
#include <plenum/detail/comm/rank.hpp>
#include <plenum/detail/enqueue/group_queue.hpp>
#include <plenum/detail/enqueue/host_rendezvous.hpp>
#include <plenum/detail/fault/mismatch.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/detail/util/fork.hpp>
#include <plenum/detail/util/table.hpp>
#include <plenum/memory/region.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <numeric>
#include <span>
#include <vector>

namespace plenum::detail {

/// Owns a rank's window, its mappings of the other windows in its island, and its task for the
/// proxy.
class one_sided_window {
 public:
  struct spec {
    signature subject;  ///< All ranks must pass the same.
    std::size_t data_bytes = 0;
    std::size_t words = 0;
    std::vector<packet> own_words = {};  ///< The initial values of `window_view::own`.
    std::vector<int> peers = {};  ///< The ranks that this one talks to. The relation is symmetric.
    bool has_proxy = true;        ///< Whether other islands write it, if there are any.
  };

  /// All ranks construct it together. `host` is the rank's host side, which must be idle.
  template <class Space>
  one_sided_window(space_traits<Space> space, rank_state& rank, rank_state& host, const spec& asked)
      : island_(rank.shared_island()), number_(rank.count_window()) {
    const peer_table& job = island_->peer_table();
    host_rendezvous world(host);
    const bool has_proxy = asked.has_proxy && !job.one_island();
    try {
      rank.error_state().throw_if_failed();
      rank.barrier().compare(asked.subject);
      if (!job.one_island()) require_agreement(world.all_gather(asked.subject));
      data_ = space.share(rank, asked.data_bytes, false, has_proxy);
      words_ = space.share(rank, std::max<std::size_t>(asked.words, 1) * sizeof(packet), true,
                           has_proxy);
      own_ = space.upload(rank, image_of_own(asked.own_words));
      rank.barrier().barrier();  // so that no kernel waits for a rank that is in the driver
      if (has_proxy) {
        std::vector<int> remote = asked.peers;
        std::erase_if(remote, [&](int peer) { return job.in_my_island(peer); });
        proxy_ = std::make_unique<window_proxy>(
            world, island_, remote, data_[rank.island_rank()], words_[rank.island_rank()],
            space.allocate_fifo(window_proxy::fifo_bytes(job.size())));
      }
    } catch (const error& cause) {
      rank.error_state().fail(cause);
      rank.error_state().throw_failure();
    }
  }

  window_view view() const noexcept {
    const peer_table& job = island_->peer_table();
    auto* const submitted_count = reinterpret_cast<packet*>(own_.memory.get() + table_bytes());
    return {
        start_of<peer_memory>(own_),       submitted_count, submitted_count + window_view::stride,
        proxy_ ? proxy_->fifo() : nullptr, job.rank(),      job.size()};
  }

  /// How many windows the communicator has had before, which is the same on all ranks.
  std::uint32_t number() const noexcept { return number_; }

  std::byte* data() const noexcept { return data_[island_->island_rank()].memory.get(); }

  /// The words of a rank of the island.
  packet* words_of(int island_rank) const noexcept { return start_of<packet>(words_[island_rank]); }

 private:
  void require_agreement(const table<signature>& all) const {
    if (std::ranges::count(all, all[0]) == all.size()) return;
    std::vector<int> ranks(static_cast<std::size_t>(all.size()));
    std::iota(ranks.begin(), ranks.end(), 0);
    throw describe_mismatch(
        island_->error_state().history_of(island_->island_rank()).collectives[0], ranks, all);
  }

  std::size_t table_bytes() const noexcept {
    return round_up(static_cast<std::size_t>(island_->peer_table().size()) * sizeof(peer_memory),
                    cache_line);
  }

  std::vector<std::byte> image_of_own(std::span<const packet> words) const {
    const peer_table& job = island_->peer_table();
    std::vector<std::byte> image(table_bytes() + cache_line + words.size_bytes());
    std::ranges::copy(std::as_bytes(words), image.data() + table_bytes() + cache_line);
    for (int peer = 0; peer < job.size(); ++peer) {
      peer_memory entry{.name = job.wait_name(peer)};
      if (job.in_my_island(peer)) {
        entry = {data_[entry.name].memory.get(), words_of(entry.name), entry.name};
      }
      store_as(image.data() + static_cast<std::size_t>(peer) * sizeof(entry), entry);
    }
    return image;
  }

  std::shared_ptr<island> island_;
  std::uint32_t number_;
  table<region> data_;
  table<region> words_;
  std::unique_ptr<window_proxy> proxy_;
  // Destroyed first. Freeing it waits for this GPU's kernels, which may still use the members
  // above.
  region own_;
};

/// Makes the window of a channel or an exchange. The result keeps the rank alive, because kernels
/// that use the window report errors through the rank's workspace.
template <class Space>
std::shared_ptr<const one_sided_window> make_window(const rank_handle& rank,
                                                    const rank_handle& host_side,
                                                    const one_sided_window::spec& asked) {
  require_no_group("making a channel or an exchange", "give each rank a thread for it");
  rank_state& host = *host_side.state();
  host.await_async_calls();
  const auto made = std::make_shared<std::pair<std::shared_ptr<rank_state>, one_sided_window>>(
      rank.state(), one_sided_window(space_traits<Space>(), *rank.state(), host, asked));
  return kept_from_children<const one_sided_window>({made, &made->second});
}

}  // namespace plenum::detail
