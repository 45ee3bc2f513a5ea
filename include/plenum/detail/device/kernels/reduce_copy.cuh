#pragma once

#include <plenum/detail/device/kernels/tile_scheduler.cuh>
#include <plenum/detail/device/kernels/vector_io.cuh>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/op/cccl_functors.cuh>
#include <plenum/op/element.hpp>
#include <plenum/op/functors.hpp>
#include <plenum/op/hooks.hpp>
#include <plenum/op/reduction.hpp>

#include <cub/thread/thread_reduce.cuh>

#include <concepts>
#include <cstddef>
#include <type_traits>

// The device's reduction loops. `Pointers` is as in detail/host/reduce_copy.hpp, and also has
// `coaligned()`, which says that all its addresses are equal modulo 16.

namespace plenum::detail {

/// Calls the functor, or a user type's own operator, from a function that is `__device__` only.
/// From a `__host__ __device__` one, host-only code would compile into a kernel that does nothing.
template <class Op, class T>
__device__ T device_combine(const Op& op, const T& a, const T& b) {
  if constexpr (exact_operation<Op, T>) {
    using operand = cccl_operand<Op, T>;
    return static_cast<T>(
        typename cccl_functor<Op>::type()(static_cast<operand>(a), static_cast<operand>(b)));
  } else if constexpr (!built_in_operation<Op> || std::is_scalar_v<T>) {
    return op(a, b);
  } else if constexpr (std::same_as<Op, sum_op>) {
    return a + b;
  } else if constexpr (std::same_as<Op, product_op>) {
    return a * b;
  } else if constexpr (std::same_as<Op, minimum_op>) {
    return b < a ? b : a;
  } else if constexpr (std::same_as<Op, maximum_op>) {
    return a < b ? b : a;
  } else if constexpr (std::same_as<Op, bit_and_op>) {
    return a & b;
  } else if constexpr (std::same_as<Op, bit_or_op>) {
    return a | b;
  } else if constexpr (std::same_as<Op, bit_xor_op>) {
    return a ^ b;
  } else if constexpr (std::same_as<Op, logical_and_op>) {
    return static_cast<T>(a && b);
  } else {
    return static_cast<T>(a || b);
  }
}

/// Calls a hook from a function that is `__device__` only, as `device_combine` does a functor.
template <class Function, class T>
__device__ T device_apply(const Function& function, const T& value, std::size_t index) {
  if constexpr (requires { function(value, index); }) {
    return function(value, index);
  } else {
    return function(value);
  }
}

/// How a warp cuts elements into 16-byte vectors.
template <class Reduction>
struct tile_shape {
  static constexpr std::size_t element_bytes = sizeof(typename Reduction::element);

  /// A pack is the fewest elements that fill whole vectors.
  static constexpr std::size_t pack = elements_to_fill(vector_bytes, element_bytes);
  static constexpr unsigned pack_vectors = pack * element_bytes / vector_bytes;
  static constexpr bool vectorised = pack_vectors <= 4;

  /// A thread takes two packs, and loads four sources ahead, where its registers allow.
  static constexpr unsigned packs =
      pack_vectors == 1 && pack <= 8 && pack * sizeof(typename Reduction::accumulator) <= 32 ? 2
                                                                                             : 1;
  static constexpr int batch = pack_vectors == 1 ? 4 : 1;

  /// Whether one element a thread coalesces into whole words, which needs no shifting.
  static constexpr bool is_words = element_bytes <= 8 && alignof(typename Reduction::element) >= 4;

  static constexpr std::size_t tile = pack * packs * warp_threads;

  /// Whether a reduction of exactly two sources gets a loop of its own, with `doubled_shape`.
  static constexpr bool doubles = packs == 2 && !prefix<Reduction> && !hooked<Reduction>;
};

/// A tile of twice the size. With only two sources, a usual tile keeps too few loads in flight.
template <class Shape>
struct doubled_shape : Shape {
  static constexpr unsigned packs = 2 * Shape::packs;
  static constexpr std::size_t tile = 2 * Shape::tile;
};

// An access moves `count` elements for each thread: `unpack(load(address))` gives their `values`,
// and `store(address, values)` writes them. Value i lies `place(i)` elements past the address.

template <class T>
struct element_access {
  static constexpr std::size_t count = 1;
  using values = raw_array<T, 1>;
  using loaded = values;

  __device__ static std::size_t place(std::size_t /*i*/) { return 0; }
  __device__ static values load(const std::byte* from) { return read_element<values>(from); }
  __device__ static values unpack(const values& mine) { return mine; }
  __device__ static void store(std::byte* to, const values& mine) { write_element(to, mine); }
};

/// A warp takes `Count` rows of elements, each thread one of a row.
template <class T, std::size_t Count>
struct striped_access {
  static constexpr std::size_t count = Count;
  using values = raw_array<T, Count>;
  using loaded = values;

  __device__ static std::size_t place(std::size_t i) { return i * warp_threads + warp_lane(); }

  __device__ static values load(const std::byte* tile) {
    values mine;
    PLENUM_UNROLL
    for (std::size_t i = 0; i < Count; ++i) {
      mine.set(i, read_element<T>(tile + place(i) * sizeof(T)));
    }
    return mine;
  }

  __device__ static values unpack(const values& mine) { return mine; }

  __device__ static void store(std::byte* tile, const values& mine) {
    PLENUM_UNROLL
    for (std::size_t i = 0; i < Count; ++i) write_element(tile + place(i) * sizeof(T), mine.get(i));
  }
};

template <class T, class Shape>
struct aligned_access {
  static constexpr std::size_t count = Shape::packs * Shape::pack;
  using values = raw_array<T, count, vector_bytes>;
  using loaded = warp_vectors<Shape::packs, Shape::pack_vectors>;

  __device__ static std::size_t place(std::size_t i) {
    return (i / Shape::pack * warp_threads + warp_lane()) * Shape::pack + i % Shape::pack;
  }

  __device__ static loaded load(const std::byte* tile) { return loaded::load(tile); }

  // The empty assembly keeps small elements packed until here. Otherwise the compiler splits them
  // right after their load, which stalls on the load and takes a register for each.
  __device__ static values unpack(loaded mine) {
    PLENUM_UNROLL
    // NOLINTNEXTLINE(misc-const-correctness): the assembly writes it.
    for (uint4& v : mine.at) asm volatile("" : "+r"(v.x), "+r"(v.y), "+r"(v.z), "+r"(v.w));
    return load_as<values>(&mine);
  }

  __device__ static void store(std::byte* tile, const values& mine) {
    load_as<loaded>(&mine).store(tile);
  }
};

template <class T, class Shape, class Aligned = aligned_access<T, Shape>>
struct skewed_access {
  static constexpr std::size_t count = Aligned::count;
  using values = typename Aligned::values;
  using vectors = typename Aligned::loaded;
  using loaded = skewed_span<vectors>;

  __device__ static std::size_t place(std::size_t i) { return Aligned::place(i); }
  __device__ static loaded load(const std::byte* tile) { return loaded(tile); }
  __device__ static values unpack(const loaded& mine) { return Aligned::unpack(mine.vectors()); }
  __device__ static void store(std::byte* tile, const values& mine) {
    loaded::store(tile, load_as<vectors>(&mine));
  }
};

template <class Access, class Reduction, class Totals>
__device__ typename Access::values finish_all(const Totals& totals, int terms) {
  typename Access::values results;
  PLENUM_UNROLL
  for (std::size_t i = 0; i < Access::count; ++i) {
    results.set(i, Reduction::finish(totals.get(i), terms));
  }
  return results;
}

template <std::size_t Count, class Reduction, class Totals, class Terms>
__device__ void add_terms(const Reduction& reduction, Totals& totals, const Terms& terms,
                          bool is_first) {
  if (is_first) {
    PLENUM_UNROLL
    for (std::size_t i = 0; i < Count; ++i) totals.set(i, Reduction::lift(terms.get(i)));
    return;
  }
  PLENUM_UNROLL
  for (std::size_t i = 0; i < Count; ++i) {
    totals.set(i, device_combine(reduction.op, totals.get(i), Reduction::lift(terms.get(i))));
  }
}

/// Whether a batch of sources goes to `cub::ThreadReduce`, which may reorder them. Smaller elements
/// are combined one source at a time, because unpacking a whole batch costs up to 8 more registers.
template <class Reduction>
concept reorderable =
    exact_operation<decltype(Reduction::op), typename Reduction::accumulator> &&
    sizeof(typename Reduction::element) >= 4 && !prefix<Reduction> && !hooked<Reduction>;

/// Adds a full batch of sources to `totals` at once.
template <class Access, class Reduction, class Totals, int Batch>
__device__ void add_batch(const Reduction& reduction, Totals& totals,
                          const typename Access::loaded (&loaded)[Batch], bool is_first) {
  using op = decltype(Reduction::op);
  using accumulator = typename Reduction::accumulator;
  using operand = cccl_operand<op, accumulator>;
  typename Access::values terms[Batch];
  PLENUM_UNROLL
  for (int j = 0; j < Batch; ++j) terms[j] = Access::unpack(loaded[j]);
  PLENUM_UNROLL
  for (std::size_t i = 0; i < Access::count; ++i) {
    operand column[Batch];
    PLENUM_UNROLL
    for (int j = 0; j < Batch; ++j) {
      column[j] = static_cast<operand>(Reduction::lift(terms[j].get(i)));
    }
    const auto total =
        static_cast<accumulator>(cub::ThreadReduce(column, typename cccl_functor<op>::type()));
    totals.set(i, is_first ? total : device_combine(reduction.op, totals.get(i), total));
  }
}

/// Passes `values`, which lie `offset` bytes into the buffers of `rank`, through one of its hooks.
template <class Access, bool Before, class Reduction, class Pointers>
__device__ typename Access::values apply_hook(typename Access::values values,
                                              const Reduction& reduction, const Pointers& pointers,
                                              int rank, std::size_t offset) {
  if constexpr (hooked<Reduction>) {
    if (!reduction.has_hooks_of(rank)) return values;
    const std::size_t first = (pointers.own_offset + offset) / sizeof(typename Reduction::element);
    const auto& own = reduction.hooks_of(rank);
    PLENUM_UNROLL
    for (std::size_t i = 0; i < Access::count; ++i) {
      const std::size_t index = first + Access::place(i);
      if constexpr (Before) {
        values.set(i, device_apply(own.before, values.get(i), index));
      } else {
        values.set(i, device_apply(own.after, values.get(i), index));
      }
    }
  }
  return values;
}

/// Folds what `Access` finds `offset` bytes into every source, and stores it in every destination.
/// `Batch` sources are loaded before the first is used, so that their latencies overlap.
template <class Access, int Batch, class Reduction, class Pointers>
// NOLINTNEXTLINE(*-cognitive-complexity): split up, it takes up to 20 more registers.
__device__ void fold_at(const Reduction& reduction, const Pointers& pointers, std::size_t offset) {
  // Without this initializer, conditional writes would keep the registers live in the whole kernel.
  raw_array<typename Reduction::accumulator, Access::count> totals{};
  [[maybe_unused]] const auto store_prefix = [&](int rank) {
    Access::store(pointers.destination(rank) + offset,
                  finish_all<Access, Reduction>(totals, rank + 1));
  };
  if constexpr (seeded<Reduction>) {
    PLENUM_UNROLL
    for (std::size_t i = 0; i < Access::count; ++i) totals.set(i, reduction.seed());
  }
  PLENUM_NO_UNROLL
  for (int first = 0; first < pointers.sources(); first += Batch) {
    typename Access::loaded loaded[Batch] = {};
    PLENUM_UNROLL
    for (int j = 0; j < Batch; ++j) {
      if (first + j < pointers.sources()) {
        loaded[j] = Access::load(pointers.source(first + j) + offset);
      }
    }
    if constexpr (reorderable<Reduction> && Batch > 2) {
      if (first + Batch <= pointers.sources()) {
        add_batch<Access>(reduction, totals, loaded, first == 0);
        continue;
      }
    }
    PLENUM_UNROLL
    for (int j = 0; j < Batch; ++j) {
      if (first + j >= pointers.sources()) break;
      const auto terms = apply_hook<Access, true>(Access::unpack(loaded[j]), reduction, pointers,
                                                  first + j, offset);
      if constexpr (seeded<Reduction>) store_prefix(first + j);
      add_terms<Access::count>(reduction, totals, terms,
                               !seeded<Reduction> && j == 0 && first == 0);
      if constexpr (prefix<Reduction> && !seeded<Reduction>) store_prefix(first + j);
    }
  }

  if constexpr (!prefix<Reduction>) {
    const auto results = finish_all<Access, Reduction>(totals, pointers.sources());
    PLENUM_NO_UNROLL
    for (int next = 0; next < pointers.destinations(); ++next) {
      Access::store(pointers.destination(next) + offset,
                    apply_hook<Access, false>(results, reduction, pointers, next, offset));
    }
  }
}

/// Folds `bytes` from byte `first` on, a warp's span at a time.
template <class Access, int Batch, class Reduction, class Pointers>
__device__ void fold_spans(const Reduction& reduction, const Pointers& pointers, std::size_t first,
                           std::size_t bytes, const tile_scheduler& share) {
  constexpr std::size_t span = warp_threads * sizeof(typename Access::values);
  share.for_each_tile(bytes / span, [&](std::size_t tile) {
    fold_at<Access, Batch>(reduction, pointers, first + tile * span);
  });
}

/// Reduces this block's `share` of `count` elements of every source into every destination.
/// `FewBlocks` enables doubled tiles, which only kernels with few blocks need and have registers
/// for.
template <bool FewBlocks = false, class Reduction, class Pointers>
__device__ void device_reduce_copy(const Reduction& reduction, const Pointers& pointers,
                                   std::size_t count, const tile_scheduler& share) {
  using element = typename Reduction::element;
  using shape = tile_shape<Reduction>;

  std::size_t head = 0;
  std::size_t body = 0;
  if constexpr (shape::vectorised) {
    const std::size_t gap = (0 - address_of(pointers.destination(0))) % vector_bytes;
    const bool aligned = pointers.coaligned() && gap % sizeof(element) == 0;
    head = aligned ? lesser(gap / sizeof(element), count) : 0;
    body = (count - head) / shape::tile * shape::tile;

    using doubled = doubled_shape<shape>;
    constexpr bool doubles = FewBlocks && shape::doubles;
    const std::size_t pairs =
        doubles && aligned && pointers.sources() == 2 ? body / doubled::tile : 0;
    const std::size_t paired = pairs >= share.warps() ? pairs * doubled::tile : 0;
    if constexpr (doubles) {
      if (paired != 0) [[unlikely]] {  // such a call is long, so the jump costs nothing
        fold_spans<aligned_access<element, doubled>, 2>(reduction, pointers, head * sizeof(element),
                                                        paired * sizeof(element), share);
      }
    }

    const std::size_t first = (head + paired) * sizeof(element);
    const std::size_t bytes = (body - paired) * sizeof(element);
    if (aligned) {
      fold_spans<aligned_access<element, shape>, shape::batch>(reduction, pointers, first, bytes,
                                                               share);
    } else if constexpr (shape::is_words) {
      using striped = striped_access<element, shape::tile / warp_threads>;
      fold_spans<striped, shape::batch>(reduction, pointers, first, bytes, share);
    } else {
      fold_spans<skewed_access<element, shape>, (shape::batch + 1) / 2>(reduction, pointers, first,
                                                                        bytes, share);
    }
  }

  const std::size_t thread = std::size_t{share.block} * blockDim.x + threadIdx.x;
  const std::size_t threads = std::size_t{share.blocks} * blockDim.x;
  // The last threads take the edges, since the first are likelier to have had a tile.
  PLENUM_NO_UNROLL
  for (std::size_t i = threads - 1 - thread; i < count - body; i += threads) {
    const std::size_t index = i < head ? i : i + body;
    fold_at<element_access<element>, shape::batch>(reduction, pointers, index * sizeof(element));
  }
}

}  // namespace plenum::detail
