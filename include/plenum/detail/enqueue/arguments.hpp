#pragma once

#include <plenum/core/algorithm.hpp>
#include <plenum/core/error.hpp>
#include <plenum/core/stream.hpp>
#include <plenum/detail/call/call.hpp>
#include <plenum/detail/call/signature.hpp>
#include <plenum/detail/comm/handle.hpp>
#include <plenum/detail/util/call_site.hpp>
#include <plenum/memory/offsets.hpp>
#include <plenum/memory/space.hpp>
#include <plenum/op/functors.hpp>
#include <plenum/op/hooks.hpp>
#include <plenum/op/rms_norm.hpp>
#include <plenum/op/rows.hpp>

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <type_traits>
#include <utility>

namespace plenum {
namespace detail {
struct reproducible_tag {};
struct async_tag {};
struct any_tag_option {};

/// An internal argument, by which a call on a range has the ranks compare their `init`.
struct init_digest {
  std::int32_t value;
};
}  // namespace detail

/// An option of calls that reduce: combine the ranks' values strictly from left to right in rank
/// order, so that the bits do not depend on the size, transport or placement.
inline constexpr detail::reproducible_tag reproducible;

/// An option of host calls: return a `request` at once, and run the call in the background.
inline constexpr detail::async_tag async;

/// An option of messages. On the host, a receive takes the oldest message that has its tag. On the
/// device, messages match in order, and different tags fail the communicator.
struct tag {
  /// Any number; 0 if there is no tag.
  int value;
};

/// An option of a host receive or a `probe`: take a message whatever its tag.
inline constexpr detail::any_tag_option any_tag;

/// An option of device calls: use at most this many thread blocks for each rank. All ranks must
/// pass the same value.
struct max_blocks {
  /// At least 1.
  int value;
};

namespace detail {

enum class argument_kind {
  operation,
  stream,
  reproducible,
  algorithm,
  max_blocks,
  tag,
  any_tag,
  offsets,
  async,
  before,
  after,
  rows,
  wire,
  site,
  init_digest,
  absent
};

template <class Argument, template <class...> class Template>
inline constexpr bool is_instance_of = false;

template <class... Types, template <class...> class Template>
inline constexpr bool is_instance_of<Template<Types...>, Template> = true;

/// An argument of no known type is taken for the operation, and is later checked as one.
template <class Argument>
consteval argument_kind kind_of() {
  if (std::same_as<Argument, no_option>) return argument_kind::absent;
  if (stream_like<Argument>) return argument_kind::stream;
  if (std::same_as<Argument, reproducible_tag>) return argument_kind::reproducible;
  if (std::same_as<Argument, algorithm>) return argument_kind::algorithm;
  if (std::same_as<Argument, max_blocks>) return argument_kind::max_blocks;
  if (std::same_as<Argument, tag>) return argument_kind::tag;
  if (std::same_as<Argument, any_tag_option>) return argument_kind::any_tag;
  if (std::same_as<Argument, offsets>) return argument_kind::offsets;
  if (std::same_as<Argument, async_tag>) return argument_kind::async;
  if (is_instance_of<Argument, before_hook>) return argument_kind::before;
  if (is_instance_of<Argument, after_hook>) return argument_kind::after;
  if (is_instance_of<Argument, row_hook> || is_instance_of<Argument, rms_norm>) {
    return argument_kind::rows;
  }
  if (is_instance_of<Argument, wire_format>) return argument_kind::wire;
  if (source_position<Argument>) return argument_kind::site;
  if (std::same_as<Argument, init_digest>) return argument_kind::init_digest;
  return argument_kind::operation;
}

inline constexpr sum_op default_operation;

template <class Option, class... Arguments>
inline constexpr bool has_option = (std::same_as<Arguments, Option> || ...);

template <class... Arguments>
inline constexpr bool has_async = has_option<async_tag, Arguments...>;

template <class... Arguments>
inline constexpr bool has_row_functor = ((kind_of<Arguments>() == argument_kind::rows) || ...);

/// The lower of a call's block limit and its communicator's, where 0 means no limit.
inline int limit_blocks(int of_call, int of_communicator) {
  const auto [least, most] = std::minmax(of_call, of_communicator);
  return least == 0 ? most : least;
}

/// Checks and parses the optional arguments of a call, which may come in any order.
template <const collective& Collective, bool Irregular, class Space, class... Arguments>
struct arguments {
  template <argument_kind Kind>
  static constexpr int count = (0 + ... + (kind_of<Arguments>() == Kind ? 1 : 0));

  static constexpr int given_count = int{sizeof...(Arguments)} - count<argument_kind::absent>;

  static_assert(!(std::is_arithmetic_v<Arguments> || ...),
                "plenum: a bare number is no option. For the default stream pass nothing, or "
                "cudaStream_t{}; a tag is tag{n}; a single value as a buffer is "
                "host_span(&value, 1); and a count belongs in the buffer, as in device_span(p, n)");
  static_assert(count<argument_kind::operation> <= 1,
                "plenum: a call takes at most one operation; every argument that is no stream or "
                "option counts as one");
  static_assert(count<argument_kind::stream> <= 1, "plenum: a call takes at most one stream");
  static_assert(count<argument_kind::reproducible> <= 1 && count<argument_kind::algorithm> <= 1 &&
                    count<argument_kind::max_blocks> <= 1 && count<argument_kind::tag> <= 1 &&
                    count<argument_kind::offsets> <= 1 && count<argument_kind::async> <= 1 &&
                    count<argument_kind::before> <= 1 && count<argument_kind::after> <= 1 &&
                    count<argument_kind::wire> <= 1 && count<argument_kind::site> <= 1 &&
                    count<argument_kind::any_tag> <= 1 && count<argument_kind::rows> <= 1,
                "plenum: an option is repeated; pass each at most once");
  static_assert(std::same_as<Space, device_space> ||
                    count<argument_kind::stream> + count<argument_kind::max_blocks> == 0,
                "plenum: a host call takes neither a stream nor max_blocks");

  static_assert(std::same_as<Space, host_space> || count<argument_kind::async> == 0,
                "plenum: a device call takes no async; its stream orders it");
  static_assert(Collective.work != island_work::none || count<argument_kind::stream> +
                                                                count<argument_kind::async> +
                                                                count<argument_kind::site> ==
                                                            given_count,
                "plenum: barrier takes no argument but a stream, async or a source_location");
  static_assert(Collective.pattern.folds ||
                    count<argument_kind::operation> + count<argument_kind::reproducible> == 0,
                "plenum: this call only moves data, and takes neither an operation nor "
                "reproducible; every argument that is no stream or option counts as an operation");
  static_assert(Collective.work == island_work::message ||
                    count<argument_kind::tag> + count<argument_kind::any_tag> == 0,
                "plenum: only send, recv and send_recv take a tag");
  static_assert(
      std::same_as<Space, host_space> || count<argument_kind::any_tag> == 0,
      "plenum: device messages match in order, and take no any_tag; pass the sender's tag");
  static_assert(Irregular || count<argument_kind::offsets> == 0,
                "plenum: only the _v calls take offsets");

  static constexpr bool is_async = has_async<Arguments...>;
  static constexpr bool has_hooks =
      count<argument_kind::before> + count<argument_kind::after> + count<argument_kind::wire> != 0;

  static_assert(!has_hooks || Collective.follows_pattern(),
                "plenum: messages, barriers, plans and calls with device counts take no before, "
                "after or wire");

  static constexpr bool has_rows = has_row_functor<Arguments...>;
  static_assert(!has_rows || Collective.work == island_work::uniform,
                "plenum: only all_reduce takes rms_norm or after_rows");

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
    } else if constexpr (kind_of<First>() == argument_kind::absent) {
      return find<Kind>(fallback);  // the rest are absent too, and would cost compile time
    } else {
      return find<Kind>(fallback, rest...);
    }
  }

  static constexpr decltype(auto) operation(const Arguments&... given) {
    return find<argument_kind::operation>(default_operation, given...);
  }

  using operation_type = std::decay_t<decltype(operation(std::declval<const Arguments&>()...))>;

  static auto hooks_of(const Arguments&... given) {
    const before_hook<unchanged> no_before{};
    const after_hook<unchanged> no_after{};
    const auto& first = find<argument_kind::before>(no_before, given...);
    const auto& second = find<argument_kind::after>(no_after, given...);
    return hooks<decltype(first.function), decltype(second.function)>{first.function,
                                                                      second.function};
  }

  /// The type in which an element of `T` is sent: that of `wire<>`, or else `T`.
  template <class T>
  using carried = typename std::remove_cvref_t<decltype(find<argument_kind::wire>(
      wire<T>, std::declval<const Arguments&>()...))>::type;

  static const offsets* offsets_of([[maybe_unused]] const Arguments&... given) {
    if constexpr (count<argument_kind::offsets> != 0) {
      return &find<argument_kind::offsets>(0, given...);
    }
    return nullptr;
  }

  /// Stores the collective and all options but the operation, hooks and offsets in `call`.
  template <bool PerThread>
  static void apply(call& call, const rank_handle& rank, const Arguments&... given) {
    call.set_collective<Collective>();
    call.signature.irregular = Irregular;
    call.is_async = is_async;
    call.site = call_site(find<argument_kind::site>(call.site, given...));
    const init_digest tag_value{find<argument_kind::tag>(tag{0}, given...).value};
    call.signature.root = find<argument_kind::init_digest>(tag_value, given...).value;
    call.signature.reproducible = count<argument_kind::reproducible> != 0;
    call.signature.algorithm = find<argument_kind::algorithm>(algorithm::automatic, given...);
    if constexpr (std::same_as<Space, device_space>) {
      call.stream = resolve_stream<PerThread>(find<argument_kind::stream>(nullptr, given...));
      const int blocks = find<argument_kind::max_blocks>(max_blocks{0}, given...).value;
      if (count<argument_kind::max_blocks> != 0 && blocks < 1) {
        throw_invalid_argument("max_blocks is ", blocks, "; pass at least 1");
      }
      call.signature.max_blocks = limit_blocks(blocks, rank.max_blocks());
    }
  }
};

}  // namespace detail
}  // namespace plenum
