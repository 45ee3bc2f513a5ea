#pragma once

#include <plenum/detail/call/call.hpp>
#include <plenum/detail/call/extents.hpp>
#include <plenum/detail/comm/rank.hpp>
#include <plenum/detail/util/table.hpp>

#include <algorithm>
#include <cstdint>
#include <memory>
#include <utility>

namespace plenum::detail {

/// A call that runs later, in a group or with `async`. It owns everything that the call points to,
/// except the buffers. Buffers that were passed as temporaries are kept alive by `reduction`.
class deferred_call {
 public:
  deferred_call(std::shared_ptr<rank_state> rank, const detail::call& call,
                std::shared_ptr<const void> reduction)
      : rank_(std::move(rank)), call_(call), reduction_(std::move(reduction)) {
    call_.reduction = reduction_.get();
    if (call.extents == nullptr) return;
    extents_ = table<peer_extents>(rank_->size());
    std::copy_n(call.extents, rank_->size(), extents_.begin());
    call_.extents = extents_.begin();
  }

  rank_state& rank() const noexcept { return *rank_; }
  const detail::call& call() const noexcept { return call_; }
  void propose_fusion(std::uint32_t digest) noexcept { call_.fusion_digest = digest; }
  void copy_input_first() noexcept { call_.needs_input_copy = true; }
  void move_to(stream_handle side, unsigned concurrent_streams) noexcept {
    call_.stream = side;
    call_.concurrent_streams = concurrent_streams;
  }
  issued_call issued() const noexcept { return {rank_.get(), &call_}; }

 private:
  std::shared_ptr<rank_state> rank_;
  detail::call call_;
  std::shared_ptr<const void> reduction_;
  table<peer_extents> extents_;
};

}  // namespace plenum::detail
