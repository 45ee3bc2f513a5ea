#pragma once

#include <plenum/detail/bootstrap/identity.hpp>
#include <plenum/detail/socket/address.hpp>
#include <plenum/detail/util/deadline.hpp>
#include <plenum/detail/util/secret.hpp>
#include <plenum/memory/host_memory.hpp>
#include <plenum/memory/region.hpp>
#include <plenum/memory/space.hpp>
#include <plenum/transport/concepts.hpp>
#include <plenum/transport/detail/fd_passing.hpp>
#include <plenum/transport/detail/ipc_cache.hpp>
#include <plenum/transport/p2p.hpp>

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

namespace plenum {
namespace detail {
class device_ipc;  // in ipc.cuh
}  // namespace detail

namespace transport {

/// Connects the processes of one host. Host memory is anonymous, and passes over Unix sockets:
/// nothing appears in `/dev/shm`, and nothing outlasts the job. GPU memory goes by CUDA IPC.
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
    p2p::handle original_;  // for that process
    std::uint64_t size_ = 0;
    detail::socket_address where_;
    detail::secret nonce_{};
  };

  /// Whether the ranks see the same abstract Unix sockets.
  static bool reaches(const endpoint& a, const endpoint& b) noexcept {
    return a.host == b.host && a.network == b.network;
  }

  /// Comes first. Handles may cross a network, so they hold no key; each end derives it from this.
  void use_key(const detail::secret& communicators) noexcept { key_ = communicators; }

  /// Offers `memory` for as long as this object lives.
  handle share(const region& memory) {
    handle offer;
    offer.process_ = detail::process_identity();
    offer.original_ = within_process_.share(memory);
    offer.size_ = memory.size;
    if (memory.descriptor) {
      offer.where_ = detail::socket_address::abstract(detail::random_secret()[0]);
      offer.nonce_ = detail::random_secret();
      server_ = std::make_unique<detail::descriptor_server>(
          offer.where_, detail::derive(key_, offer.nonce_), *memory.descriptor);
    }
    return offer;
  }

  /// Maps a peer's region into this process.
  region map(const handle& shared, std::chrono::duration<double> timeout) const {
    return map(shared, timeout, [](region pages) { return pages; });
  }

 private:
  friend detail::device_ipc;

  /// The region itself, if it is empty or belongs to this process.
  static std::optional<region> at_hand(const handle& shared) {
    if (shared.size_ == 0) return region();
    if (shared.process_ != detail::process_identity()) return std::nullopt;
    return p2p::map(shared.original_, {});
  }

  /// `prepare` is applied to pages that are new to this process.
  region map(const handle& shared, std::chrono::duration<double> timeout,
             region (*prepare)(region)) const {
    if (const std::optional<region> original = at_hand(shared)) return *original;
    const auto fetch = [&] {
      const auto file = detail::fetch_descriptor(shared.where_, detail::derive(key_, shared.nonce_),
                                                 detail::after(timeout));
      return prepare(detail::map_pages(*file, shared.size_));
    };
    return {detail::map_once({shared.process_, shared.nonce_[0], shared.nonce_[1]}, fetch),
            shared.size_};
  }

  detail::secret key_{};
  p2p within_process_;
  std::unique_ptr<detail::descriptor_server> server_;
};

}  // namespace transport

namespace detail {

template <>
struct implementation<transport::ipc, device_space> {
  using type = device_ipc;
};

}  // namespace detail
}  // namespace plenum
