#pragma once

#include <plenum/communicator/communicator.hpp>
#include <plenum/core/config.hpp>
#include <plenum/detail/enqueue/arguments.hpp>
#include <plenum/detail/enqueue/buffer_types.hpp>
#include <plenum/detail/enqueue/deferred_call.hpp>
#include <plenum/detail/enqueue/sign.hpp>
#include <plenum/detail/enqueue/submit.hpp>
#include <plenum/detail/enqueue/temporaries.hpp>
#include <plenum/detail/enqueue/validate.hpp>
#include <plenum/op/reduction.hpp>

#include <cstddef>
#include <type_traits>
#include <utility>

namespace plenum {

namespace detail {

template <class Space, class... Arguments>
using message_arguments = arguments<collective_code::message, false, Space, Arguments...>;

/// Completes a message whose signature is known.
template <class Space, class... Transports>
void address_message(call& made, const rank_state& rank, const void* data, std::size_t alignment,
                     int peer, bool sends) {
  check_rank("peer", peer, rank.size());
  made.peer = peer;
  made.sends = sends;
  made.carry = backend_for<Space, Transports...>::carry;
  made.program = backend<Space>::template message_program<byte_copy>();

  extents shape{.alignment = alignment};
  if (sends) {
    made.buffers.input = static_cast<const std::byte*>(data);
    shape.input = made.signature.count;
  } else {
    made.buffers.output = static_cast<std::byte*>(const_cast<void*>(data));
    shape.output = made.signature.count;
  }
  check_buffers(made, shape, rank.size());
  made.used_input_bytes = made.input_bytes;
}

template <bool Sends, bool PerThread, class Space, class... Transports, class Buffer,
          class... Arguments>
call make_message(communicator<Space, Transports...>& comm, temporaries& owned, Buffer&& buffer,
                  rank_number peer, const Arguments&... given) {
  call made;
  if constexpr (check_buffer_types<Space, Buffer, Buffer, !Sends>()) {
    using value = std::remove_const_t<buffer_element_t<Buffer>>;
    const rank_state& rank = *access::state(comm);
    const auto elements = owned.elements_of(std::forward<Buffer>(buffer));
    sign_types<value>(made.signature);
    made.signature.count = elements.size();
    made.site = peer.site;
    message_arguments<Space, Arguments...>::template apply<PerThread>(
        made, rank.island().settings(), given...);
    address_message<Space, Transports...>(made, rank, elements.data(), alignof(value), peer.value,
                                          Sends);
  }
  return made;
}

inline void check_apart(const call (&messages)[2]) {
  if (conflict(messages[0], messages[1])) {
    throw_invalid_argument("the input and output of send_recv overlap; pass two that lie apart");
  }
}

template <class... Arguments, class Space, class... Transports, std::size_t Count>
auto submit_messages(communicator<Space, Transports...>& comm, call (&messages)[Count],
                     const temporaries& owned) {
  return submit<has_async<Arguments...>>(access::state(comm), messages, byte_copy{}, owned.owner());
}

}  // namespace detail

/// Sends `in` to `peer`, whose next `recv` from this rank has the same length, element type and
/// `tag`. It may block until that is called, so a cycle of sends belongs in a `group`, as does a
/// send to oneself.
template <class Space, class... Transports, class In, class... Arguments,
          bool PerThread = PLENUM_PER_THREAD_STREAM>
auto send(communicator<Space, Transports...>& comm, In&& in, detail::rank_number peer,
          const Arguments&... arguments) {
  detail::temporaries owned(detail::has_async<Arguments...>);
  detail::call message[] = {
      detail::make_message<true, PerThread>(comm, owned, std::forward<In>(in), peer, arguments...)};
  return detail::submit_messages<Arguments...>(comm, message, owned);
}

/// Receives into `out` the next message that `peer` sends to this rank.
template <class Space, class... Transports, class Out, class... Arguments,
          bool PerThread = PLENUM_PER_THREAD_STREAM>
auto recv(communicator<Space, Transports...>& comm, Out&& out, detail::rank_number peer,
          const Arguments&... arguments) {
  detail::temporaries owned(detail::has_async<Arguments...>);
  detail::call message[] = {detail::make_message<false, PerThread>(
      comm, owned, std::forward<Out>(out), peer, arguments...)};
  return detail::submit_messages<Arguments...>(comm, message, owned);
}

/// Sends `in` to `to` while it receives `out` from `from`. The two do not overlap.
template <class Space, class... Transports, class In, class Out, class... Arguments,
          bool PerThread = PLENUM_PER_THREAD_STREAM>
auto send_recv(communicator<Space, Transports...>& comm, In&& in, detail::rank_number to, Out&& out,
               detail::rank_number from, const Arguments&... arguments) {
  detail::temporaries owned(detail::has_async<Arguments...>);
  detail::call messages[] = {
      detail::make_message<true, PerThread>(comm, owned, std::forward<In>(in), to, arguments...),
      detail::make_message<false, PerThread>(comm, owned, std::forward<Out>(out), from,
                                             arguments...)};
  detail::check_apart(messages);
  return detail::submit_messages<Arguments...>(comm, messages, owned);
}

}  // namespace plenum
