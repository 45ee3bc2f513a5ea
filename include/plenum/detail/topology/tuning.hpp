#pragma once

#include <plenum/core/algorithm.hpp>
#include <plenum/detail/call/signature.hpp>
#include <plenum/detail/protocol/one_shot.hpp>
#include <plenum/detail/util/bytes.hpp>

#include <algorithm>
#include <climits>
#include <cstddef>

namespace plenum::detail {

/// What connects the ranks of an island.
enum class fabric {
  host,         ///< The caches of one machine.
  shared_gpu,   ///< The L2 cache of one GPU.
  gpu_links,    ///< NVLink.
  pcie,         ///< Peer access over PCIe.
  host_memory,  ///< Pinned memory, which each GPU reaches over PCIe.
};

/// The thresholds for islands of up to `most_ranks` ranks on one fabric. "Packets" is the one-shot
/// LL protocol, and "direct" is the two-shot algorithm. The members are named after the keys of a
/// tuning file, in which a "lane" is a stripe: one thread block on every rank.
struct tuning {
  fabric between;
  int most_ranks;
  std::size_t packet_limit;       ///< The largest message that goes as packets.
  std::size_t packet_lane_bytes;  ///< Bytes of the message for each stripe, with packets.
  std::size_t direct_lane_bytes;  ///< Bytes of a rank's slice for each stripe, with direct.
  std::size_t blocks = INT_MAX;   ///< The most stripes.

  friend constexpr bool operator==(const tuning&, const tuning&) = default;
};

// clang-format off
inline constexpr tuning tuning_table[] = {
    {fabric::host,       INT_MAX,             16,     INT_MAX,      INT_MAX},

    {fabric::shared_gpu,       2, 256 * kibibyte, 1 * kibibyte, 4 * kibibyte},
    {fabric::shared_gpu,       4,  64 * kibibyte, 1 * kibibyte, 4 * kibibyte},
    {fabric::shared_gpu,       8,  16 * kibibyte, 1 * kibibyte, 4 * kibibyte},
    {fabric::shared_gpu, INT_MAX,   8 * kibibyte, 1 * kibibyte, 4 * kibibyte},

    // Derived, not measured. Packets put 2 x (ranks - 1) times the message on a rank's link, and
    // save two fenced exchanges, which take as long as about 400 KiB.
    {fabric::gpu_links,        2, 128 * kibibyte, 1 * kibibyte, 8 * kibibyte, 24},
    {fabric::gpu_links,        4,  64 * kibibyte, 1 * kibibyte, 8 * kibibyte, 24},
    {fabric::gpu_links,        8,  32 * kibibyte, 1 * kibibyte, 8 * kibibyte, 24},
    {fabric::gpu_links,  INT_MAX,   4 * kibibyte, 1 * kibibyte, 8 * kibibyte, 24},

    // On these two, packets are in host memory, where a receiver polls each of them over PCIe. A
    // block keeps about 10 GB/s of writes in flight, and reads need twice as many blocks.
    {fabric::pcie,             2,  32 * kibibyte, 1 * kibibyte, 8 * kibibyte, 4},
    {fabric::pcie,             4,   8 * kibibyte, 1 * kibibyte, 8 * kibibyte, 4},
    {fabric::pcie,       INT_MAX,   4 * kibibyte, 1 * kibibyte, 8 * kibibyte, 4},

    {fabric::host_memory,       2, 32 * kibibyte, 1 * kibibyte, 4 * kibibyte, 8},
    {fabric::host_memory,       4,  8 * kibibyte, 1 * kibibyte, 4 * kibibyte, 8},
    {fabric::host_memory, INT_MAX,  4 * kibibyte, 1 * kibibyte, 4 * kibibyte, 8},
};
// clang-format on

/// The blocks that fill so many NVLinks of 25 GB/s each way: 24 for an H100, and 16 for an A100.
constexpr std::size_t blocks_for_nvlinks(unsigned links) {
  return std::clamp<std::size_t>(links * 4 / 3, 8, 24);
}

/// The blocks that keep PCIe busy in both directions for a network.
inline constexpr std::size_t network_blocks = 16;

/// From this many bytes in a rank's longer buffer on, a ring saves more time on shared PCIe links
/// than its extra exchanges take.
inline constexpr std::size_t least_ring_bytes = mebibyte;

/// A network's latency, as the bytes that it could move in that time: 20 us at 25 Gbit/s.
inline constexpr std::size_t usual_round_bytes = 64 * kibibyte;

/// If `max_blocks` leaves a block more bytes than this, direct is faster than packets.
inline constexpr std::size_t block_packet_limit = 4 * kibibyte;

constexpr tuning tuning_for(fabric between, int ranks) {
  return *std::find_if(std::begin(tuning_table), std::end(tuning_table), [&](const tuning& row) {
    return row.between == between && ranks <= row.most_ranks;
  });
}

/// The thresholds for ranks that usually stage their memory. That makes direct several microseconds
/// slower, so packets pay for longer, but only while they take at most two steps of `step_bytes`.
constexpr tuning for_staging(tuning tuned, std::size_t step_bytes) {
  tuned.packet_limit = std::clamp(2 * step_bytes, tuned.packet_limit, 4 * tuned.packet_limit);
  return tuned;
}

/// The algorithm for a call whose longest block has `parts` components of `part_bytes` each. It is
/// a pure function, so all ranks choose the same.
constexpr algorithm choose_algorithm(const signature& call, const tuning& tuned, std::size_t parts,
                                     std::size_t part_bytes) {
  if (parts == 0) return algorithm::packets;
  if (call.algorithm == algorithm::packets || call.algorithm == algorithm::direct) {
    return call.algorithm;
  }
  // Packets suit an all-reduce best, since it reads each word once for all its peers.
  const std::size_t weight = call.collective.work == island_work::uniform ? 1 : 2;
  const std::size_t bytes = weight * parts * part_bytes;
  const auto blocks = static_cast<std::size_t>(call.max_blocks);
  const bool small =
      bytes <= tuned.packet_limit && (blocks == 0 || bytes <= blocks * block_packet_limit);
  return small && pack_shape::of(part_bytes).fits() ? algorithm::packets : algorithm::direct;
}

}  // namespace plenum::detail
