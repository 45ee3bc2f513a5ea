#pragma once

#include <plenum/core/error.hpp>
#include <plenum/plan/detail/ir/instruction.hpp>
#include <plenum/plan/detail/parse/document.hpp>
#include <plenum/plan/detail/parse/forms.hpp>

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

// The format names channels and remote buffers by their numbers in a rank's lists, and those by
// their numbers in a block's. A draft keeps the lists while `plan_builder` adds operations.

namespace plenum::detail {

/// An operand of a draft: some chunks on one rank or, if `is_group`, on several at once.
struct draft_operand {
  std::vector<int> ranks;
  plan_area area;
  int index;
  int count;
  bool is_group = false;
};

/// A plan's document while it is being written.
class plan_draft {
 public:
  using json = nlohmann::json;

  /// `top` is all but the ranks' entries.
  plan_draft(json top, int ranks, int input_chunks, int output_chunks) : document_(std::move(top)) {
    if (ranks < 1 || std::cmp_greater(ranks, plan_limits::ranks)) {
      throw_invalid_argument("a plan has from 1 to ", plan_limits::ranks, " ranks, not ", ranks);
    }
    for (int rank = 0; rank < ranks; ++rank) {
      json& next = document_["gpus"].emplace_back(json{{"id", rank},
                                                       {"input_chunks", input_chunks},
                                                       {"output_chunks", output_chunks},
                                                       {"scratch_chunks", 0}});
      for (const char* list : {"channels", "remote_buffers", "semaphores", "threadblocks"}) {
        next[list] = json::array();
      }
    }
  }

  const json& document() const noexcept { return document_; }

  json& gpu(int rank) {
    json& all = document_["gpus"];
    if (rank < 0 || std::cmp_greater_equal(rank, all.size())) {
      throw_invalid_argument("rank ", rank, " is none of the plan's ", all.size(), " ranks");
    }
    return all[static_cast<std::size_t>(rank)];
  }

  /// Where `item` stands in `list`, which it joins if it is new.
  static std::size_t number_in(json& list, const json& item) {
    const auto number =
        static_cast<std::size_t>(std::find(list.begin(), list.end(), item) - list.begin());
    if (number == list.size()) list.push_back(item);
    return number;
  }

  /// The list under `name` in the entry whose `key` is `kind`.
  static json& list_in(json& entries, const char* key, std::string_view kind, const char* name) {
    for (json& entry : entries) {
      if (entry[key].get_ref<const std::string&>() == kind) return entry[name];
    }
    return entries.emplace_back(json{{key, kind}, {name, json::array()}})[name];
  }

  /// Makes room for `some`, and names their buffer.
  std::string_view reserve(const draft_operand& some) {
    if (some.area == plan_area::packets) document_["protocol"] = "LL";
    const plan_area area = std::min(some.area, plan_area::scratch);
    for (const int rank : some.ranks) gpu(rank);
    const std::int64_t end = std::int64_t{some.index} + some.count;
    if (area == plan_area::scratch && end > scratch_chunks_) {
      scratch_chunks_ = end;
      for (json& next : document_["gpus"]) next["scratch_chunks"] = end;
    }
    return buffer_names[static_cast<int>(area)];
  }

  /// Lists a group on all its members, and returns its number on `rank`.
  std::size_t join_group(int rank, const std::vector<int>& members, std::string_view type) {
    const json group = {{"channel_type", "switch"},
                        {"buffer_type", type},
                        {"rank_groups", {{{"size", members.size()}, {"ranks", members}}}}};
    for (const int member : members) number_in(gpu(member)["channels"], group);
    json& mine = gpu(rank)["channels"];
    const auto place = static_cast<std::ptrdiff_t>(number_in(mine, group));
    return static_cast<std::size_t>(
        std::count_if(mine.begin(), mine.begin() + place,
                      [](const json& next) { return next.contains("rank_groups"); }));
  }

 private:
  json document_;
  std::int64_t scratch_chunks_ = 0;
};

/// The end of one thread block's operations in a draft.
class block_draft {
 public:
  using json = nlohmann::json;
  using operands = std::vector<draft_operand>;

  /// Adds a block to `rank`.
  block_draft(plan_draft& whole, int rank)
      : whole_(&whole), rank_(rank), number_(whole.gpu(rank)["threadblocks"].size()) {
    whole.gpu(rank)["threadblocks"].push_back({{"id", number_},
                                               {"ops", json::array()},
                                               {"channels", json::array()},
                                               {"remote_buffer_refs", json::array()}});
  }

  int rank() const noexcept { return rank_; }
  json& last() const { return ops().back(); }

  template <class... Parts>
  [[noreturn]] void fail(const Parts&... parts) const {
    throw_invalid_argument("block ", number_, " of rank ", rank_, ": ", parts...);
  }

  // Every operation stands behind a `nop`, for executors whose threads do not meet otherwise.
  void append(json op) const {
    ops().push_back({{"name", "nop"}});
    ops().push_back(std::move(op));
  }

  void share(int index, int count) { share_ = {index, count}; }

  /// Appends a pipeline, and returns the end of its body.
  block_draft open_pipeline(std::size_t unit_bytes, int length) const {
    if (is_in_pipeline_) fail("pipelines do not nest");
    append({{"name", "pipeline"},
            {"iter_context", {{"unit_size", unit_bytes}, {"num_chunks", length}}},
            {"ops", json::array()}});
    block_draft inner = *this;
    inner.is_in_pipeline_ = true;
    return inner;
  }

  /// The block's number for its rank's channel.
  std::size_t channel_id(std::string_view kind, std::size_t of_rank) const {
    return plan_draft::number_in(
        plan_draft::list_in(entry()["channels"], "channel_type", kind, "channel_ids"), of_rank);
  }

  /// Appends the operation that takes such operands, if there is one.
  bool try_add(const operands& from, const operands& to, bool folds) const {
    using manner = data_form::manner;
    const auto* const form = std::ranges::find_if(data_forms, [&](const data_form& next) {
      return next.channel != "port" && (next.does == manner::folds) == folds &&
             (next.does != manner::pairs || from.size() == to.size()) &&
             next.sources.matches(letters_of(from)) && next.destinations.matches(letters_of(to));
    });
    if (form == std::end(data_forms)) return false;
    append(data_operation(form->name, form->channel, from, to));
    return true;
  }

  void add(const operands& from, const operands& to, bool folds) const {
    if (try_add(from, to, folds)) return;
    fail("no operation ", folds ? "reduces" : "copies", " from ", letters_of(from), " to ",
         letters_of(to),
         " (L is local, R remote, G a group, and lower case packets); go by way of local chunks");
  }

  json data_operation(std::string_view name, std::string_view kind, const operands& from,
                      const operands& to) const {
    json op = {{"name", name}, {"channel_type", kind}};
    for (const draft_operand& next : from) op["src_buff"].push_back(operand(next, kind));
    for (const draft_operand& next : to) op["dst_buff"].push_back(operand(next, kind));
    if (share_.second != 1) op["tbg_info"] = {{"tb_id", share_.first}, {"tbg_size", share_.second}};
    return op;
  }

 private:
  json& entry() const { return whole_->gpu(rank_)["threadblocks"][number_]; }
  json& ops() const { return is_in_pipeline_ ? entry()["ops"].back()["ops"] : entry()["ops"]; }

  std::string letters_of(const operands& all) const {
    std::string letters;
    for (const draft_operand& next : all) {
      const std::string_view kinds = next.area == plan_area::packets ? "lrg" : "LRG";
      letters += next.is_group ? kinds[2] : kinds[next.ranks.front() == rank_ ? 0 : 1];
    }
    return letters;
  }

  json operand(const draft_operand& some, std::string_view kind) const {
    const std::string_view type = whole_->reserve(some);
    json made = {{"index", some.index}, {"size", some.count}};
    if (some.is_group) {
      made["switch_channel_id"] = channel_id("switch", whole_->join_group(rank_, some.ranks, type));
    } else if (some.ranks.front() == rank_) {
      made["type"] = type;
    } else {
      const std::size_t of_rank = plan_draft::number_in(
          whole_->gpu(rank_)["remote_buffers"],
          {{"rank", some.ranks.front()}, {"type", type}, {"access_channel_types", {kind}}});
      made["buffer_id"] = plan_draft::number_in(
          plan_draft::list_in(entry()["remote_buffer_refs"], "access_channel_type", kind,
                              "remote_buffer_ids"),
          of_rank);
    }
    return made;
  }

  plan_draft* whole_;
  int rank_;
  std::size_t number_;
  std::pair<int, int> share_{0, 1};
  bool is_in_pipeline_ = false;
};

}  // namespace plenum::detail
