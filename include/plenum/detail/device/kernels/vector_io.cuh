#pragma once

#include <plenum/core/config.hpp>
#include <plenum/detail/device/kernels/limits.hpp>
#include <plenum/detail/util/bytes.hpp>

#include <cub/thread/thread_load.cuh>
#include <cub/thread/thread_store.cuh>
#include <cub/util_ptx.cuh>

#include <cstddef>

// How a warp moves a span of 16-byte vectors, at any address.

namespace plenum::detail {

inline constexpr unsigned vector_bytes = sizeof(uint4);
inline constexpr unsigned whole_warp = 0xffffffffU;

__device__ inline unsigned warp_lane() { return threadIdx.x % warp_threads; }

// Peers write this memory, so the loads must never become the non-coherent kind.
__device__ inline uint4 load_vector(const std::byte* from) {
  return cub::ThreadLoad<cub::LOAD_CG>(reinterpret_cast<const uint4*>(from));
}

__device__ inline void store_vector(std::byte* to, uint4 value) {
  cub::ThreadStore<cub::STORE_CG>(reinterpret_cast<uint4*>(to), value);
}

__device__ inline uint4 vector_of_lane(uint4 value, unsigned lane) {
  return cub::ShuffleIndex<warp_threads>(value, static_cast<int>(lane % warp_threads), whole_warp);
}

/// Bytes [`skip`, `skip` + 16) of `low` followed by `high`, for `skip` < 16.
__device__ inline uint4 splice(uint4 low, uint4 high, unsigned skip) {
  if ((skip & 8U) != 0) {
    low = {low.z, low.w, high.x, high.y};
    high = {high.z, high.w, 0, 0};
  }
  if ((skip & 4U) != 0) {
    low = {low.y, low.z, low.w, high.x};
    high.x = high.y;
  }
  const unsigned bits = 8 * (skip & 3U);
  return {__funnelshift_r(low.x, low.y, bits), __funnelshift_r(low.y, low.z, bits),
          __funnelshift_r(low.z, low.w, bits), __funnelshift_r(low.w, high.x, bits)};
}

/// A thread's share of a span. The warp holds `Rows` rows, and each thread `Run` consecutive
/// vectors of a row. For a shorter span, the members take a `count` of vectors below `most`.
template <unsigned Rows, unsigned Run = 1>
struct warp_vectors {
  static constexpr unsigned each = Rows * Run;
  static constexpr unsigned most = each * warp_threads;

  uint4 at[each];

  /// The index of `at[i]` in the span.
  __device__ static unsigned place(unsigned i) {
    return (i / Run * warp_threads + warp_lane()) * Run + i % Run;
  }

  __device__ static std::size_t offset(unsigned i) { return std::size_t{place(i)} * vector_bytes; }

  __device__ static bool is_within(unsigned i, unsigned count) {
    return count == most || place(i) < count;
  }

  /// `from` must be aligned to 16 bytes.
  __device__ static warp_vectors load(const std::byte* from, unsigned count = most) {
    warp_vectors mine{};
    PLENUM_UNROLL
    for (unsigned i = 0; i < each; ++i) {
      if (is_within(i, count)) mine.at[i] = load_vector(from + offset(i));
    }
    return mine;
  }

  /// `to` must be aligned to 16 bytes.
  __device__ void store(std::byte* to, unsigned count = most) const {
    PLENUM_UNROLL
    for (unsigned i = 0; i < each; ++i) {
      if (is_within(i, count)) store_vector(to + offset(i), at[i]);
    }
  }

  /// The span rotated towards its start by `skip` bytes, for `skip` < 16.
  __device__ warp_vectors rotated(unsigned skip) const {
    warp_vectors mine;
    PLENUM_UNROLL
    for (unsigned i = 0; i < each; ++i) {
      uint4 next = at[(i + 1) % each];
      if ((i + 1) % Run == 0) {
        next = vector_of_lane(warp_lane() == 0 ? next : at[i + 1 - Run], warp_lane() + 1);
      }
      mine.at[i] = splice(at[i], next, skip);
    }
    return mine;
  }

  /// Gives every thread vector `number` of the span.
  __device__ uint4 broadcast(unsigned number) const {
    uint4 mine = at[0];
    PLENUM_UNROLL
    for (unsigned i = 1; i < each; ++i) {
      if (place(i) == number) mine = at[i];
    }
    return vector_of_lane(mine, number / Run);
  }
};

/// A span at an unaligned address, which moves as the aligned vectors that it covers. Its partial
/// head and tail add up to one more vector, the edges, which move as one byte a thread. So no byte
/// outside the span is touched.
template <class Vectors>
class skewed_span {
 public:
  skewed_span() = default;

  /// Starts to load `count` vectors, at least one, without waiting for them.
  __device__ explicit skewed_span(const std::byte* from, unsigned count = Vectors::most)
      : skew_(static_cast<unsigned>(address_of(from) % vector_bytes)) {
    const std::byte* const base = from - skew_;
    PLENUM_UNROLL
    for (unsigned i = 0; i < Vectors::each; ++i) {
      if (Vectors::place(i) != 0 && Vectors::is_within(i, count)) {
        aligned_.at[i] = load_vector(base + Vectors::offset(i));
      }
    }
    edge_byte_ = static_cast<unsigned>(base[edge_place(edge_lane() < skew_ ? count : 0)]);
  }

  /// The loaded bytes, shifted so that the span begins with the first vector.
  __device__ Vectors vectors(unsigned count = Vectors::most) const {
    unsigned word = edge_byte_ << (8 * (warp_lane() % 4));
    word |= __shfl_xor_sync(whole_warp, word, 1);
    word |= __shfl_xor_sync(whole_warp, word, 2);
    const uint4 edges = {__shfl_sync(whole_warp, word, 0), __shfl_sync(whole_warp, word, 4),
                         __shfl_sync(whole_warp, word, 8), __shfl_sync(whole_warp, word, 12)};
    Vectors ring = aligned_;
    PLENUM_UNROLL
    for (unsigned i = 0; i < Vectors::each; ++i) {
      if (Vectors::place(i) == 0 || !Vectors::is_within(i, count)) ring.at[i] = edges;
    }
    return ring.rotated(skew_);
  }

  __device__ static void store(std::byte* to, const Vectors& mine, unsigned count = Vectors::most) {
    const auto head = static_cast<unsigned>((0 - address_of(to)) % vector_bytes);
    const bool in_head = edge_lane() < head;
    const uint4 first = mine.broadcast(0);
    const uint4 last = mine.broadcast(count - 1);
    const uint4 edges = in_head ? first : last;
    mine.rotated(head).store(to + head, count - 1);
    if (warp_lane() < vector_bytes) {
      to[edge_place(in_head ? 0 : count - 1)] =
          static_cast<std::byte>(splice(edges, edges, edge_lane()).x);
    }
  }

 private:
  __device__ static unsigned edge_lane() { return warp_lane() % vector_bytes; }
  __device__ static unsigned edge_place(unsigned vector) {
    return vector * vector_bytes + edge_lane();
  }

  Vectors aligned_{};
  unsigned edge_byte_ = 0;
  unsigned skew_ = 0;
};

}  // namespace plenum::detail
