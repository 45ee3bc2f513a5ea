#pragma once

#include <plenum/core/stats.hpp>
#include <plenum/detail/call/signature.hpp>
#include <plenum/detail/comm/access.hpp>
#include <plenum/detail/enqueue/arguments.hpp>
#include <plenum/detail/enqueue/buffer_types.hpp>
#include <plenum/detail/enqueue/hooks.hpp>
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
#include <utility>

namespace plenum::detail {

/// The reduction object for a collective on elements of `T` under a canonical operation. Only an
/// exclusive scan uses `initial`.
template <const collective& Collective, class T, class Op, class Initial>
auto reduction_for(const Op& op, [[maybe_unused]] const Initial& initial) {
  if constexpr (!Collective.pattern.folds) {
    return byte_copy{};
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
template <const collective& Collective, class Space, class Op, class T, class Carried>
consteval bool check_operation() {
  if constexpr (!std::same_as<T, Carried>) {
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

/// The body of every collective with buffers: checks the arguments, erases their types into a
/// `call`, and submits it.
template <const collective& Collective, bool Irregular, bool PerThread, class Space,
          class... Transports, class In, class Out, class Initial, class... Arguments>
auto make_call(communicator<Space, Transports...>& comm, In&& in, Out&& out, call_shape shape,
               const Initial& initial, const Arguments&... given) {
  using parsed = arguments<Collective, Irregular, Space, Arguments...>;
  using result = result_of_call<has_async<Arguments...>>;
  // Check the buffers first, or an invalid second buffer would be reported as a bad option.
  // NOLINTNEXTLINE(bugprone-branch-clone)
  if constexpr (!check_buffer_types<Space, input_type<In, Out>, Out>()) {
    return result();
  } else if constexpr (!check_operation<
                           Collective, Space, typename parsed::operation_type,
                           buffer_element_t<Out>,
                           typename parsed::template carried<buffer_element_t<Out>>>()) {
    return result();
  } else {
    using value = buffer_element_t<Out>;
    const rank_handle& rank = access::handle(comm);
    using carried = typename parsed::template carried<value>;
    const typename parsed::operation_type& given_op = parsed::operation(given...);
    auto reduction = reduction_for<Collective, carried>(canonical<value>(given_op), initial);
    temporaries owned(parsed::is_async);
    const auto [input, output] = owned.elements_of(std::forward<In>(in), std::forward<Out>(out));

    call made[1];
    made->site = shape.site;
    sign_types<value>(made->signature, given_op);
    made->buffers = {reinterpret_cast<const std::byte*>(input.data()),
                     reinterpret_cast<std::byte*>(output.data())};
    bind_reduction<Collective, decltype(reduction), Space, Transports...>(*made);
    parsed::template apply<PerThread>(*made, rank, given...);
    if constexpr (Collective.pattern.has_init) made->signature.root = sign_init(initial);

    if (Collective.pattern.folds && !std::same_as<value, carried>) {
      made->shape.element_bytes = sizeof(value);
    }
    shape.offsets = parsed::offsets_of(given...);
    shape.input = input.size();
    shape.output = output.size();
    shape.alignment = alignof(value);
    if constexpr (Irregular) {
      validate_v(*made, shape, *rank.state());
    } else {
      validate_regular(*made, shape, rank.rank(), rank.size());
    }
    if constexpr (!parsed::has_hooks) {
      return submit<parsed::is_async>(rank, made, reduction, owned.owner());
    } else {
      const auto own = parsed::hooks_of(given...);
      using hooked = hooked_call<Space, decltype(reduction), value, carried, decltype(own.before),
                                 decltype(own.after)>;
      rank.prepare(*made);  // checks the caller's buffers, before they are redirected
      if constexpr (hooked::narrows) narrow_call(*made, element_code_of<carried>(), *rank.state());
      made->shape = reduction_shape::of<decltype(reduction)>();
      made->passes = hooked::template passes_for<Collective.work == island_work::uniform>();
      redirect(*made, *rank.state(), hooked::effects);
      return submit<parsed::is_async>(rank, made, hooked{reduction, own, rank.size()},
                                      owned.owner());
    }
  }
}

}  // namespace plenum::detail
