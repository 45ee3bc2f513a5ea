#pragma once

#include <plenum/core/encryption.hpp>
#include <plenum/memory/region.hpp>

#include <any>
#include <array>
#include <chrono>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace plenum {
namespace transport {

/// Where a rank runs. New fields are only ever added at the end.
struct endpoint {
  /// Equal for ranks of one host.
  std::uint64_t host = 0;

  /// Equal for ranks of one process.
  std::uint64_t process = 0;

  /// Equal for ranks of one host that run as one user in one network namespace.
  std::uint64_t network = 0;

  /// Compares every field.
  friend bool operator==(const endpoint&, const endpoint&) = default;
};

/// What a transport's `open` is given. New fields are only ever added at the end.
struct context {
  /// This rank.
  int rank = 0;

  /// The number of ranks.
  int size = 0;

  /// A random key that only the ranks of this communicator know.
  std::array<std::uint64_t, 2> secret = {};

  /// The IP address to listen on. If empty, listen on all; peers reach this host at `root_host`.
  std::string local_host = {};

  /// The IP address at which this rank reached the rendezvous.
  std::string root_host = {};

  /// This rank's share of its machine's cores.
  int cores = 1;

  /// The communicator's `options::transport_argument`.
  std::any argument = {};

  /// Which connections the user wants encrypted.
  plenum::encryption encryption = plenum::encryption::between_machines;

  /// Whether this is a device communicator, so that a GPU makes and uses the data.
  bool on_device = false;
};

/// Where peers find a rank of a `network_transport`. It may have any length.
using network_address = std::vector<std::byte>;

}  // namespace transport

namespace detail {

template <class T>
concept named_transport = requires(const transport::endpoint& where) {
  { T::name } -> std::convertible_to<std::string_view>;
  { T::reaches(where, where) } -> std::same_as<bool>;
} && std::default_initializable<T>;

/// The limit on the size of a handle or an address.
inline constexpr std::size_t most_handle_bytes = 240;

template <class T>
concept small_plain_data = std::is_trivially_copyable_v<T> && std::default_initializable<T> &&
                           sizeof(T) <= most_handle_bytes;

/// The class that implements `Transport` for `Space`. Specialize it where the spaces differ.
template <class Transport, class Space>
struct implementation {
  using type = Transport;
};

}  // namespace detail

/// A transport that lets a rank load from and store to another rank's memory. An object serves one
/// exchange of regions, and lives until all peers have mapped its region. A rank registers device
/// memory alone, so one object then shares it, and a background thread of each peer maps it with
/// another. If either throws, that memory is staged.
///
/// - `name` appears in `stats` and `describe()`. The optional `obstacle` tells `describe()` why
///   the transport does not connect two ranks.
/// - `reaches(a, b)` is static, and says whether it connects two ranks. It is symmetric.
/// - `share(region)` describes this rank's memory in a `handle` of at most 240 bytes.
/// - `map(handle, timeout)` makes a peer's memory addressable in this process.
template <class T>
concept mapping_transport =
    detail::named_transport<T> && detail::small_plain_data<typename T::handle> &&
    requires(T& link, const region& memory, const typename T::handle& shared,
             std::chrono::duration<double> timeout) {
      { link.share(memory) } -> std::same_as<typename T::handle>;
      { link.map(shared, timeout) } -> std::same_as<region>;
    };

/// A transport that carries a stream of bytes from any rank to any other. A rank may have several
/// objects of it, each of which one thread at a time uses. `name`, `obstacle` and `reaches` are as
/// above.
///
/// - `open(context)` gives the `address`, of at most 240 bytes, at which peers find this rank.
/// - `meet(addresses)` hands over those of all ranks.
/// - `send(peer, bytes)` and `receive(peer, bytes)` do not block. They return how many bytes they
///   have moved, and throw if the peer is lost. The rest is offered again, and stays valid until it
///   has been moved or the transport is destroyed. An `error` with `errc::system` or
///   `errc::invalid_usage` blames this rank instead.
/// - `wait(limit)` is optional. It sleeps until a call that returned 0 may make progress.
/// - `works_between_calls` is an optional static constant, and true by default. If it is false, a
///   program with only blocking host calls uses the transport from its own thread alone. A small
///   `send` then waits until the transport has taken it.
template <class T>
concept message_transport =
    detail::named_transport<T> && detail::small_plain_data<typename T::address> &&
    requires(T& link, const transport::context& job, std::span<const typename T::address> all,
             int peer, std::span<std::byte> bytes) {
      { link.open(job) } -> std::same_as<typename T::address>;
      link.meet(all);
      { link.send(peer, std::span<const std::byte>(bytes)) } -> std::same_as<std::size_t>;
      { link.receive(peer, bytes) } -> std::same_as<std::size_t>;
    };

/// A transport that carries whole messages from any rank to any other, through posted requests. A
/// rank may have several objects of it, each of which one thread at a time uses. `name`, `obstacle`
/// and `reaches` are as above.
///
/// - `open(context)` gives this rank's address, and `meet(addresses)` hands over those of all
///   ranks. If either throws an `error` with `errc::unreachable` on any rank, all ranks use their
///   next transport.
/// - `post_send(peer, bytes, registration)` and `post_receive(peer, bytes, registration)` do not
///   block. They return a request, which is any pointer, and any number may be pending. The n-th
///   send to a peer goes to its n-th receive from this rank. No message is empty. If the two ends
///   differ in length, the transport may throw or deliver wrong bytes, but stays within both
///   buffers.
/// - `test(request)` returns how many of the request's bytes have moved so far. Once that is all of
///   them, the request has ended. It throws as a `message_transport` does, but only if this request
///   cannot end. plenum keeps testing the oldest request of each peer and direction.
/// - Destroying the transport abandons its pending requests, which is how a failure ends them.
///   After that it must not touch their buffers.
///
/// The other members are optional.
///
/// - `register_memory(region)` prepares memory for many requests. It returns a
///   `std::shared_ptr<void>`, or null if it cannot. The memory stays registered while that lives,
///   which may be longer than the transport. A request within the region gets the raw pointer as
///   its `registration`, and any other gets null. The two ends need not register alike.
/// - `takes_device_pointers()` says whether that region may be device memory. By default it may
///   not. A buffer without a registration is always host memory.
/// - `cancels_requests` is a static constant, and true by default. If it is false, an abandoned
///   request may go on using registered memory, whose region the transport must then keep alive.
///   plenum registers only its own memory with such a transport, and never the program's.
/// - `works_between_calls` is as above.
/// - `wait(limit)` sleeps until a pending request may make progress.
/// - `flush()` precedes the destructor unless the communicator has failed. It waits a short time
///   for the sends that have ended to arrive, since a peer may receive them later.
template <class T>
concept network_transport =
    detail::named_transport<T> &&
    requires(T& link, const transport::context& job,
             std::span<const transport::network_address> all, int peer, std::span<std::byte> bytes,
             void* registration, void* request) {
      { link.open(job) } -> std::same_as<transport::network_address>;
      link.meet(all);
      {
        link.post_send(peer, std::span<const std::byte>(bytes), registration)
      } -> std::same_as<void*>;
      { link.post_receive(peer, bytes, registration) } -> std::same_as<void*>;
      { link.test(request) } -> std::same_as<std::size_t>;
    };

}  // namespace plenum
