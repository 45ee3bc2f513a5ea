#pragma once

#include <plenum/detail/call/call.hpp>
#include <plenum/detail/call/signature.hpp>
#include <plenum/detail/comm/rank.hpp>
#include <plenum/detail/enqueue/validate.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/detail/util/text.hpp>
#include <plenum/op/hooks.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace plenum::detail {

/// Consecutive small calls of one kind in one rank's group. If all ranks have grouped the same
/// calls, a prologue packs their inputs side by side, they run as one call, and an epilogue unpacks
/// them.
class fused_calls {
 public:
  explicit fused_calls(const issued_call& first) : calls_{first} {}

  bool can_add(const issued_call& next) const {
    const call& first = *calls_.front().call;
    const call& candidate = *next.call;
    const auto interferes = [&](const issued_call& known) {
      return conflict(*known.call, candidate);
    };
    return next.rank == calls_.front().rank && next.rank->local().packing_passes() != nullptr &&
           calls_.size() < most_fused_calls && is_packable(first) && is_packable(candidate) &&
           candidate.stream == first.stream &&
           candidate.signature.block_of(0) == first.signature.block_of(0) &&
           std::none_of(calls_.begin(), calls_.end(), interferes);
  }

  void add(const issued_call& next) { calls_.push_back(next); }

  /// What the ranks compare to find out whether they would fuse the same calls. It is never 0.
  std::uint32_t counts_digest() const {
    std::vector<std::uint64_t> counts;
    counts.reserve(calls_.size());
    for (const issued_call& each : calls_) counts.push_back(each.call->signature.count);
    const std::uint64_t bits =
        digest({reinterpret_cast<const char*>(counts.data()), counts.size() * sizeof(counts[0])});
    return static_cast<std::uint32_t>(bits >> 32) | 1U;
  }

  /// Builds the fused call, which lives as long as this object.
  issued_call pack() {
    rank_state& rank = *calls_.front().rank;
    fused_ = *calls_.front().call;
    fused_.signature.count = 0;
    for (const issued_call& each : calls_) fused_.signature.count += each.call->signature.count;
    fused_.input_bytes = fused_.output_bytes = fused_.signature.bytes();
    std::byte* const packed = rank.temp_storage(fused_.input_bytes);
    fused_.buffers = {packed, packed};
    fused_.passes = rank.local().packing_passes();
    fused_.fused_from = calls_;
    fused_.fusion_digest = 0;
    rank.local().prepare(fused_);
    return {&rank, &fused_};
  }

 private:
  /// Above this size, packing and unpacking a call cost more than the launch that they save.
  static constexpr std::size_t most_bytes = 128 * kibibyte;

  /// Calls with a user's functor or an initial value are excluded, since those may differ between
  /// calls whose signatures are equal.
  static bool is_packable(const call& call) {
    const signature& what = call.signature;
    return call.collective->follows_pattern() && !what.pattern().has_blocks() &&
           !what.pattern().has_init && what.is_built_in() && what.element != element_code::user &&
           what.bytes() <= most_bytes && call.passes == nullptr && !call.needs_input_copy;
  }

  std::vector<issued_call> calls_;
  call fused_;
};

}  // namespace plenum::detail
