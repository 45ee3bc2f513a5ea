#pragma once

#include <plenum/detail/call/call.hpp>
#include <plenum/detail/call/extents.hpp>
#include <plenum/detail/comm/rank.hpp>
#include <plenum/detail/enqueue/validate.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/detail/util/table.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>

namespace plenum::detail {

/// A call that is to run later, with its own copy of all that it points to but its buffers. Those
/// that were passed as temporaries live as long as its reduction.
class deferred_call {
 public:
  deferred_call(std::shared_ptr<rank_state> rank, const call& request,
                std::shared_ptr<const void> reduction)
      : rank_(std::move(rank)), request_(request), reduction_(std::move(reduction)) {
    request_.reduction = reduction_.get();
    if (request.extents == nullptr) return;
    extents_ = table<peer_extents>(rank_->size());
    std::copy_n(request.extents, rank_->size(), extents_.begin());
    request_.extents = extents_.begin();
  }

  rank_state& rank() const noexcept { return *rank_; }
  const call& request() const noexcept { return request_; }
  void offer(std::uint32_t fused_calls) noexcept { request_.fusion_digest = fused_calls; }
  void copy_input_first() noexcept { request_.needs_input_copy = true; }
  issued_call issued() const noexcept { return {rank_.get(), &request_}; }

 private:
  std::shared_ptr<rank_state> rank_;
  call request_;
  std::shared_ptr<const void> reduction_;
  table<peer_extents> extents_;
};

}  // namespace plenum::detail
