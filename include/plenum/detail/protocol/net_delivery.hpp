#pragma once

#include <plenum/core/config.hpp>
#include <plenum/detail/call/device_counts.hpp>
#include <plenum/detail/call/extents.hpp>
#include <plenum/detail/protocol/net_runner.hpp>
#include <plenum/detail/protocol/net_step.hpp>

#include <cstddef>

namespace plenum::detail {

/// The steps of a `_v` call between islands that the host cannot work out, because it does not know
/// the counts of the other ranks, or even its own. The kernel takes them from a table of
/// `peer_blocks`.
template <grid Grid>
class net_delivery {
 public:
  PLENUM_HOST_DEVICE net_delivery(net_runner<Grid>& runner, const net_memory& memory)
      : runner_(runner), memory_(memory) {}

  PLENUM_HOST_DEVICE bool read_counts(const device_counts& counts) {
    return for_each_peer([&](int peer) { memory_.sent_lengths[peer] = counts.length_for(peer); }) &&
           lay_out(memory_.sent_lengths, &peer_extents::given, counts.input_bytes,
                   misuse::send_counts);
  }

  PLENUM_HOST_DEVICE bool write_counts(const device_counts& counts) {
    return for_each_peer(
               [&](int peer) { counts.set_length_from(peer, memory_.received_lengths[peer]); }) &&
           lay_out(memory_.received_lengths, &peer_extents::taken, counts.output_bytes,
                   misuse::receive_counts);
  }

  PLENUM_HOST_DEVICE bool deliver(const delivery_job& job) {
    PLENUM_NO_UNROLL
    for (int distance = 1; distance < memory_.ranks; ++distance) {
      if (!exchange(job, (job.rank + distance) % memory_.ranks,
                    (job.rank + memory_.ranks - distance) % memory_.ranks)) {
        return false;
      }
    }
    const auto [given, taken] = memory_.blocks[job.rank].extents;
    return runner_.copy({job.buffers.output + taken.offset, job.buffers.input + given.offset,
                         given.length}) &&
           (job.room == 0 || swap_within_island(job));
  }

 private:
  PLENUM_EITHER_SIDE
  template <class Visit>
  PLENUM_HOST_DEVICE bool for_each_peer(const Visit& visit) {
    if (!runner_.begin_work()) return false;
    const Grid& all = runner_.threads();
    PLENUM_NO_UNROLL
    for (auto peer = static_cast<int>(all.thread()); peer < memory_.ranks;
         peer += static_cast<int>(all.threads())) {
      visit(peer);
    }
    return runner_.sync();
  }

  /// Makes the `side` extents consecutive. It is a misuse if they exceed `room` bytes.
  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE bool lay_out(const std::size_t* lengths, segment peer_extents::* side,
                                  std::size_t room, misuse fault) {
    bool fits = true;
    std::size_t end = 0;
    for (int peer = 0; runner_.leads() && fits && peer < memory_.ranks; ++peer) {
      fits = lengths[peer] <= room - end;
      memory_.blocks[peer].extents.*side = {end, lengths[peer]};
      end += lengths[peer];
    }
    if (!fits) runner_.threads().report_misuse(fault);
    return runner_.sync(fits);
  }

  PLENUM_HOST_DEVICE bool exchange(const delivery_job& job, int to, int from) {
    const peer_blocks& out = memory_.blocks[to];
    const peer_blocks& in = memory_.blocks[from];
    exchange_job next;
    next.compares_lengths = true;
    if (out.sends && out.island_rank == nobody) {
      next.to = to;
      next.data = job.buffers.input + out.extents.given.offset;
      next.send_bytes = out.extents.given.length;
    }
    if (in.receives && in.island_rank == nobody) {
      next.from = from;
      next.into = job.buffers.output + in.extents.taken.offset;
      next.receive_bytes = in.extents.taken.length;
    }
    return !next.has_peer() || runner_.exchange(next);
  }

  /// Calls `visit` with the blocks of each other rank of the island, until it returns false.
  template <class Visit>
  PLENUM_HOST_DEVICE bool for_each_neighbour(const delivery_job& job, const Visit& visit) const {
    PLENUM_NO_UNROLL
    for (int peer = 0; peer < memory_.ranks; ++peer) {
      const peer_blocks& next = memory_.blocks[peer];
      if (next.island_rank != nobody && peer != job.rank && !visit(next)) return false;
    }
    return true;
  }

  // NOLINTBEGIN(performance-no-int-to-ptr)
  PLENUM_HOST_DEVICE static std::byte* slot(const delivery_job& job, int owner, int reader) {
    return reinterpret_cast<std::byte*>(job.scratch[owner]) +
           static_cast<std::size_t>(reader) * job.room;
  }
  PLENUM_HOST_DEVICE static std::size_t& length(const delivery_job& job, int owner, int reader) {
    return reinterpret_cast<std::size_t*>(job.scratch[owner] + job.lengths_at)[reader];
  }
  // NOLINTEND(performance-no-int-to-ptr)

  /// The first barrier finds the island's longest block, and so the number of rounds.
  PLENUM_HOST_DEVICE bool swap_within_island(const delivery_job& job) {
    std::size_t longest = 0;
    bool ok = runner_.begin_work() && for_each_neighbour(job, [&](const peer_blocks& next) {
                const std::size_t bytes = next.extents.given.length;
                if (runner_.leads()) length(job, job.island_rank, next.island_rank) = bytes;
                longest = bytes > longest ? bytes : longest;
                return true;
              });
    PLENUM_NO_UNROLL
    for (std::size_t first = 0; ok && (first == 0 || first < longest); first += job.room) {
      const auto put = [&](const peer_blocks& next) {
        const segment part = next.extents.given.window(first, job.room);
        return runner_.copy({slot(job, job.island_rank, next.island_rank),
                             job.buffers.input + part.offset, part.length});
      };
      const auto fetch = [&](const peer_blocks& next) {
        const segment part = next.extents.taken.window(first, job.room);
        return runner_.copy({job.buffers.output + part.offset,
                             slot(job, next.island_rank, job.island_rank), part.length});
      };
      ok = for_each_neighbour(job, put) && barrier(longest);
      if (ok && first == 0) {
        longest = runner_.greatest();
        ok = runner_.sync(!runner_.leads() || lengths_agree(job));
      }
      ok = ok && for_each_neighbour(job, fetch) && barrier(0);
    }
    return ok;
  }

  PLENUM_HOST_DEVICE bool barrier(std::size_t value) {
    return runner_.enter_barrier({value}) && runner_.leave_barrier();
  }

  PLENUM_HOST_DEVICE bool lengths_agree(const delivery_job& job) const {
    return for_each_neighbour(job, [&](const peer_blocks& next) {
      return has_length(next, length(job, next.island_rank, job.island_rank));
    });
  }

  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE bool has_length(const peer_blocks& from, std::size_t sent) const {
    if (sent == from.extents.taken.length) return true;
    runner_.threads().report_length(from.island_rank, sent, from.extents.taken.length);
    return false;
  }

  net_runner<Grid>& runner_;
  const net_memory& memory_;
};

}  // namespace plenum::detail
