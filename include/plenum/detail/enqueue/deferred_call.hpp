#pragma once

#include <plenum/detail/call/call.hpp>
#include <plenum/detail/call/extents.hpp>
#include <plenum/detail/comm/rank.hpp>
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
  void offer(std::uint32_t fused_calls) noexcept { request_.offer = fused_calls; }
  void copy_input_first() noexcept { request_.needs_input_copy = true; }
  issued_call issued() const noexcept { return {rank_.get(), &request_}; }

 private:
  std::shared_ptr<rank_state> rank_;
  call request_;
  std::shared_ptr<const void> reduction_;
  table<peer_extents> extents_;
};

/// Whether one of two calls writes a buffer that the other was passed.
inline bool conflict(const call& a, const call& b) {
  using bytes = std::span<const std::byte>;
  const auto footprint = [](const call& one) {
    const rank_buffers& passed = one.passes != nullptr ? one.callers : one.buffers;
    const std::size_t scale = one.signature.narrowed ? 2 : 1;
    return std::pair(bytes(passed.input, scale * one.input_bytes),
                     bytes(passed.output, scale * one.output_bytes));
  };
  const auto meet = [](bytes x, bytes y) {
    return overlap(x.data(), x.size(), y.data(), y.size());
  };
  const auto [a_reads, a_writes] = footprint(a);
  const auto [b_reads, b_writes] = footprint(b);
  return meet(a_writes, b_reads) || meet(b_writes, a_reads) || meet(a_writes, b_writes);
}

}  // namespace plenum::detail
