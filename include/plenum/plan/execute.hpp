#pragma once

#include <plenum/communicator/communicator.hpp>
#include <plenum/communicator/request.hpp>
#include <plenum/core/config.hpp>
#include <plenum/detail/enqueue/arguments.hpp>
#include <plenum/detail/enqueue/buffer_types.hpp>
#include <plenum/detail/enqueue/sign.hpp>
#include <plenum/detail/enqueue/submit.hpp>
#include <plenum/detail/enqueue/temporaries.hpp>
#include <plenum/memory/buffer_traits.hpp>
#include <plenum/op/element.hpp>
#include <plenum/plan/checked_plan.hpp>
#include <plenum/plan/detail/exec/moves.hpp>
#include <plenum/plan/detail/exec/plan_call.hpp>
#include <plenum/plan/detail/exec/runner.hpp>

#include <cstddef>
#include <iterator>
#include <utility>

namespace plenum {
namespace detail {

inline constexpr collective plan_collective{
    .name = "execute", .work = island_work::own_algorithm, .digested = "a plan"};
inline const collective_name<plan_collective> plan_name;

}  // namespace detail

/// Runs `algorithm` on all ranks of `comm`, which pass the same plan, type and lengths.
///
/// The plan's `collective` and `inplace` say how long `in` and `out` are, and how they overlap.
/// Lengths that its chunks do not divide are padded. After them come a stream and `max_blocks` for
/// the device, `async` for the host, and a `std::source_location`. It returns and throws as
/// `all_reduce` does.
///
/// The first call of a plan allocates its workspace, as does a later call that needs a larger one.
/// The communicator keeps the workspace.
template <class Space, class... Transports, class In, detail::sized Out, class... Arguments,
          bool PerThread = PLENUM_PER_THREAD_STREAM>
auto execute(communicator<Space, Transports...>& comm, const plan& algorithm, In&& in, Out&& out,
             const Arguments&... arguments) {
  using namespace detail;
  using parsed = detail::arguments<plan_collective, false, Space, Arguments...>;
  static_assert(parsed::template count<argument_kind::algorithm> == 0,
                "plenum: execute takes no algorithm; the plan is one");
  if constexpr (!check_buffer_types<Space, input_type<In, Out>, Out>()) {
    return result_of_call<parsed::is_async>();
  } else {
    using value = buffer_element_t<Out>;
    using folder = plan_folder_for<value>;
    using runner = plan_runner<Space>;
    static constexpr own_algorithm steps{plan_call::set_up<Space>,
                                         runner::template perform<folder>};

    const auto& rank = access::state(comm);
    temporaries owned(parsed::is_async);
    const auto [input, output] = owned.elements_of(std::forward<In>(in), std::forward<Out>(out));
    check_address("input", input.data(), input.size(), sizeof(value), alignof(value));
    check_address("output", output.data(), output.size(), sizeof(value), alignof(value));
    call made[1];
    sign_types<value>(made->signature);
    made->signature.count = input.size();
    parsed::template apply<PerThread>(*made, access::handle(comm), arguments...);
    made->buffers = {reinterpret_cast<const std::byte*>(input.data()),
                     reinterpret_cast<std::byte*>(output.data())};
    made->input_bytes = input.size_bytes();
    made->output_bytes = output.size_bytes();
    made->own_algorithm = &steps;
    runner::template bind<folder>(*made);

    const plan_call fitted(program_of(algorithm), *made, *rank,
                           access::state(access::host_side(comm)), folder::has,
                           runner::always_in_place(*rank));
    runner::check_room(fitted, *made, *rank);
    return submit<parsed::is_async>(access::handle(comm), made, fitted, owned.owner());
  }
}

/// Runs a plan whose input and output are one buffer.
template <class Space, class... Transports, class InOut, class... Arguments,
          bool PerThread = PLENUM_PER_THREAD_STREAM>
  requires(!detail::sized<Arguments> && ...)
auto execute(communicator<Space, Transports...>& comm, const plan& algorithm, InOut&& inout,
             const Arguments&... arguments) {
  return execute(comm, algorithm, detail::same_as_output{}, std::forward<InOut>(inout),
                 arguments...);
}

}  // namespace plenum
