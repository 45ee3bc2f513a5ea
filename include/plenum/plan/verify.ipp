#pragma once

#include <plenum/detail/util/bytes.hpp>
#include <plenum/plan/detail/verify/memory_limit.hpp>
#include <plenum/plan/detail/verify/symbolic_execution.hpp>
#include <plenum/plan/verify.hpp>

#include <algorithm>
#include <cstddef>
#include <set>
#include <string>
#include <utility>

namespace plenum::detail {

/// The chunk lengths at which the plan's control flow differs, in cells (units of
/// `buffer_alignment` bytes). These are the smallest length, one that block groups split unevenly,
/// one that ends in the middle of a pipeline's third pass, and one that wraps around the scratch
/// pool twice. If pipelines advance at different rates, the pass length of each is checked too: at
/// that length, any pipeline with shorter passes runs more often.
inline std::set<std::size_t> chunk_lengths_to_check(const plan_program& plan) {
  constexpr std::size_t longest = std::size_t{1} << 40;
  std::size_t shares = 1;
  std::size_t window = 0;
  std::size_t slot = 0;
  std::set<std::pair<std::size_t, std::size_t>> pipelines;
  for (const rank_program& program : plan.programs) {
    for (const plan_instruction& next : program.code) {
      shares = std::max<std::size_t>(shares, next.shares);
      window = std::max<std::size_t>(window, next.window);
      if (next.loop_length != 0) pipelines.emplace(next.window, next.loop_chunks);
    }
    for (const plan_operand& next : program.operands) slot = std::max<std::size_t>(slot, next.slot);
  }
  // The message grows by this much when every chunk grows by one cell.
  const std::size_t step = std::max<std::size_t>(plan.message_chunks(), 1) * plan.alignment;
  const std::size_t most = std::clamp<std::size_t>(
      plan.most_bytes / step, 1, lesser(plan.most_cells, longest / plan.alignment));
  const std::size_t least = std::clamp<std::size_t>(plan.least_bytes / step, 1, most);
  std::set<std::size_t> chunks;
  for (const std::size_t cells : {std::size_t{1}, 2 * shares + 1, window * 5 / 2 + 1,
                                  window == 0 ? 1 : 2 * slot + window + 1}) {
    chunks.insert(std::clamp(cells, least, most));
  }
  for (const auto& pipeline : pipelines) {
    if (pipelines.size() > 1) chunks.insert(std::clamp(pipeline.first, least, most));
  }
  return chunks;
}

plan_report verify_within(const plan_program& plan, std::uint64_t budget) {
  plan_report report;
  if (!plan.shape_error.empty()) {
    report.fault = plan_fault::wrong_result;
    report.message = concat(plan.source, ": ", plan.shape_error);
    return report;
  }
  // Each block has a vector clock with an entry for every other block, so memory use is quadratic
  // and even a short plan can exceed the limit.
  const memory_limit limit(plan.source, 64 * mebibyte + 16 * plan.text.size());
  std::string sizes;
  const std::set<std::size_t> chunks = chunk_lengths_to_check(plan);
  constexpr std::size_t usual_sizes = 4;
  budget = budget / std::max(chunks.size(), usual_sizes) * usual_sizes;
  for (const std::size_t chunk : chunks) {
    report.sizes.push_back(chunk * plan.alignment * plan.message_chunks());
    sizes += concat(sizes.empty() ? "" : ", ", report.sizes.back());
    try {
      symbolic_execution(plan, chunk, budget).run();
    } catch (const plan_finding& found) {
      report.fault = found.fault;
      report.message = concat(plan.source, ": at ", report.sizes.back(), " bytes, ", found.message);
      return report;
    }
  }
  report.message = concat(plan.source, ": no race and no deadlock at ", sizes, " bytes; ",
                          plan.collective.is_known()
                              ? concat("it computes ", plan.collective.name)
                              : "its collective is unknown, so its result is not checked");
  return report;
}

}  // namespace plenum::detail
