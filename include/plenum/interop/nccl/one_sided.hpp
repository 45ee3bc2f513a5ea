#pragma once

#include <plenum/channel/channel.hpp>
#include <plenum/core/error.hpp>
#include <plenum/detail/enqueue/host_rendezvous.hpp>
#include <plenum/detail/enqueue/validate.hpp>
#include <plenum/detail/util/table.hpp>
#include <plenum/interop/nccl/one_sided_job.hpp>
#include <plenum/interop/nccl/platform.hpp>
#include <plenum/interop/nccl/window_tokens.hpp>

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <numeric>
#include <span>
#include <vector>

namespace plenum::detail::nccl {

/// The memory that all ranks have registered as one NCCL window.
struct window_ends {
  struct end {
    std::byte* start;  ///< In its owner's process.
    std::size_t bytes;
    std::byte* mapped;  ///< In this process, or null.
    window_token token;
  };

  std::vector<end> of_ranks;
};

/// A communicator's channel for `ncclPutSignal`, `ncclSignal` and `ncclWaitSignal`.
class one_sided_channel {
  using job = one_sided_job<buffer_space>;
  using space = space_traits<buffer_space>;

 public:
  /// All ranks construct it together.
  one_sided_channel(communicator& comm, int signals, int contexts)
      : comm_(comm), signals_(signals), contexts_(contexts) {
    constexpr std::size_t most_ring_bytes = 2 * mebibyte;
    constexpr std::size_t all_ring_bytes = 16 * mebibyte;
    const auto ranks = static_cast<std::size_t>(comm.size());
    const std::size_t ring_bytes =
        std::clamp(std::bit_floor(all_ring_bytes / ranks), 32 * kibibyte, most_ring_bytes);
    const channel_shape shape{.lines = job::first_signal + signals * contexts};
    const std::size_t words = shape.counter(comm.size(), 0);
    const bool has_outboxes = !rank().peers().one_island();

    one_sided_window::spec asked{
        .subject = sign_channel<std::byte>(ring_bytes, concat(signals, " ", contexts)),
        .data_bytes = (has_outboxes ? 2 : 1) * ranks * ring_bytes,
        .words = words,
        .own_words = std::vector<packet>(words),
        .peers = std::vector<int>(ranks)};
    std::iota(asked.peers.begin(), asked.peers.end(), 0);
    load_kernels(rank());
    window_ = make_window(comm, asked);
    blank_ = {space::context_of(rank()), window_->view(), shape, ring_bytes};
  }

  /// All ranks call it together, once they have registered `memory` with `hold`.
  window_ends add_window(std::span<std::byte> memory, const registration& hold) {
    struct offer {
      std::byte* start;
      std::size_t bytes;
      std::uint64_t handle;
      window_token token;
    };
    host_rendezvous all(*access::state(access::host_side(comm_)));
    all.all_gather(0);  // All have now waited for their peers to map the memory.
    const table<offer> offers = all.all_gather(
        offer{memory.data(), memory.size(), handle_of(rank(), hold), tokens_.issue()});

    window_ends made;
    for (int peer = 0; const auto& [start, bytes, handle, token] : offers) {
      const bool is_own = rank().peers().in_my_process(peer) && rank().peers().in_my_island(peer);
      made.of_ranks.push_back(
          {start, bytes, is_own ? start : mapping_of(rank(), peer, handle), token});
      ++peer;
    }
    return made;
  }

  void end_window(const window_ends& ended) {
    await_last_call(rank());  // A wait that is still on its stream must deliver its puts.
    tokens_.revoke(ended.of_ranks[static_cast<std::size_t>(comm_.rank())].token);
  }

  /// A checked call, which `issue` runs.
  struct operation {
    job work;
    single_copy direct = {};
  };

  operation signal(int peer, int index, int context) const {
    operation made{blank_};
    made.work.sent = signals_of(peer, index, context, 1);
    return made;
  }

  /// Adds a put to a `signal`.
  static void add_put(operation& made, std::span<const std::byte> data, const window_ends& window,
                      std::size_t offset) {
    const int peer = made.work.sent.peer;
    const auto [start, bytes, mapped, token] = window.of_ranks[static_cast<std::size_t>(peer)];
    if (offset > bytes || data.size() > bytes - offset) {
      throw_invalid_argument("the put has ", data.size(), " bytes from ", offset,
                             " on, but the window of rank ", peer, " has only ", bytes);
    }
    if (mapped != nullptr) {
      made.direct = {mapped + offset, data.data(), data.size()};
    } else {
      made.work.from = data.data();
      made.work.put = {start + offset, data.size(), token};
    }
  }

  std::vector<operation> waits(std::span<const ncclWaitSignalDesc_t> all) const {
    std::vector<operation> made;
    for (const auto& [count, peer, index, context] : all) {
      if (count < 1) throw_invalid_argument("a wait has an opCnt of ", count, "; pass at least 1");
      if (made.empty() || made.back().work.waits == job::most_waits) made.push_back({blank_});
      job& last = made.back().work;
      last.awaited[last.waits++] = signals_of(peer, index, context, static_cast<packet>(count));
    }
    return made;
  }

  void issue(const operation& next, cudaStream_t stream) const {
    rank().error_state().throw_if_failed();
    run_one_sided(rank(), next.direct, next.work, stream);
    rank().error_state().throw_if_failed();
  }

 private:
  rank_state& rank() const { return *access::state(comm_); }

  job::signals signals_of(int peer, int index, int context, packet count) const {
    check_rank("peer", peer, comm_.size());
    if (index < 0 || index >= signals_ || context < 0 || context >= contexts_) {
      throw_invalid_argument("the signal has the index ", index, " and the context ", context,
                             ", but the config's numRmaSig is ", signals_, " and its numRmaCtx ",
                             contexts_);
    }
    return {peer, job::first_signal + context * signals_ + index, count};
  }

  communicator& comm_;
  int signals_;
  int contexts_;
  window_tokens tokens_;
  std::shared_ptr<const one_sided_window> window_;  // freed first, which waits for the kernels
  job blank_{};
};

}  // namespace plenum::detail::nccl
