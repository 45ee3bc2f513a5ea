#pragma once

#include <plenum/channel/detail/space_traits.cuh>
#include <plenum/detail/device/stream_order.cuh>
#include <plenum/detail/enqueue/group_queue.hpp>
#include <plenum/experts/detail/allocate.hpp>
#include <plenum/experts/exchange.cuh>

#include <memory>

namespace plenum::detail {

auto expert_space<device_space>::reporter_of(const rank_handle& rank) -> reporter {
  return {space_traits<device_space>::context_of(*rank.state())};
}

std::shared_ptr<const expert_memory> expert_space<device_space>::allocate(
    const rank_handle& rank, const rank_handle& host_side, const expert_shape& shape,
    const signature& subject) {
  return allocate_expert_memory<device_space>(rank, host_side, shape, subject);
}

cudaStream_t expert_space<device_space>::background::fork(int device, cudaStream_t stream) {
  const device_scope scope(device);
  if (!side_) {
    const relaxed_capture_scope relaxed;
    event_ = make_event();
    side_ = make_stream();
  }
  used_ = group_queue::current() == nullptr ? side_.get() : stream;
  if (used_ != stream) {
    record(event_.get(), stream);
    wait_for(used_, event_.get());
  }
  return used_;
}

void expert_space<device_space>::background::join(int device, cudaStream_t stream) const {
  const device_scope scope(device);
  record(event_.get(), used_);
  wait_for(stream, event_.get());
}

}  // namespace plenum::detail
