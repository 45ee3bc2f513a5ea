#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/plan/checked_plan.hpp>
#include <plenum/plan/detail/ir/program.hpp>
#include <plenum/plan/detail/verify/memory_limit.hpp>
#include <plenum/plan/detail/verify/symbolic_execution.hpp>
#include <plenum/plan/report.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <set>
#include <string>
#include <utility>

namespace plenum {
namespace detail {

/// The lengths of a chunk, in cells, at which a plan takes another course: the least, one that its
/// groups split unevenly, one that ends within a third pass, and one that wraps round its pool
/// twice. Where pipelines differ, also each one's window, at which any faster one has more passes.
inline std::set<std::size_t> telling_chunks(const plan_program& plan) {
  constexpr std::size_t longest = std::size_t{1} << 40;
  std::size_t shares = 1;
  std::size_t window = 0;
  std::size_t slot = 0;
  std::set<std::pair<std::size_t, std::size_t>> paces;
  for (const rank_program& mine : plan.programs) {
    for (const plan_instruction& next : mine.code) {
      shares = std::max<std::size_t>(shares, next.shares);
      window = std::max<std::size_t>(window, next.window);
      if (next.loop_length != 0) paces.emplace(next.window, next.loop_chunks);
    }
    for (const plan_operand& next : mine.operands) slot = std::max<std::size_t>(slot, next.slot);
  }
  const std::size_t unit = std::max<std::size_t>(plan.message_chunks(), 1) * plan.alignment;
  const std::size_t most = std::clamp<std::size_t>(
      plan.most_bytes / unit, 1, lesser(plan.most_cells, longest / plan.alignment));
  const std::size_t least = std::clamp<std::size_t>(plan.least_bytes / unit, 1, most);
  std::set<std::size_t> chunks;
  for (const std::size_t cells : {std::size_t{1}, 2 * shares + 1, window * 5 / 2 + 1,
                                  window == 0 ? 1 : 2 * slot + window + 1}) {
    chunks.insert(std::clamp(cells, least, most));
  }
  for (const auto& pace : paces) {
    if (paces.size() > 1) chunks.insert(std::clamp(pace.first, least, most));
  }
  return chunks;
}

inline plan_report verify_within(const plan_program& plan, std::uint64_t budget) {
  plan_report report;
  if (!plan.misfit.empty()) {
    report.fault = plan_fault::wrong_result;
    report.message = concat(plan.source, ": ", plan.misfit);
    return report;
  }
  // Every block has a vector clock with an entry for every other, so a short plan can need a lot.
  const memory_limit limit(plan.source, 64 * mebibyte + 16 * plan.text.size());
  std::string sizes;
  const std::set<std::size_t> chunks = telling_chunks(plan);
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

}  // namespace detail

/// Shows that a plan computes its collective, cannot deadlock and has no race, whatever the timing,
/// or finds the operations that are at fault. It needs no GPU and no communicator.
///
/// It runs the plan on symbols, at each size that makes it take another course. Throws
/// `invalid_argument` if that would take more than some seconds, or more memory than 64 MiB and
/// 16 times the plan's text.
[[nodiscard]] inline plan_report verify(const plan& algorithm) {
  return detail::verify_within(*detail::program_of(algorithm), std::uint64_t{1} << 30);
}

}  // namespace plenum
