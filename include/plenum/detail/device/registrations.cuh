#pragma once

#include <plenum/core/config.hpp>
#include <plenum/detail/bootstrap/rendezvous.hpp>
#include <plenum/detail/shm/island.hpp>
#include <plenum/memory/region.hpp>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

namespace plenum::detail {

class registrar;

/// The GPU memory that a rank has registered, and its mappings of what the island's other processes
/// have. A rank registers alone. What it gets may outlive this object, and any thread may end it.
class device_registrations {
 public:
  /// All ranks of the island construct it together, and agree on `enabled`. It registers nothing if
  /// that is false, or if the island is one process.
  ///
  /// `settle` waits for the rank's last call, and does not throw. Several threads may run it at
  /// once, while the rank makes further calls. The destructor is the last to run it.
  PLENUM_DECL device_registrations(const std::shared_ptr<island>& members, rendezvous& local_peers,
                                   bool enabled, std::function<void()> settle);

  device_registrations(const device_registrations&) = delete;
  device_registrations& operator=(const device_registrations&) = delete;

  /// Waits for the rank's last call, withdraws its registrations, and closes its mappings.
  PLENUM_DECL ~device_registrations();

  /// Zeroed and registered memory, which is freed only once the peers have closed it.
  PLENUM_DECL region allocate(std::size_t bytes);

  /// Registers the caller's memory for as long as the result lives. Null if it cannot be shared, or
  /// if the table is full.
  PLENUM_DECL std::shared_ptr<std::byte> add(const std::byte* data, std::size_t bytes);

  /// 0 unless the range lies in a live registration that all peers have mapped. It makes no CUDA
  /// call and takes no lock.
  PLENUM_DECL std::uint64_t handle_of(const std::byte* data, std::size_t bytes) const noexcept;

  /// The same for the start of one result of `add`, which other registrations may overlap.
  PLENUM_DECL std::uint64_t handle_of(const std::shared_ptr<std::byte>& hold) const noexcept;

  /// The address, in the process of island rank `user`, of what `handle_of` has named on island
  /// rank `owner`. Any rank may ask for any pair. Null for the handle 0.
  PLENUM_DECL std::byte* address_of(int owner, std::uint64_t handle, int user) const noexcept;

 private:
  std::shared_ptr<island> island_;
  std::shared_ptr<registrar> registrar_;  ///< Null if nothing is to be registered.
};

}  // namespace plenum::detail

#if PLENUM_INCLUDE_HOST_IPP
#include <plenum/detail/device/registrations.ipp>
#endif
