#pragma once

#include <plenum/channel/detail/space_traits.hpp>
#include <plenum/experts/detail/allocate.hpp>
#include <plenum/experts/detail/memory.hpp>

#include <memory>

namespace plenum::detail {

auto expert_space<host_space>::reporter_of(const rank_handle& rank) -> reporter {
  return {space_traits<host_space>::context_of(*rank.state())};
}

std::shared_ptr<const expert_memory> expert_space<host_space>::allocate(
    const rank_handle& rank, const rank_handle& host_side, const expert_shape& shape,
    const signature& subject) {
  return allocate_expert_memory<host_space>(rank, host_side, shape, subject);
}

}  // namespace plenum::detail
