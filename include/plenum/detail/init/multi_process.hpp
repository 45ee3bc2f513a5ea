#pragma once

#include <plenum/core/config.hpp>
#include <plenum/detail/init/in_process.hpp>

#include <functional>
#include <memory>
#include <span>
#include <vector>

namespace plenum::detail {

class island;

template <>
struct initializer<host_space, true> {
  PLENUM_DECL static joined_rank join(rendezvous& world, const options& settings,
                                      std::span<const any_transport> transports);
  PLENUM_DECL static void split(rank_state& parent, int color, int key, const options& settings,
                                const join_function& join);
  PLENUM_DECL static void shrink(rank_state& parent, const std::vector<int>& without,
                                 const options& settings, const join_function& join);
  PLENUM_DECL static void grow(rank_state& parent, int size,
                               const std::function<void(const join_function&)>& meet,
                               const join_function& join);

  // The steps of `join` that a device communicator takes too.
  PLENUM_DECL static void start_monitor(island& members, rendezvous& world);
  PLENUM_DECL static rank_handle make_rank(const std::shared_ptr<island>& members,
                                           rendezvous& world);
  PLENUM_DECL static joined_rank confirm(joined_rank made, rendezvous& world);
};

}  // namespace plenum::detail

#if PLENUM_INCLUDE_HOST_IPP
#include <plenum/detail/init/multi_process.ipp>
#endif
