#pragma once

#include <plenum/bootstrap/rendezvous.hpp>
#include <plenum/communicator/host_rank.hpp>
#include <plenum/communicator/island.hpp>
#include <plenum/communicator/rank_state.hpp>
#include <plenum/core/config.hpp>
#include <plenum/core/error.hpp>
#include <plenum/core/options.hpp>
#include <plenum/core/stream.hpp>
#include <plenum/memory/space.hpp>
#include <plenum/transport/any_mapping.hpp>
#include <plenum/transport/concepts.hpp>

#include <concepts>
#include <memory>
#include <system_error>
#include <type_traits>
#include <utility>

namespace plenum {
namespace detail {
struct access;
struct nothing {};
}  // namespace detail

/// One rank's handle on a set of ranks that make collective calls on memory of `Space`. Two ranks
/// talk through the first of `Transports` that reaches.
///
/// One thread at a time may use it, except for `status()` and `abort()`. Ranks may destroy theirs
/// in any order.
template <class Space, class... Transports>
class communicator {
  static_assert(memory_space<Space>,
                "plenum: a communicator's first argument is host_space or device_space");
  static_assert(sizeof...(Transports) > 0,
                "plenum: a communicator needs a transport, such as transport::p2p");
  static_assert((mapping_transport<Transports> && ...),
                "plenum: one of the communicator's transports is no mapping_transport");

  static constexpr bool on_device = std::same_as<Space, device_space>;

 public:
  /// Where this communicator's buffers live.
  using space_type = Space;

  /// An empty communicator, on which every call throws `invalid_argument`.
  communicator() = default;

  /// Leaves `other` empty.
  communicator(communicator&& other) noexcept = default;

  /// Leaves `other` empty.
  communicator& operator=(communicator&& other) noexcept = default;

  /// Whether this communicator has ranks.
  explicit operator bool() const noexcept { return state_ != nullptr; }

  /// This rank's number, from 0.
  int rank() const { return state().rank(); }

  /// The number of ranks; 0 if the communicator is empty.
  int size() const noexcept { return state_ ? state_->size() : 0; }

  /// This rank's number among those on its host.
  int local_rank() const { return state().rank(); }

  /// Why the communicator has failed, or no error. It does not wait for calls in flight.
  std::error_code status() const {
    const auto failure = state().health().failure();
    return failure ? failure->code() : std::error_code();
  }

  /// Fails the communicator on all ranks, which ends their waits and waiting kernels.
  void abort() const noexcept {
    if (!state_) return;
    state_->health().fail(error(
        errc::aborted, detail::concat("rank ", rank(), " aborted the communicator"), {rank()}));
  }

  /// This rank's GPU.
  int device() const
    requires on_device
  {
    return state().device();
  }

  /// Waits for `stream`, then throws if the communicator has failed.
  template <detail::stream_like Stream, bool PerThread = PLENUM_PER_THREAD_STREAM>
  void synchronize(const Stream& stream) const
    requires on_device
  {
    finish(detail::resolve_stream<PerThread>(stream), false);
  }

  /// Waits for the default stream and for this rank's calls outside graphs, whatever their
  /// streams, then throws if the communicator has failed.
  template <bool PerThread = PLENUM_PER_THREAD_STREAM>
  void synchronize() const
    requires on_device
  {
    finish(detail::resolve_stream<PerThread>(nullptr), true);
  }

  /// The host communicator of the same ranks. It has its own order of calls, and fails with this
  /// one.
  auto& host() noexcept
    requires on_device
  {
    return host_;
  }

 private:
  friend detail::access;

  detail::rank_state& state() const {
    if (!state_) [[unlikely]] {
      detail::refuse("the communicator is empty; make one with spawn or make_local");
    }
    return *state_;
  }

  void finish(detail::stream_handle stream, bool last_call_too) const {
    state().synchronize(stream, last_call_too);
    state().health().throw_if_failed();
  }

  std::shared_ptr<detail::rank_state> state_;  // an open group shares it
  [[no_unique_address]] std::conditional_t<on_device, communicator<host_space, Transports...>,
                                           detail::nothing> host_;
};

namespace detail {

/// The library's way into a communicator.
struct access {
  template <class Comm>
  static const std::shared_ptr<rank_state>& state(const Comm& comm) {
    comm.state();
    return comm.state_;
  }

  /// Makes `comm` one of the ranks that meet at `ranks`.
  template <class Space, class... Transports, class... Extra>
  static void join(communicator<Space, Transports...>& comm, rendezvous& ranks,
                   const options& settings, const Extra&... extra) {
    mapping_list transports(sizeof...(Transports));
    int next = 0;
    ((transports[next++].transport = std::make_shared<mapping_of<Transports>>()), ...);
    comm.state_ = backend<Space>::join(ranks, std::move(transports), settings, extra...);
    if constexpr (std::same_as<Space, device_space>) {
      comm.host_.state_ = std::make_shared<host_rank>(comm.state_->shared_island(), ranks);
    }
  }
};

}  // namespace detail
}  // namespace plenum
