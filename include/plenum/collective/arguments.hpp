#pragma once

#include <plenum/communicator/rank_state.hpp>
#include <plenum/core/algorithm.hpp>
#include <plenum/core/error.hpp>
#include <plenum/core/stream.hpp>
#include <plenum/memory/space.hpp>
#include <plenum/op/functors.hpp>

#include <algorithm>
#include <concepts>
#include <initializer_list>
#include <type_traits>

namespace plenum {
namespace detail {
struct reproducible_tag {};
}  // namespace detail

/// Asks for the left fold in rank order, whatever the size, transport or placement.
inline constexpr detail::reproducible_tag reproducible;

/// Limits a device call to so many thread blocks for each rank. All ranks pass the same.
struct max_blocks {
  /// At least 1.
  int count;
};

namespace detail {

enum class argument_kind { operation, stream, reproducible, algorithm, max_blocks };

/// Whatever is nothing else is taken for the operation, and checked as one.
template <class Argument>
consteval argument_kind kind_of() {
  if (stream_like<Argument>) return argument_kind::stream;
  if (std::same_as<Argument, reproducible_tag>) return argument_kind::reproducible;
  if (std::same_as<Argument, algorithm>) return argument_kind::algorithm;
  if (std::same_as<Argument, max_blocks>) return argument_kind::max_blocks;
  return argument_kind::operation;
}

/// What the arguments after a collective's buffers say, in whatever order they come.
template <class Space, class... Arguments>
struct arguments {
  template <argument_kind Kind>
  static constexpr int count = (0 + ... + (kind_of<Arguments>() == Kind ? 1 : 0));

  static_assert(count<argument_kind::operation> <= 1,
                "plenum: a call takes at most one operation; every argument that is no stream or "
                "option counts as one");
  static_assert(count<argument_kind::stream> <= 1, "plenum: a call takes at most one stream");
  static_assert(count<argument_kind::reproducible> <= 1 && count<argument_kind::algorithm> <= 1 &&
                    count<argument_kind::max_blocks> <= 1,
                "plenum: an option is repeated; pass each at most once");
  static_assert(std::same_as<Space, device_space> ||
                    count<argument_kind::stream> + count<argument_kind::max_blocks> == 0,
                "plenum: a host call takes neither a stream nor max_blocks");

  /// The argument of one kind, or `fallback`.
  template <argument_kind Kind, class Fallback>
  static constexpr const Fallback& find(const Fallback& fallback) {
    return fallback;  // NOLINT(bugprone-return-const-ref-from-parameter)
  }

  template <argument_kind Kind, class Fallback, class First, class... Rest>
  static constexpr const auto& find(const Fallback& fallback, const First& first,
                                    const Rest&... rest) {
    if constexpr (kind_of<First>() == Kind) {
      return first;  // NOLINT(bugprone-return-const-ref-from-parameter)
    } else {
      return find<Kind>(fallback, rest...);
    }
  }

  static constexpr decltype(auto) operation(const Arguments&... given) {
    return find<argument_kind::operation>(sum, given...);
  }

  /// Notes all but the operation in `request`.
  template <bool PerThread>
  static void apply(call& request, const options& settings, const Arguments&... given) {
    request.signature.reproducible = count<argument_kind::reproducible> != 0;
    request.signature.algorithm = find<argument_kind::algorithm>(algorithm::automatic, given...);
    if constexpr (std::same_as<Space, device_space>) {
      request.stream = resolve_stream<PerThread>(find<argument_kind::stream>(nullptr, given...));
      int blocks = find<argument_kind::max_blocks>(max_blocks{settings.max_blocks}, given...).count;
      if (count<argument_kind::max_blocks> != 0 && blocks < 1) {
        refuse("max_blocks is ", blocks, "; pass at least 1");
      }
      if (settings.max_blocks != 0) blocks = std::min(blocks, settings.max_blocks);
      request.signature.max_blocks = blocks;
    }
  }
};

}  // namespace detail
}  // namespace plenum
