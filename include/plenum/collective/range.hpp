#pragma once

#include <plenum/collective/all_reduce.hpp>
#include <plenum/collective/scan.hpp>
#include <plenum/communicator/communicator.hpp>
#include <plenum/core/config.hpp>
#include <plenum/detail/enqueue/arguments.hpp>
#include <plenum/detail/enqueue/group_queue.hpp>
#include <plenum/detail/enqueue/sign.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/memory/span.hpp>
#include <plenum/op/functors.hpp>
#include <plenum/op/known_functors.hpp>
#include <plenum/op/operation.hpp>
#include <plenum/op/reduction.hpp>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <type_traits>

// Reductions and scans over a range that is spread across the ranks, for host memory.

namespace plenum {

/// An element of a range that is spread over the ranks, and where it is.
template <class T>
struct located {
  /// The element.
  T value;

  /// The rank that holds it; -1 if all ranks' parts are empty.
  int rank;

  /// Its index in that rank's part.
  std::size_t index;
};

namespace detail {

/// The reduction of one rank's part of a range. It does not exist if the part is empty.
template <class T>
struct part_total {
  T value;
  bool exists;
};

/// The digest of an optional initial value, or 0 if there is none, as in an inclusive scan.
template <class T>
std::int32_t sign_init(const part_total<T>& init) {
  return init.exists ? sign_init(init.value) : 0;
}

/// The type in which a range of `T` accumulates. Small floats are rounded once, as in a collective.
template <class T, class Op>
using range_accumulator = std::conditional_t<small_float<T> && built_in_operation<Op>, float, T>;

/// Applies `Op` to totals that may not exist. The device has a specialization, so that a host-only
/// functor gives a compile error there.
template <class Space, class T, class Op>
struct total_op {
  Op op;

  const Op& plenum_wrapped() const { return op; }

  part_total<T> operator()(const part_total<T>& a, const part_total<T>& b) const {
    if (!a.exists || !b.exists) return a.exists ? a : b;
    return {static_cast<T>(op(a.value, b.value)), true};
  }
};

/// Keeps the greater or the lesser element, and on a tie the earlier. A NaN beats any number, as in
/// `maximum` and `minimum`.
template <bool Greatest>
struct keep_extreme {
  extremum_op<!Greatest> plenum_wrapped() const { return {}; }

  template <class T>
  PLENUM_HOST_DEVICE static bool beats(const T& a, const T& b) {
    if constexpr (small_float<T>) {
      return beats(widen<float>(a), widen<float>(b));
    } else {
      if constexpr (std::floating_point<T>) {
        if (a != a || b != b) return b == b;  // NOLINT(misc-redundant-expression)
      }
      return Greatest ? b < a : a < b;
    }
  }

  template <class T>
  PLENUM_HOST_DEVICE located<T> operator()(const located<T>& a, const located<T>& b) const {
    const bool b_is_earlier = b.rank != a.rank ? b.rank < a.rank : b.index < a.index;
    return beats(b.value, a.value) || (b_is_earlier && !beats(a.value, b.value)) ? b : a;
  }
};

/// Reads an element of a range as an operand of `Op`. If `T` is a `located`, it adds the position.
template <class T, class Op, class Iterator>
struct reader {
  Iterator first;
  int rank;

  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE T operator()(std::size_t index) const {
    using value = typename std::iterator_traits<Iterator>::value_type;
    const auto element = static_cast<value>(first[static_cast<std::ptrdiff_t>(index)]);
    if constexpr (std::same_as<T, located<value>>) {
      return {element, rank, index};
    } else {
      return as_operand<Op>(widen<T>(element));
    }
  }
};

/// Reduces and scans one rank's part of a range, and holds that part's total. range.cuh has the
/// specialization for the device.
template <class Space, class T>
class range_part {
  static_assert(std::same_as<Space, host_space>,
                "plenum: ranges in device memory need <plenum/collective/range.cuh>");

 public:
  range_part(const rank_handle& /*rank*/, stream_handle /*stream*/) {}

  host_span<part_total<T>> total() { return {&total_, 1}; }
  part_total<T> read_total() const { return total_; }

  template <bool Commutes, class Read, class Op>
  void reduce(const Read& read, std::size_t count, const Op& op, const part_total<T>& initial) {
    total_ = initial;
    for (std::size_t i = 0; i < count; ++i) total_ = op(total_, part_total<T>{read(i), true});
  }

  /// Scans the part, starting from `total()`, which by now holds the total of the lower ranks.
  template <bool Inclusive, class Result, class Read, class Out, class Op>
  void scan(const Read& read, std::size_t count, Out out, const Op& op) {
    for (std::size_t i = 0; i < count; ++i, ++out) {
      const part_total<T> next = op(total_, part_total<T>{read(i), true});
      *out = narrow<Result>(Inclusive ? next.value : total_.value);
      total_ = next;
    }
  }

 private:
  part_total<T> total_{};
};

/// One rank's call on a range: a local reduction, a collective on the ranks' totals, and for a scan
/// a local scan. The results are of type `T`.
template <class T, bool PerThread, class Comm, class Iterator, class... Arguments>
class range_call {
  using space = typename Comm::space_type;
  using parsed = arguments<all_reduce_collective, false, space, Arguments...>;
  using given_op = typename parsed::operation_type;
  using op_type = canonical_t<T, given_op>;
  using accumulator = range_accumulator<T, op_type>;
  using total = part_total<accumulator>;
  using value_type = typename std::iterator_traits<Iterator>::value_type;

  static_assert(parsed::template count<argument_kind::operation> +
                        parsed::template count<argument_kind::stream> ==
                    parsed::given_count,
                "plenum: a call on a range takes only an operation and a stream");
  static_assert(!std::same_as<op_type, mean_op>,
                "plenum: a range has no mean; take its sum, and divide");
  static_assert(!integer<T> || !(std::floating_point<value_type> || small_float<value_type>),
                "plenum: a range accumulates in the type of init, and an integer would drop the "
                "elements' fractions; pass 0.0F or 0.0, say");
  static_assert(!one_of<T, __half2, __nv_bfloat162> || !one_of<op_type, minimum_op, maximum_op>,
                "plenum: pairs of small floats have no order; pass a range of single ones");

  static constexpr bool commutes =
      declared_commutative<given_op> ||
      (built_in_operation<op_type> && element_code_of<T>() != element_code::user);

 public:
  /// `init`, if it exists, precedes the first element of rank 0.
  range_call(Comm& comm, Iterator first, Iterator last, const part_total<T>& init, call_site site,
             const Arguments&... given)
      : comm_(comm),
        site_(site),
        read_{first, comm.rank()},
        count_(checked_count(last - first)),
        op_{canonical<T>(static_cast<const given_op&>(parsed::operation(given...)))},
        init_{as_operand<op_type>(widen<accumulator>(init.value)), init.exists},
        stream_(resolve_stream<PerThread>(
            parsed::template find<argument_kind::stream>(nullptr, given...))),
        part_(access::handle(comm), stream_) {}

  part_total<T> reduce() {
    part_.template reduce<commutes>(read_, count_, op_, comm_.rank() == 0 ? init_ : total{});
    with_options([&](const auto&... options) {
      all_reduce(comm_, part_.total(), op_, init_digest{sign_init(init_)}, options...);
    });
    const total result = part_.read_total();
    return {narrow<T>(result.value), result.exists};
  }

  template <bool Inclusive, class Out>
  void scan(Out out) {
    part_.template reduce<commutes>(read_, count_, op_, total{});
    with_options([&](const auto&... options) {
      exclusive_scan(comm_, part_.total(), part_.total(), init_, op_, options...);
    });
    part_.template scan<Inclusive, T>(read_, count_, out, op_);
  }

 private:
  static std::size_t checked_count(std::ptrdiff_t count) {
    if (count < 0) throw_invalid_argument("the range ends ", -count, " elements before it begins");
    require_no_group("a call on a range", "make it outside");
    return static_cast<std::size_t>(count);
  }

  template <class Call>
  void with_options(const Call& call) const {
    if constexpr (std::same_as<space, device_space>) {
      call(site_, stream_);
    } else {
      call(site_);
    }
  }

  Comm& comm_;
  call_site site_;
  reader<accumulator, op_type, Iterator> read_;
  std::size_t count_;
  total_op<space, accumulator, op_type> op_;
  total init_;
  stream_handle stream_;
  range_part<space, accumulator> part_;
};

template <bool Greatest, bool PerThread, class Comm, class Iterator, class... Stream>
auto find_extreme(Comm& comm, Iterator first, Iterator last, call_site site,
                  const Stream&... stream) {
  using result = located<typename std::iterator_traits<Iterator>::value_type>;
  const auto op = commutative(keep_extreme<Greatest>{});
  const part_total<result> found =
      range_call<result, PerThread, Comm, Iterator, std::remove_const_t<decltype(op)>, Stream...>(
          comm, first, last, {}, site, op, stream...)
          .reduce();
  return found.exists ? found.value : result{{}, -1, 0};
}

}  // namespace detail

/// Reduces `init` and all elements of a range that is spread over the ranks in rank order; `[first,
/// last)` is this rank's part. All ranks pass the same `init`. It takes an operation and a stream,
/// blocks until the result is known, and returns it on every rank. It cannot be in a `group`.
template <class Space, class... Transports, class Iterator, element T, PLENUM_OPTION_TYPES,
          bool PerThread = PLENUM_PER_THREAD_STREAM>
T reduce_range(communicator<Space, Transports...>& comm, Iterator first, Iterator last, T init,
               PLENUM_OPTIONS) {
  return detail::range_call<T, PerThread, communicator<Space, Transports...>, Iterator,
                            PLENUM_GIVEN_TYPES>(comm, first, last, {init, true}, site,
                                                PLENUM_GIVEN_OPTIONS)
      .reduce()
      .value;
}

/// Computes the inclusive scan of a range that is spread over the ranks in rank order. `[first,
/// last)` is this rank's part, and its results go to `out`, which may be `first`. It takes an
/// operation and a stream, blocks as `all_reduce` does, and cannot be in a `group`.
template <class Space, class... Transports, class Iterator, class Out, PLENUM_OPTION_TYPES,
          bool PerThread = PLENUM_PER_THREAD_STREAM>
void inclusive_scan_range(communicator<Space, Transports...>& comm, Iterator first, Iterator last,
                          Out out, PLENUM_OPTIONS) {
  using value = typename std::iterator_traits<Iterator>::value_type;
  detail::range_call<value, PerThread, communicator<Space, Transports...>, Iterator,
                     PLENUM_GIVEN_TYPES>(comm, first, last, {}, site, PLENUM_GIVEN_OPTIONS)
      .template scan<true>(out);
}

/// Computes the exclusive scan, starting from `init`, of a range that is spread over the ranks in
/// rank order. All ranks pass the same `init`. The other arguments, and blocking, are as for
/// `inclusive_scan_range`.
template <class Space, class... Transports, class Iterator, class Out, element T,
          PLENUM_OPTION_TYPES, bool PerThread = PLENUM_PER_THREAD_STREAM>
void exclusive_scan_range(communicator<Space, Transports...>& comm, Iterator first, Iterator last,
                          Out out, T init, PLENUM_OPTIONS) {
  detail::range_call<T, PerThread, communicator<Space, Transports...>, Iterator,
                     PLENUM_GIVEN_TYPES>(comm, first, last, {init, true}, site,
                                         PLENUM_GIVEN_OPTIONS)
      .template scan<false>(out);
}

/// Returns on every rank, as a `located`, the first greatest element of a range that is spread over
/// the ranks; `[first, last)` is this rank's part. It takes a stream, and blocks for the result.
template <class Space, class... Transports, class Iterator, PLENUM_OPTION_TYPES,
          bool PerThread = PLENUM_PER_THREAD_STREAM>
auto arg_max(communicator<Space, Transports...>& comm, Iterator first, Iterator last,
             PLENUM_OPTIONS) {
  return detail::find_extreme<true, PerThread>(comm, first, last, site, PLENUM_GIVEN_OPTIONS);
}

/// Returns on every rank, as a `located`, the first least element of a range that is spread over
/// the ranks; `[first, last)` is this rank's part. It takes a stream, and blocks for the result.
template <class Space, class... Transports, class Iterator, PLENUM_OPTION_TYPES,
          bool PerThread = PLENUM_PER_THREAD_STREAM>
auto arg_min(communicator<Space, Transports...>& comm, Iterator first, Iterator last,
             PLENUM_OPTIONS) {
  return detail::find_extreme<false, PerThread>(comm, first, last, site, PLENUM_GIVEN_OPTIONS);
}

}  // namespace plenum
