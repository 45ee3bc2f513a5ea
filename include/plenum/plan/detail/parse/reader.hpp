#pragma once

#include <plenum/detail/util/bytes.hpp>
#include <plenum/detail/util/text.hpp>
#include <plenum/plan/detail/ir/program.hpp>
#include <plenum/plan/detail/parse/document.hpp>
#include <plenum/plan/detail/parse/linker.hpp>
#include <plenum/plan/detail/parse/rank_reader.hpp>

#include <nlohmann/json.hpp>

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace plenum::detail {

/// Reads each rank's chunk counts. If the input or output count is 0, it is derived from the other.
inline void read_chunks(const plan_node& root, plan_program& plan) {
  plan.programs.resize(root["gpus"].length(plan_limits::ranks));
  if (plan.programs.empty()) root["gpus"].fail("a plan needs at least one rank");
  root.each("gpus", plan_limits::ranks, [&](const plan_node& gpu, std::size_t rank) {
    if (gpu.has("inputChunks")) {
      gpu.fail(
          "\"inputChunks\" is of the dialect of MSCCL++ 0.7 and before; generate the plan again "
          "with a later version");
    }
    gpu["id"].number(rank, rank);
    const auto count = [&](std::string_view key, std::uint32_t& agreed, bool is_first) {
      agreed = static_cast<std::uint32_t>(is_first ? gpu[key].number(0, plan_limits::chunks)
                                                   : gpu[key].number(agreed, agreed));
    };
    count("input_chunks", plan.input_chunks, rank == 0);
    count("output_chunks", plan.output_chunks, rank == 0);
    count("scratch_chunks", plan.programs[rank].scratch_chunks, true);
  });

  const plan_node gpus = root["gpus"];
  if (plan.input_chunks + plan.output_chunks == 0) {
    gpus.fail("input_chunks and output_chunks are both 0");
  }
  if (!plan.collective.is_known()) return;
  const std::size_t part = plan.input_chunks != 0 ? plan.input_chunks / plan.input_parts()
                                                  : plan.output_chunks / plan.output_parts();
  const auto fits = [&](std::uint32_t chunks, std::size_t parts) {
    return (chunks == 0 || chunks == part * parts) && part * parts <= plan_limits::chunks;
  };
  if (!fits(plan.input_chunks, plan.input_parts()) ||
      !fits(plan.output_chunks, plan.output_parts())) {
    plan.shape_error =
        concat(plan.input_chunks, " input_chunks and ", plan.output_chunks,
               " output_chunks do not suit ", plan.collective.name, " on ", plan.ranks(), " ranks");
    if (plan.collective_name == plan.collective.name) gpus.fail(plan.shape_error);
    // The format treats any other spelling as a custom collective, so the plan is valid and must
    // load. `verify` reports the mismatch.
    plan.collective = {};
    return;
  }
  plan.input_chunks = static_cast<std::uint32_t>(part * plan.input_parts());
  plan.output_chunks = static_cast<std::uint32_t>(part * plan.output_parts());
}

/// Parses a plan, and makes every check that does not require executing it.
inline plan_program read_plan(std::string_view text, std::string_view source) {
  const nlohmann::json document = parse_document(text, source);
  const plan_node root(document, source);
  const auto is_set = [&](std::string_view key) { return root.has(key) && root[key].flag(); };

  plan_program plan;
  plan.source = source;
  plan.name = root["name"].text();
  plan.collective_name = root["collective"].text();
  plan.collective = plan_collective::named(plan.collective_name);
  read_chunks(root, plan);
  root["protocol"].text();
  plan.is_in_place = root["inplace"].flag();
  plan.doubles_scratch = is_set("use_double_scratch_buffer");
  plan.alignment = root.number_or("buffer_alignment", 16, 1, plan_limits::alignment);
  plan.least_bytes = root.number_or("min_message_size", 0, 0, UINT64_MAX);
  plan.most_bytes = root.number_or("max_message_size", UINT64_MAX, plan.least_bytes, UINT64_MAX);

  // These sizes are those of MSCCL++, and existing plans depend on them.
  const std::size_t pool_bytes = (plan.doubles_scratch ? 32 : 64) * mebibyte;
  root.each("gpus", plan_limits::ranks, [&](const plan_node& gpu, std::size_t rank) {
    rank_reader(plan, static_cast<int>(rank), is_set("reuse_resources") ? pool_bytes : 0).read(gpu);
  });
  plan_linker(plan).link();
  plan.text = document.dump();
  plan.digest = digest(plan.text);
  return plan;
}

}  // namespace plenum::detail
