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

/// Joins the ranks of a plan that have been read one by one, and checks that they fit.
class plan_linker {
 public:
  explicit plan_linker(plan_program& plan) : plan_(plan) {}

  void link() {
    pair_links();
    for_each_instruction(&plan_linker::note);
    for (const auto& [key, found] : tallies_) check_balance(key, found);
    for_each_instruction(&plan_linker::name_writers);
    for (int rank = 0; rank < plan_.ranks(); ++rank) fence_own_packets(rank);
    for (const auto& [rank, peer] : partners_) program(rank).partners.push_back(peer);
    for (const auto& [rank, peer] : mapped_) program(rank).mapped.push_back(peer);
    for (rank_program& next : plan_.programs) sum_up(next);
  }

 private:
  /// The rank and end that receive signals, and the passes of the operations, as a fraction.
  using tally_key = std::tuple<int, std::uint32_t, std::uint32_t, std::uint32_t>;

  struct tally {
    std::size_t count[2] = {};               // of signals, and of waits
    std::pair<int, std::size_t> example[2];  // a rank and an instruction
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
        program(rank).links[mine[k]].far_end = static_cast<int>(theirs->second[k]);
      }
    }
  }

  void note(int rank, std::size_t index) {
    const plan_instruction& next = program(rank).code[index];
    const bool moves = next.verb == plan_verb::move || next.verb == plan_verb::post;
    for (std::size_t i = 0; plan_operand& operand : operands_of(rank, next)) {
      const bool is_written = i++ >= next.sources;
      if (operand.rank != rank) partners_.insert({{rank, operand.rank}, {operand.rank, rank}});
      if (moves) note_data(rank, next, operand, is_written);
      if (next.verb == plan_verb::signal || next.verb == plan_verb::wait) {
        note_link(rank, index, operand);
      }
    }
    if (moves && !next.is_paired && next.sources > 1) {
      plan_.folds[static_cast<int>(next.fold)] = true;
    }
  }

  void note_data(int rank, const plan_instruction& next, const plan_operand& operand,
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

  void note_link(int rank, std::size_t index, plan_operand& link) {
    const plan_instruction& next = program(rank).code[index];
    link.other = program(rank).links[link.index].far_end;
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

  void name_writers(int rank, std::size_t index) {
    const plan_instruction& next = program(rank).code[index];
    for (plan_operand& source : operands_of(rank, next).first(next.packet_sources)) {
      const auto past = writers_.upper_bound({rank, source.index});
      const bool is_known = past != writers_.begin() && std::prev(past)->first.first == rank;
      source.other = is_known ? std::prev(past)->second : rank;
    }
  }

  /// Real plans hand a chunk to another block of the rank as packets, and let that overwrite the
  /// plain copy. The format does not order the two writes, but their authors count on it.
  void fence_own_packets(int rank) const {
    rank_program& mine = program(rank);
    bool hands_on = false;
    for (plan_instruction& next : mine.code) {
      const auto packets = mine.destinations_of(next).last(next.packet_destinations);
      next.is_fenced = packets.size() < next.destinations &&
                       std::ranges::count(packets, rank, &plan_operand::rank) != 0;
      hands_on = hands_on || next.is_fenced;
    }
    for (plan_instruction& next : mine.code) {
      const auto packets = mine.sources_of(next).first(next.packet_sources);
      next.is_fenced |= hands_on && std::ranges::count(packets, rank, &plan_operand::other) != 0;
    }
  }

  void sum_up(rank_program& mine) const {
    plan_.most_blocks = std::max(plan_.most_blocks, mine.blocks());
    plan_.most_links = std::max(plan_.most_links, mine.links.size());
    for (std::size_t block = 0; block < mine.blocks(); ++block) {
      const auto waits = std::count_if(
          mine.code.begin() + mine.block_starts[block],
          mine.code.begin() + mine.block_starts[block + 1], [](const plan_instruction& next) {
            return next.verb == plan_verb::wait || next.packet_sources != 0;
          });
      mine.waits = std::max(mine.waits, static_cast<std::size_t>(waits));
    }
  }

  plan_program& plan_;
  std::map<tally_key, tally> tallies_;
  std::map<std::pair<int, std::uint32_t>, int> writers_;
  std::set<std::pair<int, int>> partners_;
  std::set<std::pair<int, int>> mapped_;
};

}  // namespace plenum::detail
