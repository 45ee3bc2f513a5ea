#pragma once

#include <plenum/detail/comm/handle.hpp>

#include <concepts>
#include <memory>
#include <utility>

namespace plenum {

template <class Space, class... Transports>
class communicator;

namespace transport {
struct p2p;
}  // namespace transport

namespace detail {

class rendezvous;

/// Whether a communicator's ranks may be in several processes. If not, its calls compile faster.
template <class... Transports>
inline constexpr bool is_multi_process = !(std::derived_from<Transports, transport::p2p> && ...);

/// The library's way to the private members of its public classes.
struct access {
  /// Calls a private constructor.
  template <class Handle, class Held>
  static Handle make(Held held) noexcept {
    return Handle(std::move(held));
  }

  /// Throws as `rank_handle::state` does, so that no call goes on with an unusable communicator.
  template <class Comm>
  static const rank_handle& handle(const Comm& comm) {
    comm.rank_.state();
    return comm.rank_;
  }

  template <class Comm>
  static const std::shared_ptr<rank_state>& state(const Comm& comm) {
    return comm.rank_.state();
  }

  template <class Request>
  static auto* call_of(const Request& handle) noexcept {
    return handle.call_.get();
  }

  template <class Registration>
  static const auto& hold_of(const Registration& handle) noexcept {
    return handle.hold_;
  }

  /// The host communicator of the same ranks.
  template <class Comm>
  static auto& host_side(Comm& comm) {
    if constexpr (Comm::on_device) {
      return comm.host_;
    } else {
      return comm;
    }
  }

  /// Makes `comm` one of the ranks that meet at `world`. It is not inline, so that one `.cu` file
  /// can instantiate it for files that nvcc does not compile.
  template <class Space, class... Transports, class... Extra>
  static void join(communicator<Space, Transports...>& comm, rendezvous& world,
                   const options& settings, const Extra&... extra);
};

}  // namespace detail
}  // namespace plenum
