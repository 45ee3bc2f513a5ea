#pragma once

#include <memory>
#include <utility>

namespace plenum {

template <class Space, class... Transports>
class communicator;
struct options;

namespace detail {

class rank_state;
class rendezvous;

/// The library's way into its public classes.
struct access {
  /// Calls a private constructor.
  template <class Handle, class Held>
  static Handle make(Held held) noexcept {
    return Handle(std::move(held));
  }

  template <class Comm>
  static const std::shared_ptr<rank_state>& state(const Comm& comm) {
    comm.state();
    return comm.state_;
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

  /// Makes `comm` one of the ranks that meet at `world`. It is not inline, so that one file can
  /// compile it for all.
  template <class Space, class... Transports, class... Extra>
  static void join(communicator<Space, Transports...>& comm, rendezvous& world,
                   const options& settings, const Extra&... extra);
};

}  // namespace detail
}  // namespace plenum
