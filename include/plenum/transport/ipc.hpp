#pragma once

#include <plenum/core/config.hpp>
#include <plenum/detail/socket/socket_address.hpp>
#include <plenum/detail/util/secret.hpp>
#include <plenum/memory/region.hpp>
#include <plenum/memory/space.hpp>
#include <plenum/transport/concepts.hpp>
#include <plenum/transport/p2p.hpp>

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>

namespace plenum {
namespace detail {
class device_ipc;  // in ipc.cuh
struct shared_file;
}  // namespace detail

namespace transport {

/// Connects the processes of one host. Host memory is an anonymous file whose descriptor is sent
/// over a Unix socket, so nothing appears in `/dev/shm` or outlasts the job. GPU memory is shared
/// with CUDA IPC, or as descriptors too if it comes from `cuMemCreate`.
class ipc {
 public:
  /// As shown in `stats`.
  static constexpr std::string_view name = "ipc";

  /// As shown by `describe()` for ranks that it does not reach.
  static constexpr std::string_view obstacle = "another host, user or network namespace";

  /// Where to fetch a region.
  class handle {
    friend ipc;

    std::uint64_t process_ = 0;
    p2p::handle original_;  // valid only in that process
    std::uint64_t size_ = 0;
    detail::socket_address where_;
    detail::secret nonce_{};
  };

  /// Whether the ranks see the same abstract Unix sockets.
  static bool reaches(const endpoint& a, const endpoint& b) noexcept {
    return a.host == b.host && a.network == b.network;
  }

  /// Sets the communicator's key, before any other call. Handles may cross a network, so they hold
  /// only a nonce, from which each end derives the key of the Unix socket.
  void use_key(const detail::secret& key) noexcept { key_ = key; }

  /// Offers `memory` for as long as this object lives.
  PLENUM_DECL handle share(const region& memory);

  /// Maps a peer's region into this process.
  PLENUM_DECL region map(const handle& shared, std::chrono::duration<double> timeout) const;

 private:
  friend detail::device_ipc;

  /// The region itself, if it is empty or belongs to this process.
  PLENUM_DECL static std::optional<region> find_local(const handle& shared);

  /// Serves `files` to the peers that get `offer`, for as long as this object lives.
  PLENUM_DECL void serve(handle& offer, std::function<detail::shared_file(int)> files);

  /// Gets one of the files that a peer serves.
  PLENUM_DECL detail::shared_file fetch(const handle& shared, int index,
                                        std::chrono::duration<double> timeout) const;

  /// Applies `prepare` to the pages if this process has not mapped them yet.
  PLENUM_DECL region map(const handle& shared, std::chrono::duration<double> timeout,
                         region (*prepare)(region)) const;

  detail::secret key_{};
  p2p within_process_;
  std::shared_ptr<const void> server_;  // a detail::descriptor_server
};

}  // namespace transport

namespace detail {

template <>
struct implementation<transport::ipc, device_space> {
  using type = device_ipc;
};

}  // namespace detail
}  // namespace plenum

#if PLENUM_INCLUDE_HOST_IPP
#include <plenum/transport/ipc.ipp>
#endif
