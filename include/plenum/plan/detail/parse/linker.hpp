#pragma once

#include <plenum/core/error.hpp>
#include <plenum/plan/detail/ir/instruction.hpp>
#include <plenum/plan/detail/ir/program.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <map>
#include <numeric>
#include <set>
#include <span>
#include <tuple>
#include <utility>
#include <vector>

namespace plenum::detail {

/// Connects the programs of all ranks after each has been read: pairs the ends of links, checks
/// that signals and waits balance, and gathers the facts that the executor needs about the whole
/// plan.
class plan_linker {
 public:
  explicit plan_linker(plan_program& plan) : plan_(plan) {}

  void link() {
    pair_links();
    for_each_instruction(&plan_linker::record);
    for (const auto& [key, found] : tallies_) check_balance(key, found);
    for_each_instruction(&plan_linker::find_packet_writers);
    for (int rank = 0; rank < plan_.ranks(); ++rank) fence_own_packets(rank);
    for (const auto& [rank, peer] : partners_) program(rank).partners.push_back(peer);
    for (const auto& [rank, peer] : mapped_) program(rank).mapped.push_back(peer);
    for (rank_program& next : plan_.programs) summarize(next);
  }

 private:
  /// Signals and waits must balance for each key: the receiving rank, its end of the link, and the
  /// ratio `loop_chunks / window` in lowest terms, which determines how often a pipeline repeats.
  using tally_key = std::tuple<int, std::uint32_t, std::uint32_t, std::uint32_t>;

  struct tally {
    std::size_t count[2] = {};               ///< Signals, then waits.
    std::pair<int, std::size_t> example[2];  ///< A rank and an instruction, for the error message.
  };

  rank_program& program(int rank) const { return plan_.programs[static_cast<std::size_t>(rank)]; }

  void for_each_instruction(void (plan_linker::*visit)(int, std::size_t)) {
    for (int rank = 0; rank < plan_.ranks(); ++rank) {
      for (std::size_t i = 0; i < program(rank).code.size(); ++i) (this->*visit)(rank, i);
    }
  }

  std::span<plan_operand> operands_of(int rank, const plan_instruction& next) const {
    return std::span(program(rank).operands)
        .subspan(next.operands, std::size_t{next.sources} + next.destinations);
  }

  /// Pairs a rank's k-th channel to a peer with the peer's k-th channel back, of the same type.
  void pair_links() {
    std::map<std::tuple<int, int, bool>, std::vector<std::size_t>> ends;
    for (int rank = 0; rank < plan_.ranks(); ++rank) {
      for (std::size_t end = 0; const link_end& next : program(rank).links) {
        ends[{rank, next.peer, next.is_port}].push_back(end++);
      }
    }
    for (const auto& [key, mine] : ends) {
      const auto [rank, peer, is_port] = key;
      const auto theirs = ends.find({peer, rank, is_port});
      const std::size_t paired = theirs == ends.end() ? 0 : theirs->second.size();
      for (std::size_t k = 0; k < std::min(paired, mine.size()); ++k) {
        program(rank).links[mine[k]].peer_end = static_cast<int>(theirs->second[k]);
      }
    }
  }

  void record(int rank, std::size_t index) {
    const plan_instruction& next = program(rank).code[index];
    const bool moves = next.verb == plan_verb::move || next.verb == plan_verb::post;
    for (std::size_t i = 0; plan_operand& operand : operands_of(rank, next)) {
      const bool is_written = i++ >= next.sources;
      if (operand.rank != rank) partners_.insert({{rank, operand.rank}, {operand.rank, rank}});
      if (moves) record_data(rank, next, operand, is_written);
      if (next.verb == plan_verb::signal || next.verb == plan_verb::wait) {
        record_link(rank, index, operand);
      }
    }
    if (moves && !next.is_paired && next.sources > 1) {
      plan_.folds[static_cast<int>(next.fold)] = true;
    }
  }

  void record_data(int rank, const plan_instruction& next, const plan_operand& operand,
                   bool is_written) {
    const bool is_remote = operand.rank != rank;
    if (is_remote) program(rank).remote_chunks += static_cast<double>(next.chunks) / next.shares;
    if (is_remote && next.verb == plan_verb::move) mapped_.insert({rank, operand.rank});
    if (operand.area == plan_area::packets) {
      plan_.has_packets = true;
      if (is_written) writers_[{operand.rank, operand.index}] = rank;
    } else if (operand.area != plan_area::scratch) {
      plan_.shares_buffers |= is_remote || next.verb == plan_verb::post;
      plan_.writes_input |= is_written && operand.area == plan_area::input && !plan_.is_in_place;
    } else if (operand.slot != 0 && next.window == 0) {
      plan_.most_cells = std::min<std::size_t>(plan_.most_cells, operand.slot);
    }
  }

  void record_link(int rank, std::size_t index, plan_operand& link) {
    const plan_instruction& next = program(rank).code[index];
    link.other = program(rank).links[link.index].peer_end;
    if (link.other < 0) {
      throw_invalid_argument(plan_.source, ": ", plan_.place_of(rank, index), ": rank ", link.rank,
                             " lists too few such channels to rank ", rank,
                             " for this one to have another end");
    }
    const bool waits = next.verb == plan_verb::wait;
    const std::uint32_t common = std::max(std::gcd(next.loop_chunks, next.window), 1U);
    tally& found =
        tallies_[{waits ? rank : link.rank, waits ? link.index : static_cast<unsigned>(link.other),
                  next.loop_chunks / common, next.window / common}];
    ++found.count[waits ? 1 : 0];
    found.example[waits ? 1 : 0] = {rank, index};
  }

  void check_balance(const tally_key& key, const tally& found) const {
    const auto [signals, waits] = found.count;
    if (signals == waits) return;
    const auto [receiver, end, chunks, window] = key;
    const auto [rank, index] = found.example[waits > signals ? 1 : 0];
    throw_invalid_argument(plan_.source, ": ", plan_.place_of(rank, index), ": unpaired ",
                           waits > signals ? "wait" : "signal", "; on this link",
                           window == 0 ? "" : " and in pipelines of this length,", " rank ",
                           program(receiver).links[end].peer, " sends ", signals,
                           " signals, and rank ", receiver, " waits for ", waits);
  }

  /// Records which rank writes each packet source, so that a timeout can name the late rank.
  void find_packet_writers(int rank, std::size_t index) {
    const plan_instruction& next = program(rank).code[index];
    for (plan_operand& source : operands_of(rank, next).first(next.packet_sources)) {
      const auto past = writers_.upper_bound({rank, source.index});
      const bool is_known = past != writers_.begin() && std::prev(past)->first.first == rank;
      source.other = is_known ? std::prev(past)->second : rank;
    }
  }

  /// Some MSCCL++ plans write a chunk both plainly and as packets for another block of the same
  /// rank, which then overwrites the plain copy. The format does not order the two plain writes,
  /// but those plans rely on the order, so the writer and the reader of such packets get a fence.
  void fence_own_packets(int rank) const {
    rank_program& local = program(rank);
    bool has_fenced_write = false;
    for (plan_instruction& next : local.code) {
      const auto packets = local.destinations_of(next).last(next.packet_destinations);
      next.is_fenced = packets.size() < next.destinations &&
                       std::ranges::count(packets, rank, &plan_operand::rank) != 0;
      has_fenced_write = has_fenced_write || next.is_fenced;
    }
    for (plan_instruction& next : local.code) {
      const auto packets = local.sources_of(next).first(next.packet_sources);
      next.is_fenced |=
          has_fenced_write && std::ranges::count(packets, rank, &plan_operand::other) != 0;
    }
  }

  void summarize(rank_program& local) const {
    plan_.most_blocks = std::max(plan_.most_blocks, local.blocks());
    plan_.most_links = std::max(plan_.most_links, local.links.size());
    for (std::size_t block = 0; block < local.blocks(); ++block) {
      const auto waits = std::count_if(
          local.code.begin() + local.block_starts[block],
          local.code.begin() + local.block_starts[block + 1], [](const plan_instruction& next) {
            return next.verb == plan_verb::wait || next.packet_sources != 0;
          });
      local.waits = std::max(local.waits, static_cast<std::size_t>(waits));
    }
  }

  plan_program& plan_;
  std::map<tally_key, tally> tallies_;
  std::map<std::pair<int, std::uint32_t>, int> writers_;
  std::set<std::pair<int, int>> partners_;
  std::set<std::pair<int, int>> mapped_;
};

}  // namespace plenum::detail
