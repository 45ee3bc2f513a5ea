#pragma once

#include <plenum/detail/call/fold_job.hpp>
#include <plenum/detail/host/reduce_copy.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/op/reduction.hpp>

#include <cstddef>
#include <type_traits>

namespace plenum::detail {

/// A reduction that skips `lift` if its sources hold accumulators, and skips `finish` if its
/// destination does.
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

}  // namespace plenum::detail
