#pragma once

#include <plenum/communicator/registration.hpp>
#include <plenum/core/config.hpp>
#include <plenum/core/error.hpp>
#include <plenum/core/options.hpp>
#include <plenum/core/stream.hpp>
#include <plenum/detail/bootstrap/rendezvous.hpp>
#include <plenum/detail/comm/access.hpp>
#include <plenum/detail/comm/handle.hpp>
#include <plenum/detail/init/in_process.hpp>
#include <plenum/memory/buffer_traits.hpp>
#include <plenum/memory/space.hpp>
#include <plenum/transport/detail/erased.hpp>
#include <plenum/transport/p2p.hpp>

#include <chrono>
#include <concepts>
#include <iterator>
#include <memory>
#include <string>
#include <system_error>
#include <type_traits>
#include <utility>
#include <vector>

namespace plenum {

namespace detail {
struct nothing {};

template <class Space, class... Transports, class... Extra>
void access::join(communicator<Space, Transports...>& comm, rendezvous& world,
                  const options& settings, const Extra&... extra) {
  joined_rank made = initializer<Space, is_multi_process<Transports...>>::join(
      world, settings, transports_of<Space, Transports...>, extra...);
  comm.rank_ = std::move(made.rank);
  if constexpr (std::same_as<Space, device_space>) comm.host_.rank_ = std::move(made.host_side);
}

}  // namespace detail

/// The colour of a rank that joins no part of a `split`.
inline constexpr int no_color = -1;

/// One rank's handle on a set of ranks that make collective calls on memory of `Space`. Two ranks
/// talk through the first of `Transports` that reaches.
///
/// One thread at a time may use it, except for `status()`, `abort()`, `flight_record()` and the
/// timeout. Ranks may destroy theirs in any order.
template <class Space, class... Transports>
class communicator {
  static_assert(memory_space<Space>,
                "plenum: a communicator's first argument is host_space or device_space");
  static_assert(sizeof...(Transports) > 0,
                "plenum: a communicator needs a transport, such as transport::p2p");

  static constexpr bool on_device = std::same_as<Space, device_space>;

 public:
  /// Where this communicator's buffers live.
  using space_type = Space;

  /// An empty communicator, on which every call throws `invalid_argument`.
  communicator() = default;

  /// Joins as `rank` of `size` ranks in any processes, and returns when all have. They meet at
  /// `root`: a `unique_id`, or a "host:port" where rank 0 is to listen, which needs
  /// `PLENUM_SECRET`. On the device, the rank's GPU becomes the thread's current one.
  template <class Root>
  communicator(const Root& root, int rank, int size, const options& settings = {}) {
    detail::validate(settings, size);
    if (rank < 0 || rank >= size) {
      detail::throw_invalid_argument("rank ", rank, " is none of ", size,
                                     " ranks; number them from 0");
    }
    detail::bootstrap<Root>::run(root, rank, size, settings, [&](detail::rendezvous& world) {
      detail::access::join(*this, world, settings);
    });
  }

  /// Leaves `other` empty.
  communicator(communicator&& other) noexcept = default;

  /// Leaves `other` empty.
  communicator& operator=(communicator&& other) noexcept = default;

  /// Whether this communicator has ranks.
  explicit operator bool() const noexcept { return static_cast<bool>(rank_); }

  /// This rank's number, from 0.
  int rank() const { return rank_.rank(); }

  /// The number of ranks; 0 if the communicator is empty.
  int size() const noexcept { return rank_.size(); }

  /// This rank's number among those on its host.
  int local_rank() const { return rank_.local_rank(); }

  /// Lines for people to read: where each rank runs, over what this one reaches it, and why over
  /// nothing faster.
  std::string describe() const { return rank_.describe(); }

  /// Makes a communicator of the ranks that pass the same `color`, ordered by `key` and then by
  /// their ranks here, with this one's options. All ranks call it. Those that pass `no_color`, or
  /// any negative one, get an empty communicator.
  communicator split(int color, int key = 0) {
    const options settings = rank_.inherited_options();
    communicator part;
    host_initializer::split(
        *detail::access::state(detail::access::host_side(*this)), color, key, settings,
        [&](detail::rendezvous& world) { detail::access::join(part, world, settings); });
    return part;
  }

  /// Makes a communicator of the ranks that are left, in their order here and with this one's
  /// options, whether or not this one has failed. All that can, call it. It waits for a rank that
  /// is not known to be gone for up to the timeout; one that calls later throws `timeout`.
  ///
  /// The ranks in `without`, which is the same for all, make no call and are not waited for.
  [[nodiscard]] communicator shrink(const std::vector<int>& without = {}) {
    const options settings = rank_.inherited_options();
    communicator rest;
    host_initializer::shrink(*rank_.state(), without, settings, [&](detail::rendezvous& world) {
      rest = {};  // an earlier attempt may have been spoilt by another rank's death
      detail::access::join(rest, world, settings);
    });
    return rest;
  }

  /// How long this rank waits without progress before it fails.
  std::chrono::duration<double> timeout() const { return rank_.timeout(); }

  /// Changes that, also for waits that have begun, graphs that have been captured, and `host()`.
  void set_timeout(std::chrono::duration<double> limit) const { rank_.set_timeout(limit); }

  /// Lines for people to read, with the last calls of all ranks and who waits. It asks the others'
  /// background threads, so they need make no call, and it works after a failure too.
  std::string flight_record() const { return rank_.flight_record(); }

  /// Lets the other processes of this rank's island use `memory` in place. All ranks register, in
  /// one order. It helps device memory from `cudaMalloc`; any other goes through scratch as before.
  template <buffer_in<Space> Buffer>
  [[nodiscard]] registration register_memory(Buffer&& memory) {
    return detail::access::make<registration>(
        rank_.register_memory(reinterpret_cast<const std::byte*>(detail::data_of(memory)),
                              std::size(memory) * sizeof(detail::buffer_element_t<Buffer>)));
  }

  /// Why the communicator has failed, or no error. It does not wait for calls in flight. In a
  /// child of `fork` it is `invalid_usage`.
  std::error_code status() const { return rank_.status(); }

  /// Fails the communicator on all ranks, which ends their waits and waiting kernels.
  void abort() const noexcept { rank_.abort(); }

  /// This rank's GPU.
  int device() const
    requires on_device
  {
    return rank_.device();
  }

  /// Waits for `stream`, then throws if the communicator has failed.
  template <detail::stream_like Stream, bool PerThread = PLENUM_PER_THREAD_STREAM>
  void synchronize(const Stream& stream) const
    requires on_device
  {
    rank_.synchronize(detail::resolve_stream<PerThread>(stream), false);
  }

  /// The same where the stream is written as `0`.
  template <bool PerThread = PLENUM_PER_THREAD_STREAM>
  void synchronize(detail::stream_handle stream) const
    requires on_device
  {
    rank_.synchronize(detail::resolve_stream<PerThread>(stream), false);
  }

  /// Waits for the default stream and for this rank's calls outside graphs, whatever their
  /// streams, then throws if the communicator has failed.
  template <bool PerThread = PLENUM_PER_THREAD_STREAM>
  void synchronize() const
    requires on_device
  {
    rank_.synchronize(detail::resolve_stream<PerThread>(nullptr), true);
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

  using host_initializer = detail::initializer<host_space, detail::is_multi_process<Transports...>>;

  detail::rank_handle rank_;
  [[no_unique_address]] std::conditional_t<on_device, communicator<host_space, Transports...>,
                                           detail::nothing> host_;
};

}  // namespace plenum
