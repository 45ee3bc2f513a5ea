#pragma once

#include <plenum/core/config.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/op/reduction.hpp>

#include <cstddef>
#include <utility>

namespace plenum {

namespace detail {

template <class Function>
struct before_hook {
  Function function;
};

template <class Function>
struct after_hook {
  Function function;
};

template <class T>
struct wire_format {
  using type = T;
};

/// Stands in for a hook that was not passed.
struct unchanged {
  template <class T>
  PLENUM_HOST_DEVICE T operator()(const T& value) const {
    return value;
  }
};

template <class Hook, class T>
concept takes_index =
    requires(const Hook& hook, const T& value, std::size_t index) { hook(value, index); };

template <class Hook, class T>
T host_apply(const Hook& hook, const T& value, [[maybe_unused]] std::size_t index) {
  if constexpr (takes_index<Hook, T>) {
    return hook(value, index);
  } else {
    return hook(value);
  }
}

/// The hooks that one rank has passed.
template <class Before, class After>
struct hooks {
  Before before;
  After after;
};

/// The most ranks whose hooks fit in one kernel's parameters.
inline constexpr int most_fused_ranks = 16;

/// The most small calls that are fused into one. Their copies must fit in a kernel's parameters
/// too.
inline constexpr std::size_t most_fused_calls = 64;

/// A reduction with hooks, which its loop applies as it loads and stores. They are either those of
/// all ranks, in a call that runs in place, or those of this rank alone.
template <class Reduction, class Hooks>
struct hooked_reduction : Reduction {
  static constexpr int most_ranks = most_fused_ranks;

  raw_array<Hooks, most_ranks> of_ranks;
  int only_rank;  ///< If not negative, the first entry is this rank's, and there are no others.

  PLENUM_HOST_DEVICE bool has_hooks_of(int rank) const {
    return only_rank < 0 || rank == only_rank;
  }
  PLENUM_HOST_DEVICE const Hooks& hooks_of(int rank) const {
    return reinterpret_cast<const Hooks*>(of_ranks.words)[only_rank < 0 ? rank : 0];
  }
  PLENUM_HOST_DEVICE const Hooks& own_hooks() const {
    return *reinterpret_cast<const Hooks*>(of_ranks.words);
  }
};

template <class Reduction>
concept hooked = requires { Reduction::most_ranks; };

/// Applies a hook to elements of `T`, on their way from or to another format.
template <class T, class From, class To, class Function>
struct element_map {
  using from = From;
  using to = To;

  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE static T unpack(const From& value) { return widen<T>(value); }

  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE static To pack(const T& value) { return narrow<To>(value); }

  Function function;
};

/// A map works on elements [`first`, `first + count`) of `from` and `to`.
struct map_job {
  const std::byte* from;
  std::byte* to;
  std::size_t first;
  std::size_t count;
};

template <class Map>
void host_map(const Map& map, const map_job& job) {
  for (std::size_t i = job.first; i < job.first + job.count; ++i) {
    const auto value =
        Map::unpack(load_as<typename Map::from>(job.from + i * sizeof(typename Map::from)));
    store_as(job.to + i * sizeof(typename Map::to), Map::pack(host_apply(map.function, value, i)));
  }
}

}  // namespace detail

/// Makes a call use `function(x)`, or `function(x, index)`, in place of each element of this rank's
/// input, which is not changed. It acts for this rank alone, and may hold state of its own.
template <class Function>
constexpr detail::before_hook<Function> before(Function function) {
  return {std::move(function)};
}

/// Makes a call store `function(x)`, or `function(x, index)`, in place of each result on this rank.
/// The function may read the element of the output that it replaces, and finds there what was
/// there before the call.
template <class Function>
constexpr detail::after_hook<Function> after(Function function) {
  return {std::move(function)};
}

/// Makes `float` data travel as `T`, which is `__nv_bfloat16` or `__half`. Inputs and results are
/// rounded to it, so all ranks get the same bits.
///
/// `T` may also be `scaled`, for `float`, `__half` or `__nv_bfloat16` data in `all_gather`, and
/// under `sum` or `mean` in `all_reduce` and `reduce_scatter`.
template <class T>
inline constexpr detail::wire_format<T> wire;

}  // namespace plenum
