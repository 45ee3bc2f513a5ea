#pragma once

#include <plenum/collective/all_gather.hpp>
#include <plenum/collective/all_to_all.hpp>
#include <plenum/collective/broadcast.hpp>
#include <plenum/collective/gather.hpp>
#include <plenum/communicator/communicator.hpp>
#include <plenum/detail/enqueue/arguments.hpp>
#include <plenum/detail/enqueue/group_queue.hpp>
#include <plenum/detail/enqueue/submit.hpp>
#include <plenum/memory/resize.hpp>
#include <plenum/memory/span.hpp>

#include <cstddef>
#include <iterator>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

// Host collectives whose receivers do not know the lengths. Each first exchanges those.

namespace plenum {
namespace detail {

/// The deduced type has the compiler report these mistakes before the errors that follow from them.
template <class... Arguments>
auto require_blocking_resize() {
  static_assert(!has_async<Arguments...>,
                "plenum: a collective with resize() exchanges the lengths first, so it takes no "
                "async; exchange them yourself, and pass a buffer of the right length");
  static_assert(
      ((kind_of<Arguments>() != argument_kind::offsets) && ...),
      "plenum: a call with resize() stores its blocks contiguously, and takes no offsets");
  require_no_group("a collective with resize()", "call it outside the group");
}

/// The peers would wait for this rank in the second step, so a lack of memory must fail them too.
template <class Container, class... Transports>
Container& resize_for(communicator<host_space, Transports...>& comm, resized<Container> out,
                      std::size_t count) {
  if (count == std::size(out.container)) return out.container;
  await_calls_on(access::handle(comm), std::as_writable_bytes(std::span(data_of(out.container),
                                                                        std::size(out.container))));
  try {
    out.container.resize(count);
  } catch (...) {
    comm.abort();
    throw;
  }
  return out.container;
}

inline std::size_t sum_of(const std::vector<std::size_t>& counts) {
  return std::accumulate(counts.begin(), counts.end(), std::size_t{0});
}

/// The counts of an `all_to_all_v`, checked before the peers hear of them.
inline std::vector<std::size_t> checked_send_counts(const index_list& given, std::size_t capacity,
                                                    int ranks) {
  std::vector<std::size_t> counts = given.copy();
  if (std::cmp_not_equal(counts.size(), ranks)) {
    throw_invalid_argument("the input has ", counts.size(), " counts for ", ranks,
                           " ranks; pass one for each");
  }
  for (std::size_t left = capacity; const std::size_t count : counts) {
    if (count > left) {
      throw_invalid_argument("the counts add up to more than the ", capacity,
                             " elements of the input");
    }
    left -= count;
  }
  return counts;
}

/// Resizing `out` would move the elements of `in`.
template <class In, class Container>
void require_apart(const In& in, resized<Container> out) {
  if (overlap(data_of(in), std::size(in) * sizeof(*data_of(in)), data_of(out.container),
              std::size(out.container) * sizeof(*data_of(out.container)))) {
    throw_invalid_argument("the input lies in the container that is resized; pass another");
  }
}

}  // namespace detail

/// `broadcast`, where every rank's container takes the length of the root's.
template <class... Transports, class Container, class... Arguments>
stats broadcast(communicator<host_space, Transports...>& comm, detail::resized<Container> inout,
                detail::rank_number root, const Arguments&... arguments) {
  detail::require_blocking_resize<Arguments...>();
  std::size_t count = std::size(inout.container);
  broadcast(comm, host_span(&count, 1), root);
  return broadcast(comm, detail::resize_for(comm, inout, count), root, arguments...);
}

/// `all_gather_v`, where each rank's count is the length of its `in`, and `out` takes their sum.
template <class... Transports, class In, class Container, class... Arguments>
stats all_gather_v(communicator<host_space, Transports...>& comm, const In& in,
                   detail::resized<Container> out, const Arguments&... arguments) {
  detail::require_blocking_resize<Arguments...>();
  detail::require_apart(in, out);
  const std::size_t count = std::size(in);
  std::vector<std::size_t> counts(static_cast<std::size_t>(comm.size()));
  all_gather(comm, host_span(&count, 1), counts);
  return all_gather_v(comm, in, detail::resize_for(comm, out, detail::sum_of(counts)), counts,
                      arguments...);
}

/// `gather_v`, where each rank's count is the length of its `in`. The root's `out` takes their sum,
/// and the other ranks' is left as it is.
template <class... Transports, class In, class Container, class... Arguments>
stats gather_v(communicator<host_space, Transports...>& comm, const In& in,
               detail::resized<Container> out, detail::rank_number root,
               const Arguments&... arguments) {
  detail::require_blocking_resize<Arguments...>();
  const bool is_root = comm.rank() == root.value;
  if (is_root) detail::require_apart(in, out);
  const std::size_t count = std::size(in);
  std::vector<std::size_t> counts(static_cast<std::size_t>(comm.size()));
  gather(comm, host_span(&count, 1), counts, root);
  if (is_root) detail::resize_for(comm, out, detail::sum_of(counts));
  return gather_v(comm, in,
                  host_span(detail::data_of(out.container), is_root ? detail::sum_of(counts) : 0),
                  counts, root, arguments...);
}

/// `all_to_all_v`, where `out` takes the length of all that this rank is sent.
template <class... Transports, class In, class Container, class... Arguments>
stats all_to_all_v(communicator<host_space, Transports...>& comm, const In& in,
                   const detail::index_list& send_counts, detail::resized<Container> out,
                   const Arguments&... arguments) {
  detail::require_blocking_resize<Arguments...>();
  detail::require_apart(in, out);
  const std::vector<std::size_t> sent =
      detail::checked_send_counts(send_counts, std::size(in), comm.size());
  std::vector<std::size_t> counts(sent.size());
  all_to_all(comm, sent, counts);
  return all_to_all_v(comm, in, send_counts, detail::resize_for(comm, out, detail::sum_of(counts)),
                      counts, arguments...);
}

}  // namespace plenum
