#pragma once

#include <plenum/core/error.hpp>
#include <plenum/core/gpu_path.hpp>
#include <plenum/detail/topology/gpu_topology.hpp>
#include <plenum/detail/topology/pci_location.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

namespace plenum::detail {

/// What a rank has found out about its GPU. Ranks send these to each other.
struct gpu_report {
  static constexpr std::size_t most_gpus = 64;

  /// What it can do with another GPU.
  enum ability : std::uint8_t {
    access = 1,   ///< Load and store its memory, as far as is known.
    atomics = 2,  ///< Do so atomically.
    nvlink = 4,
    unsure = 8,  ///< Nothing tells whether there is NVLink.
  };

  pci_location place;
  unsigned nvlinks = 0;               ///< 0 if unknown.
  gpu_path limit = gpu_path::pxb;     ///< The farthest peer access that the user allows.
  std::uint8_t with[most_gpus] = {};  ///< For each GPU, in the order of their first ranks.
};

/// Works out the links of an island from the reports of all its ranks. It is a pure function, so
/// that tests can describe machines that they do not have.
class gpu_links {
 public:
  /// `gpus` is as in `topology`. There are several, but at most `gpu_report::most_gpus`.
  gpu_links(const std::vector<int>& gpus, std::span<const gpu_report> reports) : reports_(reports) {
    for (std::size_t rank = 0; rank < gpus.size(); ++rank) {
      const auto first = static_cast<std::size_t>(gpus[rank]);
      numbers_.push_back(first == rank ? count_++ : numbers_[first]);
      limit_ = std::min(limit_, reports[rank].limit);
    }
  }

  gpu_path path(std::size_t a, std::size_t b) const {
    if (numbers_[a] == numbers_[b]) return gpu_path::loc;
    if (both(a, b, gpu_report::nvlink)) return gpu_path::nvl;
    return reports_[a].place.path_to(reports_[b].place);
  }

  /// Whether rank `a` is to use the GPU memory of rank `b`.
  bool allows_access(std::size_t a, std::size_t b) const {
    return path(a, b) == gpu_path::loc || (path(a, b) <= limit_ && both(a, b, gpu_report::access));
  }

  /// Fills in all that depends on the links. `members` names the ranks in texts.
  void apply(topology& machine, const std::vector<int>& members) const {
    machine.nvlinks = std::ranges::min(reports_, {}, &gpu_report::nvlinks).nvlinks;
    for (std::size_t a = 0; a < size(); ++a) {
      for (std::size_t b = 0; b < a; ++b) {
        if (path(a, b) == gpu_path::loc) continue;
        machine.farthest = std::max(machine.farthest, path(a, b));
        machine.peer_atomics = machine.peer_atomics && both(a, b, gpu_report::atomics);
        if (!machine.peer_access || allows_access(a, b)) continue;
        machine.peer_access = false;
        machine.no_access_reason =
            concat("the GPUs of ranks ", members[b], " and ", members[a], why_no_access(a, b));
      }
    }
    if (!needs_ring()) return;
    const std::vector<std::size_t> order = ring_order();
    for (std::size_t last = order.back(); const std::size_t rank : order) {
      machine.ring.push_back(
          {static_cast<int>(rank), allows_access(std::exchange(last, rank), rank)});
    }
  }

  /// The way from `rank` to each other rank, for `describe()`.
  std::string describe(std::size_t rank, const std::vector<int>& members) const {
    const gpu_report& mine = reports_[rank];
    std::string text = "this rank's GPU";
    if (mine.place.numa_node >= 0) text += concat(", on NUMA node ", mine.place.numa_node, ",");
    if (mine.nvlinks != 0) text += concat(" has ", mine.nvlinks, " NVLinks, and");
    const char* separator = " reaches rank ";
    for (std::size_t peer = 0; peer < size(); ++peer) {
      if (peer == rank) continue;
      const bool is_sure = !either(rank, peer, gpu_report::unsure);
      text += concat(std::exchange(separator, ", "), members[peer], " by ",
                     is_sure ? name_path(path(rank, peer)) : "an unknown link");
    }
    return text + "\n";
  }

 private:
  std::size_t size() const { return numbers_.size(); }

  bool has(std::size_t a, std::size_t b, int any_of) const {
    return (reports_[a].with[numbers_[b]] & any_of) != 0;
  }
  bool both(std::size_t a, std::size_t b, int any_of) const {
    return has(a, b, any_of) && has(b, a, any_of);
  }
  bool either(std::size_t a, std::size_t b, int any_of) const {
    return has(a, b, any_of) || has(b, a, any_of);
  }

  std::string why_no_access(std::size_t a, std::size_t b) const {
    if (!both(a, b, gpu_report::access)) return " have no peer access";
    return concat(" are ", name_path(path(a, b)), " apart, and peer access is limited to ",
                  name_path(limit_), "; PLENUM_PEER_ACCESS=", name_path(path(a, b)), " allows it",
                  either(a, b, gpu_report::unsure)
                      ? ", and with NVML or all GPUs visible, NVLink would be found"
                      : "");
  }

  /// Whether some link has two GPUs or more on each side. Ranks that all write to each other would
  /// load it more than a ring does.
  bool needs_ring() const {
    if (count_ != size() || size() > topology::most_ring_ranks) return false;
    for (std::size_t a = 0; a < size(); ++a) {
      for (std::size_t b = 0; b < size(); ++b) {
        std::size_t near = 0;
        for (std::size_t c = 0; c < size(); ++c) near += path(a, c) <= path(a, b) ? 1U : 0U;
        if (near >= 2 && near + 2 <= size()) return true;
      }
    }
    return false;
  }

  /// Always going on to the nearest GPU that is left crosses each link of a tree once each way.
  std::vector<std::size_t> ring_order() const {
    std::vector<std::size_t> order(size());
    std::iota(order.begin(), order.end(), std::size_t{0});
    for (auto last = order.begin(); last + 1 != order.end(); ++last) {
      const auto distance = [&](std::size_t next) {
        const std::string_view from = reports_[*last].place.bridges;
        const auto shared =
            std::ranges::mismatch(from, std::string_view(reports_[next].place.bridges));
        return std::tuple(path(*last, next), std::count(shared.in1, from.end(), '/'), next);
      };
      std::iter_swap(last + 1, std::ranges::min_element(last + 1, order.end(), {}, distance));
    }
    return order;
  }

  std::span<const gpu_report> reports_;
  std::vector<std::size_t> numbers_;  ///< Of each rank's GPU.
  std::size_t count_ = 0;
  gpu_path limit_ = gpu_path::sys;
};

}  // namespace plenum::detail
