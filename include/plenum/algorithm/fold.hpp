#pragma once

#include <plenum/core/bytes.hpp>
#include <plenum/core/config.hpp>
#include <plenum/op/host_reduce_copy.hpp>
#include <plenum/op/reduction.hpp>

#include <cstddef>
#include <cstdint>
#include <type_traits>

// A part of a reduction: several vectors folded into one, where either side may hold accumulators.

namespace plenum::detail {

enum class holding { elements, accumulators };

/// The vectors that a fold reads, in its order.
struct operands {
  const std::uintptr_t* table = nullptr;  ///< If there is one, `first` is an offset to its entries.
  std::uintptr_t first = 0;
  std::uintptr_t stride = 0;
  int count = 1;

  static operands row(const std::byte* first, std::size_t stride, int count) {
    return {nullptr, address_of(first), stride, count};
  }
  static operands pair(const std::byte* left, const std::byte* right) {
    return row(left, address_of(right) - address_of(left), 2);
  }

  /// None, which stands for the initial value of an exclusive scan.
  static operands seed() { return row(nullptr, 0, 0); }

  PLENUM_HOST_DEVICE const std::byte* operator[](int i) const {
    const std::uintptr_t start =
        table != nullptr ? table[i] : static_cast<std::uintptr_t>(i) * stride;
    return reinterpret_cast<const std::byte*>(start + first);  // NOLINT(performance-no-int-to-ptr)
  }
};

struct fold_job {
  operands from;
  holding from_holds = holding::elements;
  std::byte* to = nullptr;  ///< It may be an operand that holds the same.
  holding to_holds = holding::elements;
  std::size_t count = 0;
  int ranks = 0;  ///< All that take part in the call, by which a mean divides.

  int sources() const { return from.count; }
  int terms() const { return ranks; }
  static int destinations() { return 1; }
  const std::byte* source(int i) const { return from[i]; }
  std::byte* destination(int /*i*/) const { return to; }
};

/// A reduction without its first step, its last, or both.
template <class Reduction, holding From, holding To>
struct partial_reduction {
  using accumulator = typename Reduction::accumulator;
  using element =
      std::conditional_t<From == holding::elements, typename Reduction::element, accumulator>;

  static accumulator lift(const element& value) {
    if constexpr (From == holding::elements) {
      return Reduction::lift(value);
    } else {
      return value;
    }
  }

  static auto finish(const accumulator& total, [[maybe_unused]] int ranks) {
    if constexpr (To == holding::elements) {
      return Reduction::finish(total, ranks);
    } else {
      return total;
    }
  }

  decltype(Reduction::op) op;
};

template <class Reduction, holding From>
void host_fold_from(const fold_job& job, const Reduction& reduction) {
  if (job.to_holds == holding::elements) {
    host_reduce_copy(partial_reduction<Reduction, From, holding::elements>{reduction.op}, job, 0,
                     job.count);
  } else {
    host_reduce_copy(partial_reduction<Reduction, From, holding::accumulators>{reduction.op}, job,
                     0, job.count);
  }
}

template <class Reduction>
void host_fold(const fold_job& job, const void* erased) {
  const auto& reduction = *static_cast<const Reduction*>(erased);
  if constexpr (seeded<Reduction>) {
    for (std::size_t i = 0; job.from.count == 0 && i < job.count; ++i) {
      store_as(job.to + i * sizeof(reduction.seed()), reduction.seed());
    }
    if (job.from.count != 0) {
      host_fold<base_of<Reduction>>(job, static_cast<const base_of<Reduction>*>(&reduction));
    }
  } else if constexpr (is_plain<Reduction>) {
    host_reduce_copy(reduction, job, 0, job.count);
  } else if (job.from_holds == holding::elements) {
    host_fold_from<Reduction, holding::elements>(job, reduction);
  } else {
    host_fold_from<Reduction, holding::accumulators>(job, reduction);
  }
}

using host_fold_function = void (*)(const fold_job&, const void*);

}  // namespace plenum::detail
