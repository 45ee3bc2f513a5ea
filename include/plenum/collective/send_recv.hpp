#pragma once

#include <plenum/communicator/communicator.hpp>
#include <plenum/communicator/request.hpp>
#include <plenum/core/config.hpp>
#include <plenum/core/peers.hpp>
#include <plenum/detail/enqueue/arguments.hpp>
#include <plenum/detail/enqueue/buffer_types.hpp>
#include <plenum/detail/enqueue/sign.hpp>
#include <plenum/detail/enqueue/submit.hpp>
#include <plenum/detail/enqueue/temporaries.hpp>
#include <plenum/detail/enqueue/validate.hpp>
#include <plenum/detail/host/entry_points.hpp>
#include <plenum/memory/resize.hpp>
#include <plenum/op/reduction.hpp>

#include <concepts>
#include <cstddef>
#include <memory>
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
  if constexpr (is_instance_of<std::remove_cvref_t<Buffer>, resized>) {
    static_assert(!Sends && std::same_as<Space, host_space>,
                  "plenum: resize() is for the output of a host call");
    using container = std::remove_reference_t<decltype(buffer.container)>;
    made = make_message<Sends, PerThread>(comm, owned, buffer.container, peer, given...);
    made.signature.count = 0;
    made.container = std::addressof(buffer.container);
    made.resize = [](void* erased, std::size_t count) {
      container& typed = *static_cast<container*>(erased);
      typed.resize(count);
      return reinterpret_cast<std::byte*>(data_of(typed));
    };
  } else if constexpr (check_buffer_types<Space, Buffer, Buffer, !Sends>()) {
    using value = std::remove_const_t<buffer_element_t<Buffer>>;
    const rank_handle& rank = access::handle(comm);
    const auto elements = owned.elements_of(std::forward<Buffer>(buffer));
    sign_types<value>(made.signature);
    made.signature.count = elements.size();
    made.site = peer.site;
    arguments<message_collective, false, Space, Arguments...>::template apply<PerThread>(made, rank,
                                                                                         given...);
    made.signature.any_tag = !Sends && has_option<any_tag_option, Arguments...>;
    entry_points<Space>::template bind<island_work::message, byte_copy>(made);
    validate_message(made, elements.data(), alignof(value), peer.value, Sends, rank.size());
  }
  return made;
}

template <class... Arguments>
void require_one_tag() {
  static_assert(!has_option<tag, Arguments...> || !has_option<any_tag_option, Arguments...>,
                "plenum: pass either tag{n} or any_tag");
}

}  // namespace detail

/// Sends `in` to rank `peer`, which may be `no_peer`. The `recv` that it matches must have the same
/// length and element type. A large send blocks until that `recv` is called, so a cycle of sends,
/// or a send to oneself, needs `async` or a `group`. See `all_reduce` for the other options, the
/// result and errors.
template <class Space, class... Transports, class In, class... Arguments,
          bool PerThread = PLENUM_PER_THREAD_STREAM>
auto send(communicator<Space, Transports...>& comm, In&& in, detail::rank_number peer,
          const Arguments&... arguments) {
  static_assert(!detail::has_option<detail::any_tag_option, Arguments...>,
                "plenum: any_tag is for a receive; give a send tag{n}, or no tag");
  detail::temporaries owned(detail::has_async<Arguments...>);
  detail::call message[] = {
      detail::make_message<true, PerThread>(comm, owned, std::forward<In>(in), peer, arguments...)};
  return detail::submit<detail::has_async<Arguments...>>(detail::access::handle(comm), message,
                                                         detail::byte_copy{}, owned.owner());
}

/// Receives into `out` the oldest message from rank `peer`, which must have the same length and
/// element type. On the host it selects the message by its `tag`, unless it has `any_tag`; `peer`
/// may be `any_source`, and `out` may be `resize(container)`. The stats then say what has come. It
/// may block until the `send` is called. See `all_reduce` for the other options, the result and
/// errors.
template <class Space, class... Transports, class Out, class... Arguments,
          bool PerThread = PLENUM_PER_THREAD_STREAM>
auto recv(communicator<Space, Transports...>& comm, Out&& out, detail::rank_number peer,
          const Arguments&... arguments) {
  detail::require_one_tag<Arguments...>();
  detail::temporaries owned(detail::has_async<Arguments...>);
  detail::call message[] = {detail::make_message<false, PerThread>(
      comm, owned, std::forward<Out>(out), peer, arguments...)};
  return detail::submit<detail::has_async<Arguments...>>(detail::access::handle(comm), message,
                                                         detail::byte_copy{}, owned.owner());
}

/// Sends `in` to rank `to` and receives `out` from rank `from` concurrently, like a `send` and a
/// `recv` in one `group`. The buffers must not overlap. A `tag` applies to both, unless the receive
/// has `any_tag`. It may block until both peers have called.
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
