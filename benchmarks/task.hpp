#pragma once

#include <plenum/core/config.hpp>

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <stdexcept>
#include <string>
#include <string_view>

namespace bench {

enum class kind {
  all_reduce,
  reduce,
  broadcast,
  all_gather,
  reduce_scatter,
  gather,
  scatter,
  all_to_all,
  grouped_all_to_all,  ///< From a send and a receive for each rank, in one group.
  send_recv,           ///< Round a ring.
  halo,                ///< Half to each neighbour in a ring, by four requests with tags.
  inclusive_scan,
  exclusive_scan,
  barrier,
  fused,         ///< An all-reduce of twice the input, plus a residual.
  group,         ///< `group_calls` all-reduces in one group.
  after,         ///< An all-reduce plus a residual, which `after` adds where there is such a thing.
  after_kernel,  ///< The same, but a kernel of its own adds the residual.
};

inline constexpr std::size_t group_calls = 64;

template <class T>
struct buffers {
  const T* in;
  T* out;
  const T* residual;
};

/// One rank's part in a collective with root 0. As in nccl-tests, `count` is that of its longer
/// buffer.
struct task {
  kind what;
  bool irregular;  ///< Whether it is the `_v` form, with blocks of one length.
  int rank;
  int ranks;
  std::size_t count;

  static task of(std::string_view name, int rank, int ranks, std::size_t count) {
    constexpr std::string_view names[] = {"all_reduce",     "reduce",         "broadcast",
                                          "all_gather",     "reduce_scatter", "gather",
                                          "scatter",        "all_to_all",     "grouped_all_to_all",
                                          "send_recv",      "halo",           "inclusive_scan",
                                          "exclusive_scan", "barrier",        "fused",
                                          "group",          "after",          "after_kernel"};
    const bool irregular = name.ends_with("_v");
    const auto* const found =
        std::ranges::find(names, name.substr(0, name.size() - (irregular ? 2 : 0)));
    if (found == std::end(names)) throw std::invalid_argument("no collective " + std::string(name));
    return {static_cast<kind>(found - names), irregular, rank, ranks, count};
  }

  PLENUM_HOST_DEVICE int next() const { return (rank + 1) % ranks; }
  PLENUM_HOST_DEVICE int previous() const { return (rank + ranks - 1) % ranks; }
  PLENUM_HOST_DEVICE std::size_t block() const { return count / static_cast<std::size_t>(ranks); }

  std::size_t start_of_block(int owner) const { return static_cast<std::size_t>(owner) * block(); }

  /// The elements that its buffers must hold.
  std::size_t room() const { return what == kind::group ? group_calls * count : count; }

  std::size_t inputs() const { return length(what == kind::all_gather || what == kind::gather); }
  std::size_t outputs() const {
    return length(what == kind::reduce_scatter || what == kind::scatter);
  }

  /// The elements of the output that it writes.
  std::size_t results() const {
    const bool has_none =
        (what == kind::reduce || what == kind::gather || what == kind::exclusive_scan) &&
        (rank == 0) == (what == kind::exclusive_scan);
    return has_none || what == kind::barrier ? 0 : outputs();
  }

  /// A result is the sum of the inputs of ranks `first` to `last` at `index`.
  struct origin {
    int first;
    int last;
    std::size_t index;
  };

  PLENUM_HOST_DEVICE origin origin_of(std::size_t i) const {
    const std::size_t mine = static_cast<std::size_t>(rank) * block();
    switch (what) {
      case kind::broadcast: return {0, 0, i};
      case kind::scatter: return {0, 0, mine + i};
      case kind::reduce_scatter: return {0, ranks - 1, mine + i};
      case kind::send_recv: return {previous(), previous(), i};
      case kind::halo: {
        const int from = i < count / 2 ? previous() : next();
        return {from, from, i};
      }
      case kind::inclusive_scan: return {0, rank, i};
      case kind::exclusive_scan: return {0, rank - 1, i};
      case kind::all_gather:
      case kind::gather:
      case kind::all_to_all:
      case kind::grouped_all_to_all: {
        const auto from = static_cast<int>(i / block());
        return {from, from,
                (what == kind::all_gather || what == kind::gather ? 0 : mine) + i % block()};
      }
      default: return {0, ranks - 1, i};
    }
  }

 private:
  std::size_t length(bool is_one_block) const {
    if (is_one_block) return block();
    const bool has_blocks = what >= kind::all_gather && what <= kind::grouped_all_to_all;
    return has_blocks ? block() * static_cast<std::size_t>(ranks) : room();
  }
};

}  // namespace bench
