#pragma once

#include <plenum/core/config.hpp>
#include <plenum/detail/call/extents.hpp>
#include <plenum/detail/device/kernels/vector_io.cuh>
#include <plenum/detail/util/bytes.hpp>

#include <cstddef>
#include <cstdint>

// The device's copy loops. `Copies` is like the `Pointers` of detail/host/reduce_copy.hpp, but its
// sources are copied and not combined, and each has a length. `single_copy` is the simplest one.

namespace plenum::detail {

/// What a warp moves at a time.
using move_vectors = warp_vectors<4>;
inline constexpr unsigned move_tile_bytes = move_vectors::most * vector_bytes;

/// The addresses of one of the `Copies`. The source and the first destination stay in registers.
template <class Copies>
struct copy_ends {
  const Copies& copies;
  int which;
  const std::byte* from;
  std::byte* first;

  /// Calls `store(address)` at offset `at` of each destination that is not the source itself.
  template <class Store>
  __device__ void for_each_destination(std::size_t at, const Store& store) const {
    PLENUM_NO_UNROLL
    for (int next = 0; next < copies.destinations(); ++next) {
      std::byte* const to = next == 0 ? first : copies.destination(which + next);
      if (to != from) store(to + at);
    }
  }

  /// The bitwise or of the low four bits of all the addresses.
  __device__ unsigned skews() const {
    std::uintptr_t bits = address_of(from) | address_of(first);
    if (copies.destinations() != 1 && !copies.coaligned()) {
      for_each_destination(0, [&](std::byte* to) { bits |= address_of(to); });
    }
    return static_cast<unsigned>(bits % vector_bytes);
  }
};

/// A thread's share of a tile as 32-bit words. These need no shifting between addresses that are
/// aligned to 4 bytes but not to 16.
struct move_words {
  static constexpr unsigned row_bytes = warp_threads * sizeof(unsigned);
  static constexpr unsigned each = move_tile_bytes / row_bytes;

  unsigned at[each];

  __device__ static unsigned offset(unsigned i) {
    return i * row_bytes + warp_lane() * unsigned{sizeof(unsigned)};
  }

  __device__ static move_words load(const std::byte* from, unsigned count) {
    move_words mine{};
    PLENUM_UNROLL
    for (unsigned i = 0; i < each; ++i) {
      if (offset(i) < count * vector_bytes) mine.at[i] = read_element<unsigned>(from + offset(i));
    }
    return mine;
  }

  __device__ void store(std::byte* to, unsigned count) const {
    PLENUM_UNROLL
    for (unsigned i = 0; i < each; ++i) {
      if (offset(i) < count * vector_bytes) write_element(to + offset(i), at[i]);
    }
  }
};

/// Moves up to a tile with one warp. All of it is loaded before any is stored.
template <class Copies>
__device__ void move_tile(const copy_ends<Copies>& ends, std::size_t at, unsigned bytes,
                          unsigned skews) {
  using skewed = skewed_span<move_vectors>;
  const std::byte* const from = ends.from + at;
  const unsigned count = bytes / vector_bytes;
  const unsigned tail_index = count * vector_bytes + warp_lane();
  const std::byte tail = tail_index < bytes ? from[tail_index] : std::byte{};
  const auto spread = [&](const auto& store) {
    ends.for_each_destination(at, [&](std::byte* to) {
      store(to);
      if (tail_index < bytes) to[tail_index] = tail;
    });
  };
  if (skews == 0 || count == 0) {
    const auto mine = move_vectors::load(from, count);
    spread([&](std::byte* to) { mine.store(to, count); });
  } else if (skews % sizeof(unsigned) == 0) {
    const auto mine = move_words::load(from, count);
    spread([&](std::byte* to) { mine.store(to, count); });
  } else {
    const auto mine = skewed(from, count).vectors(count);
    spread([&](std::byte* to) { skewed::store(to, mine, count); });
  }
}

/// Copies `length(which)` bytes of each source to `destinations()` destinations from number `which`
/// on. So many `warps` take tiles in turn, and this is number `warp` of them.
template <class Copies>
__device__ void move_with_warps(const Copies& copies, std::size_t warp, std::size_t warps) {
  const std::size_t stride = warps * move_tile_bytes;
  std::size_t at = warp * move_tile_bytes;
  int which = copies.first_copy();
  PLENUM_NO_UNROLL
  for (int turn = 0; turn < copies.sources(); ++turn) {
    which = which + 1 == copies.sources() ? 0 : which + 1;
    const std::size_t bytes = copies.length(which);
    if (bytes == 0) continue;
    const copy_ends<Copies> ends{copies, which, copies.source(which), copies.destination(which)};
    if (copies.destinations() == 1 && ends.from == ends.first) continue;
    const unsigned skews = at < bytes ? ends.skews() : 0;
    PLENUM_NO_UNROLL
    for (; at < bytes; at += stride) {
      move_tile(ends, at, static_cast<unsigned>(lesser(move_tile_bytes, bytes - at)), skews);
    }
    at -= round_up(bytes, move_tile_bytes);
  }
}

/// The same with all warps of `blocks` thread blocks, of which this is number `block`.
template <class Copies>
__device__ void device_move(const Copies& copies, unsigned block, unsigned blocks) {
  const std::size_t block_warps = blockDim.x / warp_threads;
  move_with_warps(copies, block * block_warps + threadIdx.x / warp_threads, blocks * block_warps);
}

/// Copies the whole `Word`s among `bytes` with the threads of `Scope`, and returns their length.
template <class Scope, class Word>
__device__ std::size_t copy_words(void* to, const void* from, std::size_t bytes) {
  constexpr std::size_t batch = 4;
  const std::size_t words = bytes / sizeof(Word);
  const std::size_t threads = Scope::threads();
  for (std::size_t first = Scope::thread(); first < words; first += batch * threads) {
    Word held[batch] = {};
    PLENUM_UNROLL
    for (std::size_t i = 0; i < batch; ++i) {
      const std::size_t at = first + i * threads;
      if (at < words) held[i] = static_cast<const Word*>(from)[at];
    }
    PLENUM_UNROLL
    for (std::size_t i = 0; i < batch; ++i) {
      const std::size_t at = first + i * threads;
      if (at < words) static_cast<Word*>(to)[at] = held[i];
    }
  }
  return words * sizeof(Word);
}

/// Copies bytes with any group of threads, which `Scope::thread()` and `Scope::threads()` describe.
/// It uses no shuffles, so unlike the copies above it needs no whole warps.
template <class Scope>
__device__ void device_copy(std::byte* to, const std::byte* from, std::size_t bytes) {
  const std::uintptr_t skew = address_of(to) | address_of(from);
  std::size_t done = 0;
  if (skew % sizeof(uint4) == 0) {
    done = copy_words<Scope, uint4>(to, from, bytes);
  } else if (skew % sizeof(std::uint32_t) == 0) {
    done = copy_words<Scope, std::uint32_t>(to, from, bytes);
  }
  copy_words<Scope, std::byte>(to + done, from + done, bytes - done);
}

}  // namespace plenum::detail
