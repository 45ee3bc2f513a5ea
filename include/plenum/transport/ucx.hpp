#pragma once

#include <plenum/core/config.hpp>
#include <plenum/memory/region.hpp>
#include <plenum/transport/concepts.hpp>

#include <chrono>
#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace plenum::detail {
class ucx_worker;
}  // namespace plenum::detail

namespace plenum::transport {

/// Connects any two ranks through UCX, and so over InfiniBand or RoCE. It loads `libucp.so.0` when
/// a job first needs it, and compiles without UCX's headers. If UCX cannot serve on some rank, all
/// ranks use their next transport, and `describe()` says why.
///
/// UCX's own variables, such as `UCX_NET_DEVICES`, apply. Its traffic is not encrypted.
class ucx {
 public:
  /// As shown in `stats`.
  static constexpr std::string_view name = "ucx";

  /// Always true.
  static bool reaches(const endpoint& /*a*/, const endpoint& /*b*/) noexcept { return true; }

  /// Starts UCX on `devices`, a list such as "mlx5_0:1,mlx5_1:1", or on those of its own choice if
  /// that is empty. Throws `unreachable` if it cannot.
  PLENUM_DECL network_address open(const context& job, const std::string& devices = {});

  /// Connects to all ranks. Throws `unreachable` if one refuses, or after 10 s without progress.
  PLENUM_DECL void meet(std::span<const network_address> all);

  /// Starts a send.
  PLENUM_DECL void* post_send(int peer, std::span<const std::byte> data, void* registration);

  /// Starts a receive.
  PLENUM_DECL void* post_receive(int peer, std::span<std::byte> data, void* registration);

  /// Returns 0 until the whole message has moved.
  PLENUM_DECL std::size_t test(void* request);

  /// Registers `memory` with the network cards. Null if UCX cannot.
  PLENUM_DECL std::shared_ptr<void> register_memory(const region& memory);

  /// Whether this UCX has CUDA support, and has found a GPU.
  PLENUM_DECL bool takes_device_pointers() const noexcept;

  /// Sleeps until UCX has an event, or for `limit`.
  PLENUM_DECL void wait(std::chrono::nanoseconds limit);

  /// Waits up to 2 s for the sends that have ended to arrive.
  PLENUM_DECL void flush();

 private:
  struct deleter {
    PLENUM_DECL void operator()(detail::ucx_worker* worker) const noexcept;
  };

  std::unique_ptr<detail::ucx_worker, deleter> worker_;
};

}  // namespace plenum::transport

#if PLENUM_INCLUDE_HOST_IPP
#include <plenum/transport/ucx.ipp>
#endif
