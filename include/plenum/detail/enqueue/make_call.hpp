#pragma once

#include <plenum/core/stats.hpp>
#include <plenum/detail/call/signature.hpp>
#include <plenum/detail/comm/access.hpp>
#include <plenum/detail/enqueue/arguments.hpp>
#include <plenum/detail/enqueue/buffer_types.hpp>
#include <plenum/detail/enqueue/hooks.hpp>
#include <plenum/detail/enqueue/rows.hpp>
#include <plenum/detail/enqueue/scaled.hpp>
#include <plenum/detail/enqueue/sign.hpp>
#include <plenum/detail/enqueue/submit.hpp>
#include <plenum/detail/enqueue/temporaries.hpp>
#include <plenum/detail/enqueue/validate.hpp>
#include <plenum/detail/host/entry_points.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/op/operation.hpp>
#include <plenum/op/reduction.hpp>

#include <concepts>
#include <cstddef>
#include <span>
#include <type_traits>
#include <utility>

namespace plenum::detail {

/// The reduction object for a collective whose elements travel as `T`, under a canonical operation.
/// Only an exclusive scan uses `initial`.
template <const collective& Collective, class T, class Op, class Initial>
auto reduction_for([[maybe_unused]] const Op& op, [[maybe_unused]] const Initial& initial) {
  if constexpr (!Collective.pattern.folds) {
    return byte_copy{};
  } else if constexpr (is_instance_of<T, scaled>) {
    return scaled_sum<typename T::code>{};
  } else {
    using base = decltype(reduction_of<T>(op));
    if constexpr (!Collective.pattern.is_scan) {
      return reduction_of<T>(op);
    } else if constexpr (!Collective.pattern.has_init) {
      return inclusive_prefix<base>{reduction_of<T>(op)};
    } else if constexpr (sizeof(typename base::element) == sizeof(T)) {
      exclusive_prefix<base> scan{reduction_of<T>(op), {}};
      store_as(scan.initial.bytes(), initial);
      return scan;
    } else {
      exclusive_prefix<paired_reduction<base>> scan{};
      store_as(scan.initial.bytes(), initial);
      return scan;
    }
  }
}

/// Gives a call the entry points for its reduction. If the ranks may be in several processes, a
/// reducing collective also gets those for a `fold_job`, which the algorithms between islands use.
template <const collective& Collective, class Reduction, class Space, class... Transports>
void bind_reduction(call& call) {
  constexpr pattern kind = Collective.pattern;
  call.shape = reduction_shape::of<Reduction>();
  if constexpr (!is_multi_process<Transports...> || !kind.folds) {
    entry_points<Space>::template bind<Collective.work, Reduction>(call);
  } else if constexpr (kind.is_scan && !kind.has_init) {
    entry_points<Space>::template bind<Collective.work, Reduction, base_of<Reduction>>(call);
  } else {
    entry_points<Space>::template bind<Collective.work, Reduction, Reduction>(call);
  }
}

/// Whether the operation and the wire format suit `T`; if not, a `static_assert` says why.
template <const collective& Collective, bool Irregular, class Space, class Op, class T,
          class Carried>
consteval bool check_operation() {
  if constexpr (is_instance_of<Carried, scaled>) {
    constexpr pattern kind = Collective.pattern;
    constexpr bool is_known = Collective.work == island_work::uniform ||
                              (kind.splits_input == kind.folds &&
                               kind.splits_output != kind.folds && !kind.has_root() && !Irregular);
    constexpr bool fits = is_known && quantizable<T> && quantized_code<typename Carried::code> &&
                          one_of<canonical_t<T, Op>, sum_op, mean_op>;
    static_assert(fits,
                  "plenum: wire<scaled<T>> sends float, __half or __nv_bfloat16 as std::int8_t or "
                  "__nv_fp8_e4m3, in all_gather, and under sum or mean in all_reduce and "
                  "reduce_scatter");
    if (!fits) return false;
  } else if constexpr (!std::same_as<T, Carried>) {
    constexpr bool fits = std::same_as<T, float> && one_of<Carried, __half, __nv_bfloat16> &&
                          built_in_operation<canonical_t<T, Op>> && !Collective.pattern.has_init;
    static_assert(fits,
                  "plenum: wire<T> sends floats as __nv_bfloat16 or __half, under a built-in "
                  "operation, and not in exclusive_scan");
    if (!fits) return false;
  }
  if constexpr (Collective.pattern.folds) {
    constexpr bool fits = entry_points<Space>::template can_run<Op, T>();
    static_assert(
        fits,
        "plenum: the operation does not fit the element type; a functor must be copyable, take "
        "two const elements in a const call, and return one");
    return fits;
  }
  return true;
}

/// Gives a checked call the passes for `before`, `after` and `wire`, and returns what takes the
/// place of its `reduction`.
template <const collective& Collective, class Space, class T, class Carried, bool MayFuse,
          bool MaySpanIslands, class Reduction, class Before, class After>
auto add_hooks(call& made, const rank_handle& rank, const Reduction& reduction,
               const hooks<Before, After>& own) {
  if constexpr (is_instance_of<Carried, scaled>) {
    using wired = scaled_call<Space, Collective, T, typename Carried::code, hooks<Before, After>>;
    return wired::template decorate<MayFuse, MaySpanIslands>(made, rank, own);
  } else {
    using hooked = hooked_call<Space, Reduction, T, Carried, Before, After>;
    hooked::template decorate<(MayFuse && Collective.work == island_work::uniform)>(made, rank);
    return hooked{reduction, own, rank.size()};
  }
}

/// Erases the types of a call whose buffers are of one type, and submits it. `rows` is its
/// `row_pass`, if it has one.
template <const collective& Collective, bool Irregular, bool PerThread, class Space,
          class... Transports, class T, class Initial, class Rows, class... Arguments>
auto issue_call(communicator<Space, Transports...>& comm,
                std::type_identity_t<std::span<const T>> input, std::span<T> output,
                const temporaries& owned, call_shape& shape, const Initial& initial,
                [[maybe_unused]] const Rows& rows, const Arguments&... given) {
  using parsed = arguments<Collective, Irregular, Space, Arguments...>;
  using carried = typename parsed::template carried<T>;
  constexpr bool may_span_islands = is_multi_process<Transports...>;
  const rank_handle& rank = access::handle(comm);
  const typename parsed::operation_type& given_op = parsed::operation(given...);
  auto reduction = reduction_for<Collective, carried>(canonical<T>(given_op), initial);

  call made[1];
  made->site = shape.site;
  sign_types<T>(made->signature, given_op);
  made->buffers = {reinterpret_cast<const std::byte*>(input.data()),
                   reinterpret_cast<std::byte*>(output.data())};
  bind_reduction<Collective, decltype(reduction), Space, Transports...>(*made);
  parsed::template apply<PerThread>(*made, rank, given...);
  if constexpr (Collective.pattern.has_init) made->signature.root = sign_init(initial);

  if (Collective.pattern.folds && !std::same_as<T, carried>) made->shape.element_bytes = sizeof(T);
  shape.offsets = parsed::offsets_of(given...);
  shape.input = input.size();
  shape.output = output.size();
  shape.alignment = alignof(T);
  if constexpr (Irregular) {
    validate_v(*made, shape, *rank.state());
  } else {
    validate_regular(*made, shape, rank.rank(), rank.size());
  }

  const auto finish = [&]<class Inner>(const Inner& inner) {
    if constexpr (parsed::has_rows) {
      const auto whole =
          row_call<Space, Inner, Rows>::template decorate<!parsed::has_hooks, may_span_islands>(
              *made, rank, inner, rows);
      return submit<parsed::is_async>(rank, made, whole, owned.owner());
    } else {
      return submit<parsed::is_async>(rank, made, inner, owned.owner());
    }
  };
  if constexpr (parsed::has_hooks) {
    return finish(add_hooks<Collective, Space, T, carried, !parsed::has_rows, may_span_islands>(
        *made, rank, reduction, parsed::hooks_of(given...)));
  } else {
    return finish(reduction);
  }
}

/// The body of every collective with buffers: checks the types of its arguments, and issues it.
template <const collective& Collective, bool Irregular, bool PerThread, class Space,
          class... Transports, class In, class Out, class Initial, class... Arguments>
auto make_call(communicator<Space, Transports...>& comm, In&& in, Out&& out, call_shape shape,
               const Initial& initial, const Arguments&... given) {
  using parsed = arguments<Collective, Irregular, Space, Arguments...>;
  using result = result_of_call<has_async<Arguments...>>;
  // Check the buffers first, or an invalid second buffer would be reported as a bad option.
  if constexpr (!check_buffer_types<Space, input_type<In, Out>, Out, true,
                                    !has_row_functor<Arguments...>>()) {
    return result();
  } else {
    using value = std::remove_const_t<buffer_element_t<input_type<In, Out>>>;
    if constexpr (!check_operation<Collective, Irregular, Space, typename parsed::operation_type,
                                   value, typename parsed::template carried<value>>()) {
      return result();
    } else {
      temporaries owned(parsed::is_async);
      const auto [input, output] = owned.elements_of(std::forward<In>(in), std::forward<Out>(out));
      if constexpr (parsed::has_rows) {
        const auto rows =
            make_row_pass<Space, value>(parsed::template find<argument_kind::rows>(0, given...),
                                        access::handle(comm), input.size(), output);
        return issue_call<Collective, Irregular, PerThread>(
            comm, input, std::span(const_cast<value*>(rows.sums), input.size()), owned, shape,
            initial, rows, given...);
      } else {
        return issue_call<Collective, Irregular, PerThread>(comm, input, output, owned, shape,
                                                            initial, no_option{}, given...);
      }
    }
  }
}

}  // namespace plenum::detail
