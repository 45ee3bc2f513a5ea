#pragma once

#include <plenum/core/config.hpp>
#include <plenum/detail/init/multi_process.hpp>

#include <span>

namespace plenum::detail {

template <>
struct initializer<device_space, true> {
  PLENUM_DECL static joined_rank join(rendezvous& world, const options& settings,
                                      std::span<const any_transport> transports);
};

}  // namespace plenum::detail

#if !defined(PLENUM_SEPARATE_COMPILATION)
#include <plenum/detail/init/multi_process_device.ipp>
#endif
