#pragma once

#include <plenum/channel/detail/space_traits.hpp>
#include <plenum/channel/detail/window.hpp>
#include <plenum/detail/call/signature.hpp>
#include <plenum/detail/comm/rank.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/memory/region.hpp>
#include <plenum/plan/detail/exec/interpreter.hpp>
#include <plenum/plan/detail/ir/instruction.hpp>
#include <plenum/plan/detail/ir/program.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

namespace plenum::detail {

/// What a call of a plan needs of its workspace.
struct workspace_needs {
  std::uint64_t plan = 0;
  std::size_t cell_bytes = 0;
  std::size_t chunk_cells = 0;
  bool staging = false;

  bool is_like(const workspace_needs& other) const {
    return plan == other.plan && cell_bytes == other.cell_bytes;
  }
  bool covers(const workspace_needs& other) const {
    return is_like(other) && chunk_cells >= other.chunk_cells && (staging || !other.staging);
  }
};

/// The memory in which one rank runs one plan, for chunks up to some size.
class plan_workspace {
 public:
  /// All ranks construct it together.
  template <class Space>
  plan_workspace(space_traits<Space> space, rank_state& rank, rank_state& host,
                 const signature& subject, const plan_program& plan, const workspace_needs& room)
      : room_(room), memory_(space, rank, host, lay_out(plan, rank.rank(), subject)) {
    const rank_program& mine = plan.of(rank.rank());
    std::vector<plan_instruction> code = mine.code;
    for (plan_instruction& next : code) {
      const bool needs_no_port =
          next.verb == plan_verb::post &&
          rank.island().peer_table().in_my_island(mine.destinations_of(next)[0].rank);
      if (needs_no_port) next.verb = plan_verb::move;
    }

    std::vector<std::byte> image;
    const auto append = [&](const auto& list) {
      const auto bytes = std::as_bytes(std::span(list));
      image.insert(image.end(), bytes.begin(), bytes.end());
      return image.size() - bytes.size();
    };
    const std::size_t at[] = {append(code), append(mine.operands), append(mine.block_starts),
                              append(mine.partners)};
    image.resize(round_up(image.size(), cache_line));
    program_ = space.upload(rank, image);
    const std::byte* const start = program_.memory.get();
    job_.code = reinterpret_cast<const plan_instruction*>(start + at[0]);
    job_.operands = reinterpret_cast<const plan_operand*>(start + at[1]);
    job_.block_starts = reinterpret_cast<const std::uint32_t*>(start + at[2]);
    job_.partners = reinterpret_cast<const int*>(start + at[3]);
    job_.partner_count = mine.partners.size();

    job_.memory = memory_.view();
    job_.arrivals = job_.own_pair(mine.counters.size());
    job_.finished = job_.arrivals + 1;
    job_.epochs = job_.arrivals + 2;
  }

  const workspace_needs& room() const noexcept { return room_; }

  /// The fields of a job that are the same in every call.
  const plan_job& job() const noexcept { return job_; }

  bool is_in_graph = false;

 private:
  /// The end of the furthest operand of any rank in an area, for any chunk that fits.
  std::size_t bytes_of(const plan_program& plan, plan_area area) const {
    std::size_t cells = 0;
    for (const rank_program& mine : plan.programs) {
      for (const plan_instruction& next : mine.code) {
        for (const auto side : {mine.sources_of(next), mine.destinations_of(next)}) {
          for (const plan_operand& operand : side) {
            if (operand.area == area) cells = std::max(cells, end_of(next, operand));
          }
        }
      }
    }
    return round_up(cells * room_.cell_bytes, granule());
  }

  std::size_t end_of(const plan_instruction& next, const plan_operand& operand) const {
    const plan_instruction whole{.chunks = next.chunks};
    const cell_range range = whole.locate(operand, room_.chunk_cells, 0);
    const bool wraps = operand.slot != 0 && next.window != 0 && next.shares == 1;
    return range.first +
           (wraps ? lesser(range.length, std::size_t{operand.slot} + next.window) : range.length);
  }

  /// The alignment of the areas, which suits any element.
  std::size_t granule() const {
    const std::size_t lowest_bit = room_.cell_bytes & (~room_.cell_bytes + 1);
    return std::max<std::size_t>(lowest_bit, 256);
  }

  one_sided_window::spec lay_out(const plan_program& plan, int rank, const signature& subject) {
    const std::size_t scratch = bytes_of(plan, plan_area::scratch);
    const std::size_t packets = 2 * bytes_of(plan, plan_area::packets);
    job_.second_scratch = plan.doubles_scratch ? scratch : 0;
    job_.second_packets = plan.doubles_scratch ? packets : 0;
    job_.packet_words = (packets + job_.second_packets) / sizeof(packet);
    job_.memory.ranks = plan.ranks();

    const std::size_t chunk = room_.staging ? room_.chunk_cells * room_.cell_bytes : 0;
    const auto staged = [&](plan_area buffer, std::size_t chunks) {
      return plan.start_of(buffer, 0).area == buffer ? round_up(chunks * chunk, granule()) : 0;
    };
    const std::size_t input = scratch + job_.second_scratch;
    const std::size_t output = input + staged(plan_area::input, plan.input_chunks);
    const std::size_t counters = job_.word_of(plan.most_links);
    std::ranges::copy(std::array{input, output, std::size_t{0}, counters * sizeof(packet)},
                      job_.area_starts);

    const rank_program& mine = plan.of(rank);
    std::vector<packet> own(mine.counters.size() * window_view::stride + 2 + mine.blocks());
    for (std::size_t i = 0; i < mine.counters.size(); ++i) {
      own[i * window_view::stride] = mine.counters[i];
    }
    return {subject, output + staged(plan_area::output, plan.output_chunks),
            counters + job_.packet_words, std::move(own), mine.partners};
  }

  workspace_needs room_;
  plan_job job_;
  one_sided_window memory_;
  region program_;
};

/// The plan workspaces of one rank. All ranks make the same calls, and so have matching workspaces.
class plan_workspaces {
 public:
  static plan_workspaces& of(rank_state& rank) {
    if (!rank.workspaces()) rank.workspaces() = std::make_shared<plan_workspaces>();
    return *rank.workspaces();
  }

  plan_workspace* find(const workspace_needs& needs) const {
    const auto found = std::find_if(all_.rbegin(), all_.rend(),
                                    [&](const auto& next) { return next->room().covers(needs); });
    return found == all_.rend() ? nullptr : found->get();
  }

  /// The size of a new workspace for `needs`. It at least doubles, so that growing calls rarely
  /// allocate.
  workspace_needs room_for(workspace_needs needs) const {
    std::size_t outgrown = 0;
    for (const std::unique_ptr<plan_workspace>& next : all_) {
      if (!next->room().is_like(needs)) continue;
      outgrown = std::max(outgrown, next->room().chunk_cells);
      needs.staging = needs.staging || next->room().staging;
    }
    needs.chunk_cells =
        needs.chunk_cells <= outgrown ? outgrown : std::max(needs.chunk_cells, 2 * outgrown);
    return needs;
  }

  /// Frees the workspaces that one of size `room` replaces, unless a captured graph may use them.
  void free_replaced_by(const workspace_needs& room) {
    std::erase_if(all_, [&](const std::unique_ptr<plan_workspace>& next) {
      return room.covers(next->room()) && !next->is_in_graph;
    });
  }

  void add(std::unique_ptr<plan_workspace> made) { all_.push_back(std::move(made)); }

 private:
  std::vector<std::unique_ptr<plan_workspace>> all_;
};

}  // namespace plenum::detail
