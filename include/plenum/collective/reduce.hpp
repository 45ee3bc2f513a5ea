#pragma once

#include <plenum/core/config.hpp>
#include <plenum/detail/enqueue/make_call.hpp>

#include <utility>

namespace plenum {

/// Reduces `in` over all ranks into the `out` of `root`, where it may be `in`. The other ranks'
/// `out` is left alone, and may be empty.
template <class Space, class... Transports, class In, class Out, class... Arguments,
          bool PerThread = PLENUM_PER_THREAD_STREAM>
auto reduce(communicator<Space, Transports...>& comm, In&& in, Out&& out, detail::rank_number root,
            const Arguments&... arguments) {
  return detail::issue<detail::collective_code::reduce, false, PerThread>(
      comm, std::forward<In>(in), std::forward<Out>(out), {root.value, root.site},
      detail::nothing{}, arguments...);
}

}  // namespace plenum
