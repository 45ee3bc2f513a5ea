#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/call/signature.hpp>
#include <plenum/detail/util/table.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace plenum::detail {

/// The error for a block or a message that is not what its receiver expects.
inline error describe_misdelivery(int from, const signature& sent, int to,
                                  const signature& expected) {
  const auto describe = [](const signature& block) {
    const bool is_message = block.collective.work == island_work::message;
    return concat(
        block.count, " x ", name_element(block),
        is_message ? concat(" with tag{", block.root, "}") : " in " + name_collective(block),
        block.captured ? " in a graph capture" : "",
        block.algorithm == algorithm::automatic
            ? ""
            : concat(" by algorithm::", plenum::to_string(block.algorithm)));
  };
  return {errc::mismatch,
          concat("rank ", from, " sends ", describe(sent), " to rank ", to, ", which expects ",
                 describe(expected)),
          {std::min(from, to), std::max(from, to)}};
}

/// The error for ranks that made different calls. It lists the calls, and blames the ranks outside
/// the largest group that agrees, or all ranks if there is a tie. `sites` has the source locations
/// that are known.
inline error describe_mismatch(std::uint64_t number, const std::vector<int>& ranks,
                               const table<signature>& calls,
                               const table<std::string>& sites = {}) {
  const auto count = static_cast<int>(ranks.size());
  const auto rank_of = [&](int index) { return ranks[static_cast<std::size_t>(index)]; };
  // The ranks that made the same call form a group, which is stored at the index of its first rank.
  table<std::vector<int>> groups(count);
  int largest = 0;
  for (int i = 0; i < count; ++i) {
    int first = 0;
    while (calls[first] != calls[i]) ++first;
    groups[first].push_back(rank_of(i));
    if (groups[first].size() > groups[largest].size()) largest = first;
  }

  std::string places;
  const auto describe = [&](int group) {
    if (group < sites.size() && !sites[group].empty()) {
      places +=
          concat(places.empty() ? "; rank " : ", rank ", rank_of(group), " at ", sites[group]);
    }
    return concat(name_ranks(groups[group]), " called ", to_string(calls[group]));
  };
  std::string message = concat("call ", number, ": ");
  bool tied = false;
  for (int group = 0; group < count; ++group) {
    if (group == largest || groups[group].empty()) continue;
    message += concat(describe(group), ", ");
    tied = tied || groups[group].size() == groups[largest].size();
  }

  std::vector<int> blamed;
  for (int i = 0; i < count; ++i) {
    if (tied || calls[i] != calls[largest]) blamed.push_back(rank_of(i));
  }
  message += describe(largest);
  message += places;
  const auto has_other_functor = [&](const signature& other) {
    return !other.is_built_in() && !calls[largest].is_built_in() &&
           other.user_types != calls[largest].user_types;
  };
  if (std::any_of(calls.begin(), calls.end(), has_other_functor)) {
    message +=
        "; all ranks must pass the same functor, and one of a named type if different compilers "
        "build them";
  }
  return {errc::mismatch, message, std::move(blamed)};
}

}  // namespace plenum::detail
