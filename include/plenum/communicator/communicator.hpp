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

/// The `color` for a rank that is to join none of the communicators that `split` creates.
inline constexpr int no_color = -1;

/// One rank's handle on a set of ranks that make collective calls on memory in `Space`. Each pair
/// of ranks uses the first of `Transports` that can connect them.
///
/// Only one thread at a time may use it, except for `status()`, `abort()`, `flight_record()`,
/// `timeout()` and `set_timeout()`. Ranks may destroy their communicators in any order.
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

  /// Joins a communicator as `rank` of `size` ranks, which may be in any processes, and blocks
  /// until all have joined. They find each other through `root`: a `unique_id`, or a "host:port" on
  /// which rank 0 will listen, which requires `PLENUM_SECRET`. On the device, the rank's GPU
  /// becomes the calling thread's current one.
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

  /// Takes over the rank of `other`, which becomes empty.
  communicator(communicator&& other) noexcept = default;

  /// Gives up this communicator's rank and takes over that of `other`, which becomes empty.
  communicator& operator=(communicator&& other) noexcept = default;

  /// False if the communicator is empty.
  explicit operator bool() const noexcept { return static_cast<bool>(rank_); }

  /// This rank's number, from 0.
  int rank() const { return rank_.rank(); }

  /// The number of ranks; 0 if the communicator is empty.
  int size() const noexcept { return rank_.size(); }

  /// This rank's number among those on its host.
  int local_rank() const { return rank_.local_rank(); }

  /// Describes, for people to read, where each rank runs, which transport connects this rank to it,
  /// and why no faster one does.
  std::string describe() const { return rank_.describe(); }

  /// Creates a communicator of the ranks that pass the same `color`, ordered by `key` and then by
  /// their ranks here. It inherits this one's options. All ranks must call it, and it blocks until
  /// they have. Ranks that pass `no_color`, or any negative value, get an empty communicator.
  communicator split(int color, int key = 0) {
    const options settings = rank_.inherited_options();
    communicator part;
    host_initializer::split(
        *detail::access::state(detail::access::host_side(*this)), color, key, settings,
        [&](detail::rendezvous& world) { detail::access::join(part, world, settings); });
    return part;
  }

  /// Creates a communicator of the surviving ranks, in their order here and with this one's
  /// options, whether or not this one has failed. Every rank that can must call it. It waits up to
  /// the timeout for ranks that are not known to be gone; a rank that calls later than that throws
  /// `timeout`.
  ///
  /// At most one side of a partition goes on: the callers must be more than half of the ranks that
  /// are not known to be gone, or half with the lowest. Otherwise they throw `unreachable`.
  ///
  /// The ranks in `without` do not call it, and are neither waited for nor counted. All callers
  /// pass the same list.
  [[nodiscard]] communicator shrink(const std::vector<int>& without = {}) {
    const options settings = rank_.inherited_options();
    communicator rest;
    host_initializer::shrink(*rank_.state(), without, settings, [&](detail::rendezvous& world) {
      rest = {};  // an earlier attempt may have been spoilt by another rank's death
      detail::access::join(rest, world, settings);
    });
    return rest;
  }

  /// Creates a communicator of `size` ranks, in which this one's keep their numbers and options.
  /// The ranks above those join by constructing a communicator with the same `root` and `size`. All
  /// ranks must call it, and it blocks until the new ones have joined. If they do not, it throws,
  /// and this communicator stays usable. One that has failed must `shrink` first.
  template <class Root>
  [[nodiscard]] communicator grow(const Root& root, int size) {
    static_assert(detail::is_multi_process<Transports...>,
                  "plenum: grow needs a transport between processes, such as transport::tcp");
    const options settings = rank_.inherited_options();
    communicator larger;
    host_initializer::grow(
        *detail::access::state(detail::access::host_side(*this)), size,
        [&](const detail::join_function& join) {
          detail::bootstrap<Root>::run(root, rank(), size, settings, join);
        },
        [&](detail::rendezvous& world) { detail::access::join(larger, world, settings); });
    return larger;
  }

  /// How long this rank waits without progress before it fails.
  std::chrono::duration<double> timeout() const { return rank_.timeout(); }

  /// Sets how long this rank waits without progress before it fails. The limit also applies to
  /// waits that have begun, to graphs that have been captured, and to `host()`.
  void set_timeout(std::chrono::duration<double> limit) const { rank_.set_timeout(limit); }

  /// Describes, for people to read, the last calls of all ranks and which ranks are waiting. The
  /// other ranks need not call it, since their background threads answer. It also works after a
  /// failure.
  std::string flight_record() const { return rank_.flight_record(); }

  /// Lets the other processes of this rank's island use `memory` in place, for as long as the
  /// result lives. A rank registers alone: its peers map the memory in the background, for which it
  /// waits up to 250 ms. Only device memory from `cudaMalloc`, or from `cuMemCreate` with a file
  /// descriptor as its handle type, gains; any other memory is still staged through the scratch
  /// area.
  template <buffer_in<Space> Buffer>
  [[nodiscard]] registration register_memory(Buffer&& memory) {
    return detail::access::make<registration>(
        rank_.register_memory(reinterpret_cast<const std::byte*>(detail::data_of(memory)),
                              std::size(memory) * sizeof(detail::buffer_element_t<Buffer>)));
  }

  /// Why the communicator has failed, or no error. It does not wait for calls in flight. In a
  /// child of `fork` it is `invalid_usage`.
  std::error_code status() const { return rank_.status(); }

  /// Fails the communicator on all ranks, which ends their blocked calls and waiting kernels.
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

  /// Waits for a stream that is written as `0`, then throws if the communicator has failed.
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

  /// The host communicator of the same ranks. Its calls are ordered independently of this one's,
  /// but the two fail together.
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
