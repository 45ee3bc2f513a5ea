#pragma once

#include <plenum/communicator/communicator.hpp>
#include <plenum/communicator/request.hpp>
#include <plenum/core/config.hpp>
#include <plenum/core/error.hpp>
#include <plenum/detail/enqueue/make_call.hpp>
#include <plenum/detail/util/text.hpp>
#include <plenum/experts/detail/call.hpp>
#include <plenum/experts/detail/memory.hpp>
#include <plenum/op/quantize.hpp>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <type_traits>
#include <utility>

namespace plenum {

/// The options of an `expert_exchange`. New fields are only ever added at the end.
struct expert_options {
  /// Of all ranks together. Expert e lives on rank e / (experts / ranks).
  int experts = 0;

  /// The elements of a token.
  int hidden = 0;

  /// How many experts each token chooses.
  int top_k = 0;

  /// The most tokens that one rank dispatches at once.
  int max_tokens = 0;

  /// The most rows that one rank receives. 0 makes room for every choice of every rank.
  int max_rows = 0;
};

/// What a dispatch has brought to a rank. It refers to the exchange's memory, which the next
/// dispatch overwrites. The spans are `device_span`s, or on the host `std::span`s.
template <class Packed, class Space>
struct expert_rows {
  /// Room for `max_rows` rows, of which the first hold a token for each choice of a local expert.
  /// They are in the order of the experts, then of the ranks that sent them, and then of the
  /// tokens.
  typename detail::expert_space<Space>::template span<Packed> tokens;

  /// How many rows each local expert has.
  typename detail::expert_space<Space>::template span<const std::int32_t> counts;

  /// The first row of each local expert, and then the number of rows.
  typename detail::expert_space<Space>::template span<const std::int32_t> starts;

  /// If the tokens are quantized: for each row, a factor for every 128 of its elements.
  typename detail::expert_space<Space>::template span<const float> scales;
};

namespace detail {

/// Throws `invalid_argument` unless the options are sound.
inline expert_shape shape_of(const expert_options& asked, int ranks, std::size_t element_bytes,
                             std::size_t packed_bytes) {
  const auto count = [](std::string_view name, int value, int least = 1) {
    if (value < least) {
      throw_invalid_argument("expert_options::", name, " is ", value, "; pass at least ", least);
    }
    return static_cast<std::size_t>(value);
  };
  const std::size_t experts = count("experts", asked.experts);
  const std::size_t hidden = count("hidden", asked.hidden);
  const std::size_t top_k = count("top_k", asked.top_k);
  const std::size_t max_tokens = count("max_tokens", asked.max_tokens);
  const std::size_t max_rows = count("max_rows", asked.max_rows, 0);
  if (asked.experts % ranks != 0) {
    throw_invalid_argument(experts, " experts do not divide evenly among ", ranks,
                           " ranks; add experts that no token chooses");
  }
  const double choices = 1.0 * ranks * asked.max_tokens * asked.top_k;
  if (choices > std::numeric_limits<std::int32_t>::max() || choices * asked.hidden > 0x1p42) {
    throw_invalid_argument(ranks, " ranks with ", max_tokens, " tokens of ", hidden,
                           " elements and a top_k of ", top_k,
                           " exceed 2^31 rows or 2^42 elements; lower max_tokens");
  }
  const auto all = static_cast<std::size_t>(choices);
  return {static_cast<std::size_t>(ranks),
          experts,
          hidden,
          top_k,
          max_tokens,
          max_rows == 0 ? all : lesser(max_rows, all),
          element_bytes,
          packed_bytes};
}

}  // namespace detail

/// Sends tokens of `T` to the experts that they have chosen, and brings the results back. If
/// `Packed` is `__nv_fp8_e4m3` or `std::int8_t`, the tokens travel and arrive quantized.
///
/// Its calls are collectives of the communicator. On the device they take a stream and
/// `max_blocks`, never wait for the GPU, and can be captured. Until the exchange is destroyed, its
/// rank does not count as having left the communicator.
template <class T, memory_space Space, class Packed = T>
class expert_exchange {
  static_assert(std::same_as<T, Packed> ? detail::quantizable<T> || std::same_as<T, double>
                                        : detail::quantizable<T> && detail::quantized_code<Packed>,
                "plenum: an expert_exchange takes float, double, __half or __nv_bfloat16, and can "
                "pack all but double as __nv_fp8_e4m3 or std::int8_t");

 public:
  /// All ranks of `comm` call this with the same options, at the same point among their
  /// collectives, and wait for each other here.
  template <class... Transports>
  expert_exchange(communicator<Space, Transports...>& comm, const expert_options& settings) {
    using namespace detail;
    const expert_shape shape = shape_of(settings, comm.size(), sizeof(T), sizeof(Packed));
    const auto options = concat(shape.experts, " ", shape.top_k, " ", shape.max_tokens, " ",
                                shape.max_rows, " ", static_cast<int>(element_code_of<Packed>()));
    signature subject{.count = shape.hidden,
                      .root = static_cast<std::int32_t>(digest(options)),
                      .collective = id_of<make_exchange_collective>};
    sign_types<T>(subject);
    memory_ = space::allocate(access::handle(comm), access::handle(access::host_side(comm)), shape,
                              subject);
    reporter_ = space::reporter_of(memory_->rank);
  }

  /// Sends this rank's `tokens`, which may be none, to the experts that `expert_ids` names. That
  /// has `top_k` values of `std::int32_t` for each token. An id of -1 is a dropped choice, and any
  /// other that names no expert fails the communicator with `invalid_usage`.
  template <class Tokens, class Ids, PLENUM_OPTION_TYPES, bool PerThread = PLENUM_PER_THREAD_STREAM>
  expert_rows<Packed, Space> dispatch(Tokens&& tokens, Ids&& expert_ids, PLENUM_OPTIONS) {
    return issue_dispatch<false>(std::forward<Tokens>(tokens), std::forward<Ids>(expert_ids),
                                 make_call<PerThread>(site, PLENUM_GIVEN_OPTIONS));
  }

  /// Stores in `out`, for each token of the last dispatch, the sum of its experts' results times
  /// their `weights`. That has `top_k` floats for each token. `results` is laid out like the rows
  /// that were received, and may be those. The sum is a left fold in `float` (or `double`), in the
  /// order of the token's choices, and is rounded once.
  template <class Results, class Weights, class Out, PLENUM_OPTION_TYPES,
            bool PerThread = PLENUM_PER_THREAD_STREAM>
  void combine(Results&& results, Weights&& weights, Out&& out, PLENUM_OPTIONS) {
    issue_combine<false>(std::forward<Results>(results), std::forward<Weights>(weights),
                         std::forward<Out>(out), make_call<PerThread>(site, PLENUM_GIVEN_OPTIONS));
  }

  /// Starts a `dispatch` beside the caller's next work. Its buffers are in use, and the rows are
  /// not valid, until `finish`.
  template <class Tokens, class Ids, PLENUM_OPTION_TYPES, bool PerThread = PLENUM_PER_THREAD_STREAM>
  expert_rows<Packed, Space> start_dispatch(Tokens&& tokens, Ids&& expert_ids, PLENUM_OPTIONS) {
    return issue_dispatch<true>(std::forward<Tokens>(tokens), std::forward<Ids>(expert_ids),
                                make_call<PerThread>(site, PLENUM_GIVEN_OPTIONS));
  }

  /// The same for a `combine`.
  template <class Results, class Weights, class Out, PLENUM_OPTION_TYPES,
            bool PerThread = PLENUM_PER_THREAD_STREAM>
  void start_combine(Results&& results, Weights&& weights, Out&& out, PLENUM_OPTIONS) {
    issue_combine<true>(std::forward<Results>(results), std::forward<Weights>(weights),
                        std::forward<Out>(out), make_call<PerThread>(site, PLENUM_GIVEN_OPTIONS));
  }

  /// Waits for the call that was started. On the device it is `stream` that waits, and a capture
  /// must hold both the start and this. It cannot be in a `group`.
  template <detail::stream_like Stream = std::nullptr_t, bool PerThread = PLENUM_PER_THREAD_STREAM>
  void finish([[maybe_unused]] const Stream& stream = {}) {
    detail::require_no_group("finish", "call it after the group has closed");
    if (!std::exchange(is_started_, false)) {
      detail::throw_invalid_argument("the exchange has no call to finish; start one first");
    }
    if constexpr (is_on_host) {
      static_assert(std::same_as<Stream, std::nullptr_t>, "plenum: a host call takes no stream");
      std::exchange(background_.started, {}).wait();
    } else {
      background_.join(memory().rank.device(), detail::resolve_stream<PerThread>(stream));
    }
  }

 private:
  using space = detail::expert_space<Space>;
  using reporter = typename space::reporter;
  static constexpr bool is_on_host = std::same_as<Space, host_space>;

  const detail::expert_memory& memory() const {
    if (!memory_) detail::throw_invalid_argument("the exchange has been moved from");
    return *memory_;
  }

  template <bool PerThread, class... Arguments>
  detail::call make_call(detail::call_site site, const Arguments&... given) const {
    using namespace detail;
    static_assert(!has_async<Arguments...> && !has_option<algorithm, Arguments...>,
                  "plenum: an expert_exchange takes neither async nor an algorithm; to overlap its "
                  "calls with other work, use start_dispatch and start_combine");
    if (is_started_) throw_invalid_argument("the exchange has a call in progress; finish it first");
    call made;
    made.site = site;
    sign_types<T>(made.signature);
    arguments<dispatch_collective<true>, false, Space, Arguments...>::template apply<PerThread>(
        made, memory().rank, given...);
    return made;
  }

  template <class Element, class Buffer>
  std::span<Element> checked(std::string_view role, Buffer&& buffer,
                             detail::temporaries& owned) const {
    static_assert(detail::check_buffer_types<Space, Buffer, Buffer, !std::is_const_v<Element>>());
    static_assert(std::same_as<const detail::buffer_element_t<Buffer>, const Element>,
                  "plenum: tokens and results have the exchange's element type, ids are "
                  "std::int32_t, and weights are floats");
    const auto elements = owned.elements_of(std::forward<Buffer>(buffer));
    return detail::checked_buffer<Space>(role, elements, memory_->rank);
  }

  template <bool Starts, class Tokens, class Ids>
  expert_rows<Packed, Space> issue_dispatch(Tokens&& given_tokens, Ids&& given_ids,
                                            detail::call made) {
    using namespace detail;
    using work = dispatch_pass<T, Packed, reporter>;
    const expert_view& at = memory_->view;
    const expert_shape& shape = at.shape;
    temporaries owned(Starts && is_on_host);
    const auto tokens =
        checked<const T>("list of tokens", std::forward<Tokens>(given_tokens), owned);
    const auto ids =
        checked<const std::int32_t>("list of ids", std::forward<Ids>(given_ids), owned);
    const std::size_t count = count_rows("list of tokens", tokens.size(), shape.hidden);
    if (count > shape.max_tokens) {
      throw_invalid_argument("there are ", count, " tokens, but max_tokens is ", shape.max_tokens,
                             "; dispatch them in parts, or raise it");
    }
    require_length("list of ids", ids.size(), count * shape.top_k);

    const expert_rows<Packed, Space> got{
        {reinterpret_cast<Packed*>(at.rows), shape.max_rows * shape.hidden},
        {at.counts, shape.local_experts},
        {at.starts, shape.local_experts + 1},
        {at.scales, shape.max_rows * shape.row_scales}};
    made.callers_input = std::as_bytes(tokens);
    made.callers_output = at.dispatched();
    made.extras.read = std::as_bytes(ids);
    require_apart({{"tokens", tokens}, {"rows of the exchange", made.callers_output}});
    const auto whole = expert_call<Space, work>::template decorate<dispatch_collective<false>,
                                                                   dispatch_collective<true>>(
        made, {at, reporter_, tokens.data(), ids.data(), count}, at.of_dispatch, memory_);
    issue<Starts>(made, whole, owned);
    // Once a graph may dispatch, only the GPU knows how many tokens the last dispatch had.
    if (made.signature.captured) dispatched_.reset();
    if (dispatched_) dispatched_ = count;
    return got;
  }

  template <bool Starts, class Results, class Weights, class Out>
  void issue_combine(Results&& given_results, Weights&& given_weights, Out&& given_out,
                     detail::call made) {
    using namespace detail;
    using work = combine_pass<T, reporter>;
    const expert_view& at = memory_->view;
    temporaries owned(Starts && is_on_host);
    const auto results =
        checked<const T>("list of results", std::forward<Results>(given_results), owned);
    const auto weights =
        checked<const float>("list of weights", std::forward<Weights>(given_weights), owned);
    const auto out = checked<T>("output", std::forward<Out>(given_out), owned);
    const std::size_t rows = count_rows("list of results", results.size(), at.shape.hidden);
    const std::size_t count = count_rows("output", out.size(), at.shape.hidden);
    if (dispatched_ && count != *dispatched_) {
      throw_invalid_argument("the output has ", count, " tokens, but the last dispatch had ",
                             *dispatched_);
    }
    require_length("list of weights", weights.size(), count * at.shape.top_k);
    require_apart({{"output", out}, {"results", results}, {"weights", weights}});

    made.callers_input = std::as_bytes(results);
    made.callers_output = std::as_writable_bytes(out);
    made.extras.read = std::as_bytes(weights);
    const auto whole = expert_call<Space, work>::template decorate<combine_collective<false>,
                                                                   combine_collective<true>>(
        made, {at, reporter_, results.data(), rows, weights.data(), out.data(), count},
        at.of_combine, memory_);
    issue<Starts>(made, whole, owned);
  }

  template <bool Starts, class Whole>
  void issue(detail::call& made, const Whole& whole, const detail::temporaries& owned) {
    const detail::rank_handle& rank = memory_->rank;
    if constexpr (Starts && is_on_host) {
      made.is_async = true;
      background_.started = detail::submit<true>(rank, {&made, 1}, whole, owned.owner());
    } else {
      if constexpr (Starts) made.stream = background_.fork(rank.device(), made.stream);
      detail::submit<false>(rank, {&made, 1}, whole, owned.owner());
    }
    is_started_ = Starts;
  }

  std::shared_ptr<const detail::expert_memory> memory_;
  reporter reporter_{};
  typename space::background background_;
  bool is_started_ = false;
  std::optional<std::size_t> dispatched_ = 0;  ///< The tokens of the last dispatch, if known.
};

}  // namespace plenum
