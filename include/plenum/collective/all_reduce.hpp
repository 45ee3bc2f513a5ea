#pragma once

#include <plenum/algorithm/packets.hpp>
#include <plenum/algorithm/schedule.hpp>
#include <plenum/collective/arguments.hpp>
#include <plenum/collective/buffers.hpp>
#include <plenum/communicator/communicator.hpp>
#include <plenum/communicator/group.hpp>
#include <plenum/core/config.hpp>
#include <plenum/core/stats.hpp>
#include <plenum/op/operation.hpp>

#include <cstddef>
#include <iterator>
#include <type_traits>

namespace plenum {
namespace detail {

inline void check_schedule(const signature& what) {
  if (!schedule::is_kind(what.algorithm) || provides(schedule(what.algorithm, 1), order_of(what))) {
    return;
  }
  refuse("algorithm::", plenum::to_string(what.algorithm),
         what.reproducible
             ? " cannot fold from the left, as reproducible asks; pairwise can"
             : " reorders its operands; wrap the functor in commutative() if that is safe");
}

inline void check_all_reduce(const call& request, std::size_t output_count, std::size_t alignment) {
  const signature& what = request.signature;
  const auto [input, output] = request.buffers;
  if (what.count != output_count) {
    refuse("all_reduce needs buffers of one length, but the input has ", what.count,
           " elements and the output ", output_count);
  }
  check_address("input", input, what.count, what.element_bytes, alignment);
  check_address("output", output, what.count, what.element_bytes, alignment);
  if (input != output && overlap(input, what.bytes(), output, what.bytes())) {
    refuse("the input and output of all_reduce overlap; pass one buffer, or two that lie apart");
  }
  if (what.algorithm == algorithm::packets && !unit_shape::of(request.part_bytes()).fits()) {
    refuse("algorithm::packets cannot carry elements of ", what.element_bytes,
           " bytes; leave the choice to plenum");
  }
  if (what.algorithm != algorithm::automatic) check_schedule(what);
}

template <bool PerThread, class Space, class... Transports, class In, class Out, class... Arguments>
stats all_reduce(communicator<Space, Transports...>& comm, In& in, Out& out,
                 const Arguments&... given) {
  using parsed = arguments<Space, Arguments...>;
  using op = std::decay_t<decltype(parsed::operation(given...))>;
  if constexpr (check_buffer_types<Space, In, Out>()) {
    using value = buffer_element_t<Out>;
    constexpr bool fits = backend<Space>::template can_run<op, value>();
    static_assert(
        fits,
        "plenum: the operation does not fit the element type; a functor must be copyable, take "
        "two const elements in a const call, and return one");
    if constexpr (fits) {
      const auto& rank = access::state(comm);
      const auto reduction = reduction_of<value>(
          canonical<value>(static_cast<const op&>(parsed::operation(given...))));
      using reduction_type = std::remove_const_t<decltype(reduction)>;

      call request;
      request.signature.collective = collective_code::all_reduce;
      request.signature.count = std::size(in);
      sign_types<value, op>(request.signature);
      request.buffers = {reinterpret_cast<const std::byte*>(data_of(in)),
                         reinterpret_cast<std::byte*>(data_of(out))};
      request.shape = reduction_shape::of<reduction_type>();
      request.program = backend<Space>::template program<reduction_type>();
      if constexpr (!stays_in_process<Transports...>) {
        request.fold = distant_backend<Space>::template fold<reduction_type>();
      }
      parsed::template apply<PerThread>(request, rank->island().settings(), given...);
      check_all_reduce(request, std::size(out), alignof(value));
      return submit(rank, request, reduction);
    }
  }
  return {};
}

}  // namespace detail

/// Reduces `in` over all ranks, element by element, into every rank's `out`. All get the same bits.
///
/// `in` and `out` have one length and element type, and are the same memory or do not overlap.
/// After them come, in any order and at most once each: an operation (`sum` if none),
/// `reproducible`, an `algorithm`, and for device calls a stream and `max_blocks`.
///
/// A host call returns with the result. A device call returns once all ranks have called, and takes
/// effect in stream order. Throws `error`: `invalid_argument` before anything is sent, or the
/// communicator's failure.
template <class Space, class... Transports, class In, detail::sized Out, class... Arguments,
          bool PerThread = PLENUM_PER_THREAD_STREAM>
stats all_reduce(communicator<Space, Transports...>& comm, In&& in, Out&& out,
                 const Arguments&... arguments) {
  return detail::all_reduce<PerThread>(comm, in, out, arguments...);
}

/// The same, in place.
template <class Space, class... Transports, class InOut, class... Arguments,
          bool PerThread = PLENUM_PER_THREAD_STREAM>
  requires(!detail::sized<Arguments> && ...)
stats all_reduce(communicator<Space, Transports...>& comm, InOut&& inout,
                 const Arguments&... arguments) {
  return detail::all_reduce<PerThread>(comm, inout, inout, arguments...);
}

}  // namespace plenum
