#pragma once

#include <plenum/detail/call/call.hpp>
#include <plenum/detail/call/signature.hpp>
#include <plenum/detail/comm/rank.hpp>
#include <plenum/detail/enqueue/deferred_call.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/detail/util/text.hpp>
#include <plenum/op/hooks.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace plenum::detail {

/// Small calls of one kind that a rank has grouped. They are packed side by side and run as one,
/// if all ranks turn out to have the same.
class fused_calls {
 public:
  explicit fused_calls(const issued_call& first) : calls_{first} {}

  /// Whether `next` may join the calls so far.
  bool admits(const issued_call& next) const {
    const call& first = *calls_.front().call;
    const call& request = *next.call;
    const auto interferes = [&](const issued_call& known) {
      return conflict(*known.call, request);
    };
    return next.rank == calls_.front().rank && next.rank->local().packing_passes() != nullptr &&
           calls_.size() < most_fused_calls && is_packable(first) && is_packable(request) &&
           request.stream == first.stream &&
           request.signature.block_of(0) == first.signature.block_of(0) &&
           std::none_of(calls_.begin(), calls_.end(), interferes);
  }

  void add(const issued_call& next) { calls_.push_back(next); }

  /// Not 0, and the same on ranks whose calls have the same counts.
  std::uint32_t offer() const {
    std::vector<std::uint64_t> counts;
    counts.reserve(calls_.size());
    for (const issued_call& each : calls_) counts.push_back(each.call->signature.count);
    const std::uint64_t bits =
        digest({reinterpret_cast<const char*>(counts.data()), counts.size() * sizeof(counts[0])});
    return static_cast<std::uint32_t>(bits >> 32) | 1U;
  }

  /// The call that stands for all, which lives as long as the bundle.
  issued_call pack() {
    rank_state& rank = *calls_.front().rank;
    whole_ = *calls_.front().call;
    whole_.signature.count = 0;
    for (const issued_call& each : calls_) whole_.signature.count += each.call->signature.count;
    whole_.input_bytes = whole_.output_bytes = whole_.signature.bytes();
    std::byte* const packed = rank.temp_storage(whole_.input_bytes);
    whole_.buffers = {packed, packed};
    whole_.passes = rank.local().packing_passes();
    whole_.fused_from = calls_;
    whole_.fusion_digest = 0;
    rank.local().prepare(whole_);
    return {&rank, &whole_};
  }

 private:
  /// Beyond it, the two copies cost more than a launch.
  static constexpr std::size_t most_bytes = 128 * kibibyte;

  /// A user's functor or an initial value may differ from call to call.
  static bool is_packable(const call& request) {
    const signature& what = request.signature;
    return request.collective->follows_pattern() && !what.pattern().has_blocks() &&
           !what.pattern().has_init && what.is_built_in() && what.element != element_code::user &&
           what.bytes() <= most_bytes && request.passes == nullptr && !request.needs_input_copy;
  }

  std::vector<issued_call> calls_;
  call whole_;
};

}  // namespace plenum::detail
