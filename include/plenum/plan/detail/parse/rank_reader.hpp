#pragma once

#include <plenum/detail/util/bytes.hpp>
#include <plenum/plan/detail/ir/instruction.hpp>
#include <plenum/plan/detail/ir/program.hpp>
#include <plenum/plan/detail/parse/document.hpp>
#include <plenum/plan/detail/parse/forms.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

namespace plenum::detail {

/// Lowers one entry of `gpus` to instructions. The plan's top-level settings and the chunk counts
/// of all ranks must have been read already.
class rank_reader {
 public:
  /// `pool_bytes` is the size of the scratch pool with `reuse_resources`, and otherwise 0.
  rank_reader(plan_program& plan, int rank, std::size_t pool_bytes)
      : plan_(plan),
        program_(plan.programs[static_cast<std::size_t>(rank)]),
        rank_(rank),
        pool_bytes_(pool_bytes) {}

  void read(const plan_node& gpu) {
    read_channels(gpu);
    gpu.each("remote_buffers", plan_limits::counters, [&](const plan_node& next, std::size_t) {
      remote_buffers_.push_back({rank_in(next["rank"]), area_in(next["type"])});
    });
    if (gpu.has("semaphores")) {
      semaphores_ = gpu.each("semaphores", plan_limits::counters, [&](const plan_node& next, auto) {
        program_.counters.push_back(next["init_value"].number(0, UINT32_MAX));
      });
    }
    gpu.each("threadblocks", plan_limits::blocks, [&](const plan_node& block, std::size_t number) {
      block["id"].number(number, number);
      read_block_lists(block);
      block.each("ops", SIZE_MAX, [&](const plan_node& op, std::size_t index) {
        origin_ = {{}, number, index};
        op["name"].text() == "pipeline" ? read_pipeline(op) : read_operation(op);
      });
      program_.block_starts.push_back(static_cast<std::uint32_t>(program_.code.size()));
    });
    // Even a rank with no work needs one block, to take part in the handshake of each call.
    if (program_.blocks() == 0) program_.block_starts.push_back(0);
  }

 private:
  enum channel_kind : std::uint8_t { memory, port, by_switch, none };
  static constexpr std::string_view channel_names[] = {"memory", "port", "switch", "none"};
  static constexpr auto most_operands = static_cast<std::size_t>(plan_instruction::most_operands);

  struct buffer_of_rank {
    int rank;
    plan_area area;
  };
  using operand_list = std::vector<plan_operand>;

  static std::size_t kind_in(const plan_node& node, std::size_t kinds) {
    return node.choice(std::span(channel_names).first(kinds));
  }
  static plan_area area_in(const plan_node& node) {
    return static_cast<plan_area>(node.choice(buffer_names));
  }
  int rank_in(const plan_node& node) const {
    return static_cast<int>(node.index(plan_.programs.size(), "ranks"));
  }

  void read_channels(const plan_node& gpu) {
    gpu.each("channels", plan_limits::counters, [&](const plan_node& entry, std::size_t) {
      const std::size_t kind = kind_in(entry["channel_type"], 3);
      if (kind == by_switch) return read_groups(entry);
      entry.each("connected_to", plan_limits::counters - program_.links.size(),
                 [&](const plan_node& peer, std::size_t) {
                   channels_[kind].push_back(program_.links.size());
                   program_.links.push_back({rank_in(peer), kind == port});
                 });
    });
    program_.counters.resize(program_.links.size());
  }

  void read_groups(const plan_node& entry) {
    const plan_area area = area_in(entry["buffer_type"]);
    entry.each("rank_groups", SIZE_MAX, [&](const plan_node& group, std::size_t) {
      channels_[by_switch].push_back(groups_.size());
      std::vector<buffer_of_rank>& members = groups_.emplace_back();
      const auto has = [&](int rank) {
        return std::ranges::count(members, rank, &buffer_of_rank::rank) != 0;
      };
      group.each("ranks", most_operands, [&](const plan_node& member, std::size_t) {
        if (has(rank_in(member))) member.fail("this rank is in the group twice");
        members.push_back({rank_in(member), area});
      });
      if (!has(rank_)) group.fail("rank ", rank_, " is not in its own group");
    });
  }

  void read_block_lists(const plan_node& block) {
    block_channels_ = {};
    block_buffers_ = {};
    block.each("channels", SIZE_MAX, [&](const plan_node& entry, std::size_t) {
      const std::size_t kind = kind_in(entry["channel_type"], 3);
      entry.each("channel_ids", SIZE_MAX, [&](const plan_node& id, std::size_t) {
        block_channels_[kind].push_back(pick(channels_[kind], id, "such channels of the rank"));
      });
    });
    if (!block.has("remote_buffer_refs")) return;
    block.each("remote_buffer_refs", SIZE_MAX, [&](const plan_node& entry, std::size_t) {
      const std::size_t kind = kind_in(entry["access_channel_type"], 2);
      entry.each("remote_buffer_ids", SIZE_MAX, [&](const plan_node& id, std::size_t) {
        block_buffers_[kind].push_back(pick(remote_buffers_, id, "remote buffers of the rank"));
      });
    });
  }

  template <class T>
  static const T& pick(const std::vector<T>& all, const plan_node& id, std::string_view things) {
    return all[id.index(all.size(), things)];
  }

  void read_pipeline(const plan_node& op) {
    const plan_node context = op["iter_context"];
    const std::uint64_t unit = context["unit_size"].number(1, plan_limits::unit_bytes);
    if (unit % plan_.alignment != 0) {
      context["unit_size"].fail("this must be a multiple of buffer_alignment, ", plan_.alignment);
    }
    base_.window = static_cast<std::uint32_t>(unit / plan_.alignment);
    base_.loop_chunks =
        static_cast<std::uint32_t>(context["num_chunks"].number(1, plan_limits::chunks));
    const std::size_t first = program_.code.size();
    op.each("ops", SIZE_MAX, [&](const plan_node& inner, std::size_t index) {
      if (inner["name"].text() == "pipeline") inner.fail("pipelines do not nest");
      origin_.inner = static_cast<int>(index);
      read_operation(inner);
    });
    if (program_.code.size() != first) {
      program_.code.back().loop_length = static_cast<std::uint32_t>(program_.code.size() - first);
    }
    base_ = {};
  }

  void read_operation(const plan_node& op) {
    const std::string_view name = op["name"].text();
    if (name == "nop") return;  // A block synchronizes after every instruction anyway.
    const std::size_t kind =
        op.has("channel_type") ? kind_in(op["channel_type"], 4) : std::size_t{none};
    for (const counter_form& form : counter_forms) {
      origin_.name = form.name;
      if (form.name == name) return read_counters(op, form.verb, kind);
    }
    bool is_known = false;
    for (const data_form& form : data_forms) {
      origin_.name = form.name;
      if (form.name != name) continue;
      is_known = true;
      if (kind == none || form.channel == "none" || form.channel == channel_names[kind]) {
        return read_data(op, form);
      }
    }
    if (is_known) op["channel_type"].fail(name, " does not go over such a channel");
    op["name"].fail(op["name"].shown(), " is no operation",
                    name == "glre" ? " of a finished plan; fuse it with a store into glres" : "");
  }

  operand_list links_in(const plan_node& op, std::size_t kind) const {
    operand_list links;
    op.each("channel_ids", most_operands, [&](const plan_node& id, std::size_t) {
      const std::size_t end = pick(block_channels_[kind], id, "such channels of the block");
      links.push_back({.rank = program_.links[end].peer, .index = static_cast<std::uint32_t>(end)});
    });
    return links;
  }

  void read_counters(const plan_node& op, plan_verb verb, std::size_t kind) {
    operand_list counters;
    if (verb == plan_verb::barrier) {
      const std::uint64_t blocks = op["num_threadblocks"].number(1, plan_limits::blocks);
      const auto [known, is_new] = barriers_.try_emplace(
          {op["barrier_id"].number(0, UINT32_MAX), blocks}, program_.counters.size());
      if (is_new) program_.counters.push_back(0);
      counters.push_back(
          {.rank = rank_, .index = known->second, .other = static_cast<int>(blocks)});
    } else if (verb == plan_verb::acquire || verb == plan_verb::release) {
      op.each("semaphore_ids", most_operands, [&](const plan_node& id, std::size_t) {
        const std::size_t counter = program_.links.size() + id.index(semaphores_, "semaphores");
        counters.push_back({.rank = rank_, .index = static_cast<std::uint32_t>(counter)});
      });
    } else {
      if (kind > port || (verb == plan_verb::flush && kind != port)) {
        op["channel_type"].fail(origin_.name, " does not go over such a channel");
      }
      counters = links_in(op, kind);
    }
    emit(base_, verb, counters, {});
  }

  void read_data(const plan_node& op, const data_form& form) {
    plan_instruction made = base_;
    operand_list sources = read_operands(op, "src_buff", form, made);
    operand_list destinations = read_operands(op, "dst_buff", form, made);
    made.is_paired = form.kind == data_form::action::pairs;
    if (made.is_paired && sources.size() != destinations.size()) {
      op.fail(form.name, " needs as many sources as destinations");
    }
    if (op.has("tbg_info")) {
      const plan_node group = op["tbg_info"];
      made.shares = static_cast<std::uint32_t>(group["tbg_size"].number(1, plan_limits::blocks));
      made.share =
          static_cast<std::uint32_t>(group["tb_id"].index(made.shares, "blocks of the group"));
    }
    if (form.kind == data_form::action::folds) {
      if (op.has("reduce_op")) {
        made.fold = static_cast<plan_fold>(op["reduce_op"].choice(fold_names));
      }
      // The format lists the plain source before the packets, but it is reduced last.
      if (is_packets(sources.back())) std::ranges::rotate(sources, sources.begin() + 1);
    }
    if (form.channel != "port") return emit(made, plan_verb::move, sources, destinations);

    const operand_list links = links_in(op, port);
    if (links.size() != destinations.size()) {
      op.fail(form.name, " needs a channel for each destination");
    }
    // A move with no destination waits for the packets to arrive before the port reads them.
    if (!made.is_paired) emit(made, plan_verb::move, sources, {});
    for (std::size_t i = 0; i < links.size(); ++i) {
      if (links[i].rank != destinations[i].rank) {
        op.fail("channel_ids[", i, "] leads to rank ", links[i].rank, ", but dst_buff[", i,
                "] is on rank ", destinations[i].rank);
      }
      destinations[i].other = static_cast<int>(links[i].index);
      emit(made, plan_verb::post, {sources[made.is_paired ? i : 0]}, {destinations[i]});
      if (form.then != data_form::suffix::none) emit(base_, plan_verb::signal, {links[i]}, {});
    }
    if (form.then == data_form::suffix::signal_and_flush) emit(base_, plan_verb::flush, links, {});
  }

  operand_list read_operands(const plan_node& op, std::string_view key, const data_form& form,
                             plan_instruction& made) const {
    const operand_pattern pattern = key == "src_buff" ? form.sources : form.destinations;
    if (!pattern.allows(op[key].length(most_operands))) {
      op[key].fail(form.name, " takes ", pattern.repeats() ? "at least " : "", pattern.least(),
                   " here");
    }
    operand_list all;
    op.each(key, most_operands, [&](const plan_node& operand, std::size_t index) {
      const std::uint64_t chunks = operand["size"].number(1, plan_limits::chunks);
      if (made.chunks != 0 && made.chunks != chunks) {
        operand["size"].fail("the operands of an operation have one size, here ", made.chunks);
      }
      made.chunks = static_cast<std::uint32_t>(chunks);
      const char letter = pattern.at(index);
      for (const buffer_of_rank buffer : buffers_in(operand, letter, form)) {
        all.push_back(locate(operand, buffer, letter >= 'a', made));
      }
    });
    return all;
  }

  std::vector<buffer_of_rank> buffers_in(const plan_node& operand, char letter,
                                         const data_form& form) const {
    if (letter == 'L' || letter == 'l') return {{rank_, area_in(operand["type"])}};
    if (letter == 'R' || letter == 'r') {
      return {pick(block_buffers_[form.channel == "port" ? port : memory], operand["buffer_id"],
                   "such remote buffers of the block")};
    }
    return groups_[pick(block_channels_[by_switch], operand["switch_channel_id"],
                        "switch channels of the block")];
  }

  plan_operand locate(const plan_node& operand, buffer_of_rank buffer, bool as_packets,
                      const plan_instruction& made) const {
    const std::uint32_t counts[] = {plan_.input_chunks, plan_.output_chunks,
                                    plan_.of(buffer.rank).scratch_chunks};
    const auto area = static_cast<std::size_t>(buffer.area);
    const auto index = static_cast<std::uint32_t>(operand["index"].number(0, plan_limits::chunks));
    if (index + made.chunks > counts[area]) {
      operand.fail("this ends at chunk ", index + made.chunks, ", but buffer \"",
                   buffer_names[area], "\" of rank ", buffer.rank, " has ", counts[area]);
    }
    if (as_packets) {
      if (buffer.area != plan_area::scratch) operand.fail("packets live in scratch only");
      if (made.window != 0) operand.fail("packets do not belong in a pipeline");
      return {buffer.rank, plan_area::packets, index};
    }
    if (buffer.area == plan_area::scratch) {
      const std::size_t slot = ceil_div(ceil_div(pool_bytes_, counts[area]), plan_.alignment);
      return {buffer.rank, buffer.area, index, static_cast<std::uint32_t>(slot)};
    }
    plan_operand start = plan_.start_of(buffer.area, buffer.rank);
    start.index += index;
    return start;
  }

  static bool is_packets(const plan_operand& next) { return next.area == plan_area::packets; }

  void emit(plan_instruction made, plan_verb verb, const operand_list& sources,
            const operand_list& destinations) {
    made.verb = verb;
    made.operands = static_cast<std::uint32_t>(program_.operands.size());
    made.sources = static_cast<std::uint8_t>(sources.size());
    made.destinations = static_cast<std::uint8_t>(destinations.size());
    made.packet_sources = static_cast<std::uint8_t>(std::ranges::count_if(sources, is_packets));
    made.packet_destinations =
        static_cast<std::uint8_t>(std::ranges::count_if(destinations, is_packets));
    program_.operands.insert(program_.operands.end(), sources.begin(), sources.end());
    program_.operands.insert(program_.operands.end(), destinations.begin(), destinations.end());
    program_.code.push_back(made);
    program_.origins.push_back(origin_);
  }

  const plan_program& plan_;
  rank_program& program_;
  int rank_;
  std::size_t pool_bytes_;

  // For each type of channel: indices into `program_.links`, or for switches into `groups_`.
  std::array<std::vector<std::size_t>, 3> channels_;
  std::array<std::vector<std::size_t>, 3> block_channels_;
  std::vector<std::vector<buffer_of_rank>> groups_;
  std::vector<buffer_of_rank> remote_buffers_;
  std::array<std::vector<buffer_of_rank>, 2> block_buffers_;
  std::size_t semaphores_ = 0;
  std::map<std::pair<std::uint64_t, std::uint64_t>, std::uint32_t> barriers_;

  plan_instruction base_;  ///< The fields common to all instructions of the current pipeline.
  plan_origin origin_;
};

}  // namespace plenum::detail
