#pragma once

#include <plenum/core/config.hpp>
#include <plenum/detail/init/in_process.hpp>

#include <functional>
#include <span>

namespace plenum::detail {

struct topology;

template <>
struct initializer<device_space, false> {
  /// Tests pass `revise`, to make up machines that they lack.
  PLENUM_DECL static joined_rank join(rendezvous& world, const options& settings,
                                      std::span<const any_transport> transports,
                                      const std::function<void(topology&)>& revise = {});
};

}  // namespace plenum::detail

#if !defined(PLENUM_SEPARATE_COMPILATION)
#include <plenum/detail/init/in_process_device.ipp>
#endif
