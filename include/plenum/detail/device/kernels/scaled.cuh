#pragma once

#include <plenum/core/config.hpp>
#include <plenum/detail/call/scaled_wire.hpp>
#include <plenum/detail/device/kernels/block.cuh>
#include <plenum/detail/device/kernels/reduce_copy.cuh>
#include <plenum/detail/device/kernels/tile_scheduler.cuh>
#include <plenum/detail/device/kernels/vector_io.cuh>
#include <plenum/detail/util/block_chunk.hpp>
#include <plenum/op/scaled.hpp>

#include <concepts>
#include <cstddef>
#include <cstdint>

// The device's loops for a scaled wire.

namespace plenum::detail {

/// A thread's share of the values of a tile. The warp holds four rows, and each thread a pack of
/// every row, so that four neighbouring threads share a scale.
struct tile_values {
  static constexpr unsigned packs = 4;
  static constexpr unsigned pack = 8;
  static constexpr unsigned group_threads = scaled_tile::group / pack;
  static_assert(std::size_t{packs} * pack * warp_threads == scaled_tile::values &&
                packs == group_threads);

  float at[packs][pack];

  /// Reads the first tile's worth of `part` of the input.
  template <class Buffers>
  __device__ static tile_values read(const Buffers& buffers, segment part) {
    using elements = chunk<typename Buffers::value>;
    const auto loaded = elements::load(buffers.input + part.offset, 0, part.length);
    tile_values mine;
    PLENUM_UNROLL
    for (unsigned i = 0; i < elements::count; ++i) {
      mine.at[i / pack][i % pack] = widen<float>(hook(buffers.own.before, loaded.get(i), part, i));
    }
    return mine;
  }

  template <class Buffers>
  __device__ void write(const Buffers& buffers, segment part) const {
    using value = typename Buffers::value;
    chunk<value> results;
    PLENUM_UNROLL
    for (unsigned i = 0; i < chunk<value>::count; ++i) {
      const auto result = narrow<value>(at[i / pack][i % pack] * buffers.factor);
      results.set(i, hook(buffers.own.after, result, part, i));
    }
    results.store(buffers.output + part.offset, 0, part.length);
  }

 private:
  struct warp {
    static constexpr unsigned threads = warp_threads;
    __device__ static unsigned thread() { return warp_lane(); }
  };

  template <class T>
  using chunk = block_chunk<warp, T, packs, pack>;

  /// A hook must not see the zeros that fill the last tile.
  template <class Hook, class T>
  __device__ static T hook(const Hook& function, const T& value, segment part, unsigned i) {
    const std::size_t index = chunk<T>::place(i);
    if (std::same_as<Hook, unchanged> || index >= part.length) return value;
    return device_apply(function, value, part.offset + index);
  }
};

/// A thread's share of a `scaled_tile`. Codes and scales lie in the order in which the threads hold
/// them, and not as on the host, so that all accesses coalesce.
template <class Code>
class warp_tile {
  using values = tile_values;

 public:
  __device__ static warp_tile load(const std::byte* tile) {
    warp_tile mine;
    mine.codes_ = vectors::load(tile);
    mine.scale_ = cub::ThreadLoad<cub::LOAD_CG>(
        reinterpret_cast<const std::uint16_t*>(tile + scaled_tile::values) + warp_lane());
    return mine;
  }

  __device__ void store(std::byte* tile) const {
    codes_.store(tile);
    reinterpret_cast<std::uint16_t*>(tile + scaled_tile::values)[warp_lane()] =
        static_cast<std::uint16_t>(scale_);
  }

  __device__ static warp_tile quantize(const values& from) {
    warp_tile mine;
    all_codes codes;
    PLENUM_UNROLL
    for (unsigned j = 0; j < values::packs; ++j) {
      std::uint32_t peak = 0;
      PLENUM_UNROLL
      for (const float value : from.at[j]) peak = max(peak, magnitude_bits(value));
      peak = cuda_block<warp_threads>::greatest_of<values::group_threads>(peak);
      const std::uint16_t scale = scaled_tile::shorten(scale_for<Code>(peak));
      if (warp_lane() % values::group_threads == j) mine.scale_ = scale;
      const float inverse = __fdividef(1, scaled_tile::lengthen(scale));
      PLENUM_UNROLL
      for (unsigned i = 0; i < values::pack; ++i) {
        codes.set(j * values::pack + i, to_code<Code>(from.at[j][i] * inverse));
      }
    }
    mine.codes_ = load_as<vectors>(&codes);
    return mine;
  }

  __device__ void add_to(values& totals) const {
    const auto codes = load_as<all_codes>(&codes_);
    PLENUM_UNROLL
    for (unsigned j = 0; j < values::packs; ++j) {
      const float scale = scaled_tile::lengthen(
          __shfl_sync(whole_warp, scale_, static_cast<int>(j), values::group_threads));
      PLENUM_UNROLL
      for (unsigned i = 0; i < values::pack; ++i) {
        totals.at[j][i] += from_code(codes.get(j * values::pack + i)) * scale;
      }
    }
  }

  __device__ values dequantize() const {
    values mine{};
    add_to(mine);
    return mine;
  }

 private:
  using vectors = warp_vectors<2>;
  using all_codes = raw_array<Code, std::size_t{values::packs} * values::pack, vector_bytes>;

  vectors codes_{};
  std::uint32_t scale_ = 0;  ///< Of the row whose number is this thread's in its group.
};

/// The elements that tile number `tile` of `part` stands for.
__device__ inline segment tile_of(segment part, std::size_t tile) {
  return part.window(tile * scaled_tile::values, scaled_tile::values);
}

template <unsigned Threads, class T, class Code, class Hooks>
__device__ void quantize(cuda_block<Threads> /*block*/,
                         const unscaled_buffers<T, Code, Hooks>& buffers, segment part,
                         std::byte* to) {
  tile_scheduler{}.for_each_tile(ceil_div(part.length, scaled_tile::values), [&](std::size_t tile) {
    warp_tile<Code>::quantize(tile_values::read(buffers, tile_of(part, tile)))
        .store(to + tile * sizeof(scaled_tile));
  });
}

/// A warp loads its next tile while it works on the last, since `from` may be across PCIe.
template <unsigned Threads, class T, class Code, class Hooks>
__device__ void dequantize(cuda_block<Threads> /*block*/,
                           const unscaled_buffers<T, Code, Hooks>& buffers, segment part,
                           const std::byte* from) {
  const std::size_t tiles = ceil_div(part.length, scaled_tile::values);
  const std::size_t warps = blockDim.x / warp_threads;
  const auto load = [&](std::size_t tile) {
    return tile < tiles ? warp_tile<Code>::load(from + tile * sizeof(scaled_tile))
                        : warp_tile<Code>{};
  };
  std::size_t tile = threadIdx.x / warp_threads;
  PLENUM_NO_UNROLL
  for (warp_tile<Code> current = load(tile); tile < tiles; tile += warps) {
    const warp_tile<Code> next = load(tile + warps);
    current.dequantize().write(buffers, tile_of(part, tile));
    current = next;
  }
}

/// Makes `staged_copies` with one block, and converts between the caller's elements and tiles.
template <converts_while_staging Reduction, class Copies>
__device__ void move_own_elements(const Reduction& wire, const Copies& copies) {
  const cuda_block<most_stripe_threads> block;
  PLENUM_NO_UNROLL
  for (int turn = 1; turn <= copies.sources(); ++turn) {
    const int which = (copies.first_copy() + turn) % copies.sources();
    if (copies.length(which) == 0) continue;
    const segment part = wire.unscaled.elements_of(copies.part(which));
    copies.is_push(which) ? quantize(block, wire.unscaled, part, copies.destination(which))
                          : dequantize(block, wire.unscaled, part, copies.source(which));
  }
}

/// The source and the destination of a fold that are the caller's buffers, and so hold no tiles.
/// Without `converts_while_staging` there are none.
template <class Reduction>
struct own_ends {
  using tile = warp_tile<typename Reduction::code>;

  template <class Pointers>
  __device__ own_ends(const Reduction& /*sum*/, const Pointers& /*all*/, std::size_t /*tiles*/) {}

  static constexpr int source = nobody;
  static constexpr int destination = nobody;

  __device__ static tile read(std::size_t /*index*/) { return {}; }
  __device__ static void write(std::size_t /*index*/, const tile& /*result*/) {}
};

template <converts_while_staging Reduction>
struct own_ends<Reduction> {
  using tile = warp_tile<typename Reduction::code>;

  /// The protocol has worked out its addresses as if the caller's buffers held tiles.
  template <class Pointers>
  __device__ own_ends(const Reduction& wire, const Pointers& all, std::size_t tiles)
      : buffers(wire.unscaled), source(all.own_source()), destination(all.own_destination()) {
    const auto part = [&](const void* planned, const void* start) {
      return buffers.elements_of(
          {(address_of(planned) - address_of(start)) / sizeof(scaled_tile), tiles});
    };
    input = part(all.source(source), buffers.input);
    output = part(all.destination(destination), buffers.output);
  }

  const typename Reduction::buffers& buffers;
  int source;
  int destination;
  segment input;
  segment output;

  __device__ tile read(std::size_t index) const {
    return tile::quantize(tile_values::read(buffers, tile_of(input, index)));
  }
  __device__ void write(std::size_t index, const tile& result) const {
    result.dequantize().write(buffers, tile_of(output, index));
  }
};

/// Sums tile number `index` of all sources in order. A batch of loads starts before any is used.
template <class Pointers, class Tile>
__device__ Tile sum_tiles(const Pointers& pointers, std::size_t index, int own, const Tile& mine) {
  constexpr int batch = 2;
  tile_values totals{};
  PLENUM_NO_UNROLL
  for (int first = 0; first < pointers.sources(); first += batch) {
    Tile loaded[batch];
    PLENUM_UNROLL
    for (int j = 0; j < batch; ++j) {
      loaded[j] = first + j >= pointers.sources() || first + j == own
                      ? mine
                      : Tile::load(pointers.source(first + j) + index * sizeof(scaled_tile));
    }
    if (pointers.sources() == 1) return loaded[0];
    PLENUM_UNROLL
    for (int j = 0; j < batch; ++j) {
      if (first + j < pointers.sources()) loaded[j].add_to(totals);
    }
  }
  return Tile::quantize(totals);
}

/// `device_reduce_copy` for tiles. A rank's own elements are quantized like those that travel, so
/// the result does not depend on which rank has worked on it.
template <bool FewBlocks = false, sums_tiles Reduction, class Pointers>
__device__ void device_reduce_copy(const Reduction& reduction, const Pointers& pointers,
                                   std::size_t count, const tile_scheduler& share) {
  if (count == 0) return;
  const own_ends<Reduction> own(reduction, pointers, count);
  share.for_each_tile(count, [&](std::size_t index) {
    const auto result = sum_tiles(pointers, index, own.source, own.read(index));
    PLENUM_NO_UNROLL
    for (int next = 0; next < pointers.destinations(); ++next) {
      if (next == own.destination) continue;
      result.store(pointers.destination(next) + index * sizeof(scaled_tile));
    }
    own.write(index, result);
  });
}

}  // namespace plenum::detail
