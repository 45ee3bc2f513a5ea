#pragma once

#include <plenum/communicator/communicator.hpp>
#include <plenum/communicator/request.hpp>
#include <plenum/core/config.hpp>
#include <plenum/detail/enqueue/arguments.hpp>
#include <plenum/detail/enqueue/buffer_types.hpp>
#include <plenum/detail/enqueue/sign.hpp>
#include <plenum/detail/enqueue/submit.hpp>
#include <plenum/detail/enqueue/temporaries.hpp>
#include <plenum/detail/enqueue/validate.hpp>
#include <plenum/detail/host/entry_points.hpp>
#include <plenum/op/reduction.hpp>

#include <type_traits>
#include <utility>

namespace plenum {

namespace detail {

inline constexpr collective message_collective{.name = "message", .work = island_work::message};
inline const collective_name<message_collective> message_name;

template <bool Sends, bool PerThread, class Space, class... Transports, class Buffer,
          class... Arguments>
call make_message(communicator<Space, Transports...>& comm, temporaries& owned, Buffer&& buffer,
                  rank_number peer, const Arguments&... given) {
  call made;
  if constexpr (check_buffer_types<Space, Buffer, Buffer, !Sends>()) {
    using value = std::remove_const_t<buffer_element_t<Buffer>>;
    const rank_handle& rank = access::handle(comm);
    const auto elements = owned.elements_of(std::forward<Buffer>(buffer));
    sign_types<value>(made.signature);
    made.signature.count = elements.size();
    made.site = peer.site;
    arguments<message_collective, false, Space, Arguments...>::template apply<PerThread>(made, rank,
                                                                                         given...);
    entry_points<Space>::template bind<island_work::message, byte_copy>(made);
    validate_message(made, elements.data(), alignof(value), peer.value, Sends, rank.size());
  }
  return made;
}

}  // namespace detail

/// Sends `in` to rank `peer`, whose next `recv` from this rank must have the same length, element
/// type and `tag`. It may block until that `recv` is called, so a cycle of sends, or a send to
/// oneself, belongs in a `group`. See `all_reduce` for the other options, the result and errors.
template <class Space, class... Transports, class In, class... Arguments,
          bool PerThread = PLENUM_PER_THREAD_STREAM>
auto send(communicator<Space, Transports...>& comm, In&& in, detail::rank_number peer,
          const Arguments&... arguments) {
  detail::temporaries owned(detail::has_async<Arguments...>);
  detail::call message[] = {
      detail::make_message<true, PerThread>(comm, owned, std::forward<In>(in), peer, arguments...)};
  return detail::submit<detail::has_async<Arguments...>>(detail::access::handle(comm), message,
                                                         detail::byte_copy{}, owned.owner());
}

/// Receives into `out` the next message from rank `peer`, which must have the same length, element
/// type and `tag`. It may block until the `send` is called. See `all_reduce` for the other options,
/// the result and errors.
template <class Space, class... Transports, class Out, class... Arguments,
          bool PerThread = PLENUM_PER_THREAD_STREAM>
auto recv(communicator<Space, Transports...>& comm, Out&& out, detail::rank_number peer,
          const Arguments&... arguments) {
  detail::temporaries owned(detail::has_async<Arguments...>);
  detail::call message[] = {detail::make_message<false, PerThread>(
      comm, owned, std::forward<Out>(out), peer, arguments...)};
  return detail::submit<detail::has_async<Arguments...>>(detail::access::handle(comm), message,
                                                         detail::byte_copy{}, owned.owner());
}

/// Sends `in` to rank `to` and receives `out` from rank `from` concurrently, like a `send` and a
/// `recv` in one `group`. The buffers must not overlap. It may block until both peers have called.
template <class Space, class... Transports, class In, class Out, class... Arguments,
          bool PerThread = PLENUM_PER_THREAD_STREAM>
auto send_recv(communicator<Space, Transports...>& comm, In&& in, detail::rank_number to, Out&& out,
               detail::rank_number from, const Arguments&... arguments) {
  detail::temporaries owned(detail::has_async<Arguments...>);
  detail::call messages[] = {
      detail::make_message<true, PerThread>(comm, owned, std::forward<In>(in), to, arguments...),
      detail::make_message<false, PerThread>(comm, owned, std::forward<Out>(out), from,
                                             arguments...)};
  detail::check_apart(messages[0], messages[1]);
  return detail::submit<detail::has_async<Arguments...>>(detail::access::handle(comm), messages,
                                                         detail::byte_copy{}, owned.owner());
}

}  // namespace plenum
