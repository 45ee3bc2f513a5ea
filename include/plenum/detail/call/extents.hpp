#pragma once

#include <plenum/core/config.hpp>
#include <plenum/detail/call/signature.hpp>
#include <plenum/detail/util/bytes.hpp>

#include <cstddef>
#include <cstdint>

namespace plenum::detail {

/// The rank number that means no rank.
inline constexpr int nobody = -1;

struct rank_buffers {
  const std::byte* input = nullptr;
  std::byte* output = nullptr;
};

/// One contiguous copy, with the interface of the copy lists that a team's `move` takes.
struct single_copy {
  std::byte* to;
  const std::byte* from;
  std::size_t bytes;

  PLENUM_HOST_DEVICE static int sources() { return 1; }
  PLENUM_HOST_DEVICE static int destinations() { return 1; }
  PLENUM_HOST_DEVICE static int first_copy() { return 0; }
  PLENUM_HOST_DEVICE static bool coaligned() { return false; }
  PLENUM_HOST_DEVICE const std::byte* source(int /*which*/) const { return from; }
  PLENUM_HOST_DEVICE std::byte* destination(int /*which*/) const { return to; }
  PLENUM_HOST_DEVICE std::size_t length(int /*which*/) const { return bytes; }
};

/// A contiguous range of elements in a buffer. A call that only moves data counts in bytes.
struct segment {
  std::size_t offset = 0;
  std::size_t length = 0;

  /// The subrange of at most `most` elements that starts `first` elements in.
  PLENUM_HOST_DEVICE constexpr segment window(std::size_t first, std::size_t most) const {
    return first < length ? segment{offset + first, lesser(most, length - first)} : segment{};
  }
};

/// What a rank sends to one peer, and what it receives from that peer.
struct peer_extents {
  segment given;  ///< The part of the rank's input that it sends.
  segment taken;  ///< The part of the rank's output that it receives.
};

/// Which elements a call sends from each rank to each other rank.
class call_extents {
 public:
  /// For a call whose blocks are contiguous and have `length` elements each.
  call_extents(const signature& call, int ranks, std::size_t length)
      : pattern_(call.pattern()),
        ranks_(ranks),
        root_(pattern_.has_root() ? call.root : 0),
        longest_(length) {}

  /// For a `_v` call. The extents of rank r start at `extents + r * row`.
  call_extents(const signature& call, int ranks, std::size_t longest, const peer_extents* extents,
               std::size_t row)
      : call_extents(call, ranks, longest) {
    extents_ = extents;
    row_ = row;
  }

  const detail::pattern& pattern() const { return pattern_; }
  int ranks() const { return ranks_; }
  int root() const { return root_; }
  std::size_t longest() const { return lesser(most_, longest_ - first_); }

  bool has_input(int rank) const { return !pattern_.from_root || rank == root_; }
  bool has_output(int rank) const { return !pattern_.to_root || rank == root_; }
  bool connects(int from, int to) const {
    return has_input(from) && has_output(to) && (!pattern_.is_scan || from <= to);
  }

  /// Whether `rank` receives nothing from any other.
  bool only_sends(int rank) const { return pattern_.from_root ? rank == root_ : !has_output(rank); }

  /// The part of the input of `from` that goes to `to`.
  segment sent(int from, int to) const {
    if (!connects(from, to)) return {};
    return locate(pattern_.splits_input ? to : 0,
                  extents_ != nullptr ? &at(from, to).given : nullptr);
  }

  /// The part of the output of `to` that comes from `from`.
  segment received(int to, int from) const {
    if (!connects(from, to)) return {};
    return locate(pattern_.splits_output ? from : 0,
                  extents_ != nullptr ? &at(to, from).taken : nullptr);
  }

  /// Block `index` of a rank's input or output. A buffer that is not split is one block.
  segment input_block(int rank, int index) const {
    const int any = pattern_.to_root ? root_ : rank;
    return sent(rank, pattern_.splits_input ? index : any);
  }
  segment output_block(int rank, int index) const {
    const int any = pattern_.from_root ? root_ : rank;
    return received(rank, pattern_.splits_output ? index : any);
  }
  int input_blocks() const { return pattern_.splits_input ? ranks_ : 1; }
  int output_blocks() const { return pattern_.splits_output ? ranks_ : 1; }

  /// These extents, cut to at most `most` elements of each block, starting `first` elements in.
  call_extents window(std::size_t first, std::size_t most) const {
    call_extents part = *this;
    part.first_ = first;
    part.most_ = most;
    return part;
  }

  /// Like `window`, but the blocks start `most` elements apart, as in a staging buffer.
  call_extents packed(std::size_t first, std::size_t most) const {
    call_extents part = window(first, most);
    part.is_packed_ = true;
    return part;
  }

 private:
  const peer_extents& at(int rank, int peer) const {
    return extents_[static_cast<std::size_t>(rank) * row_ + static_cast<std::size_t>(peer)];
  }

  segment locate(int block, const segment* from_table) const {
    const auto index = static_cast<std::size_t>(block);
    const segment whole = from_table != nullptr ? *from_table : segment{index * longest_, longest_};
    const segment part = whole.window(first_, most_);
    return {is_packed_ ? index * most_ : whole.offset + first_, part.length};
  }

  detail::pattern pattern_;
  int ranks_;
  int root_;
  std::size_t longest_;
  const peer_extents* extents_ = nullptr;
  std::size_t row_ = 0;
  std::size_t first_ = 0;
  std::size_t most_ = SIZE_MAX;
  bool is_packed_ = false;
};

}  // namespace plenum::detail
