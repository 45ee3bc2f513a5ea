#pragma once

#include <plenum/core/error.hpp>
#include <plenum/plan/builder.hpp>
#include <plenum/plan/detail/parse/document.hpp>
#include <plenum/plan/detail/parse/forms.hpp>

#include <nlohmann/json.hpp>

#include <algorithm>
#include <string_view>

namespace plenum {
namespace detail {

/// The JSON document of a plan that is being built.
///
/// The format refers to channels and remote buffers indirectly: an operation holds an index into a
/// list of its block, whose entries are indices into a list of the rank. This class and
/// `block_writer` fill both lists as operations are added.
class plan_writer {
 public:
  using json = nlohmann::json;

  explicit plan_writer(const plan_options& top)
      : document_({{"name", top.name},
                   {"collective", top.collective},
                   {"protocol", "Simple"},
                   {"inplace", top.in_place},
                   {"use_double_scratch_buffer", top.double_scratch},
                   {"reuse_resources", top.reuse_resources},
                   {"min_message_size", top.min_message_size},
                   {"max_message_size", top.max_message_size}}) {
    const int ranks = top.ranks;
    if (ranks < 1 || std::cmp_greater(ranks, plan_limits::ranks)) {
      throw_invalid_argument("a plan has from 1 to ", plan_limits::ranks, " ranks, not ", ranks);
    }
    for (int rank = 0; rank < ranks; ++rank) {
      json& next = document_["gpus"].emplace_back(json{{"id", rank},
                                                       {"input_chunks", top.input_chunks},
                                                       {"output_chunks", top.output_chunks},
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

  /// Returns the index of `item` in `list`, after appending it if it is missing.
  static std::size_t find_or_append(json& list, const json& item) {
    const auto number =
        static_cast<std::size_t>(std::find(list.begin(), list.end(), item) - list.begin());
    if (number == list.size()) list.push_back(item);
    return number;
  }

  /// Returns the list `name` of the entry whose `key` is `kind`, adding the entry if necessary.
  static json& find_or_add_list(json& entries, const char* key, std::string_view kind,
                                const char* name) {
    for (json& entry : entries) {
      if (entry[key].get_ref<const std::string&>() == kind) return entry[name];
    }
    return entries.emplace_back(json{{key, kind}, {name, json::array()}})[name];
  }

  /// Grows the scratch area to hold `spec` if necessary, and returns the buffer's name in JSON.
  std::string_view reserve(const operand_spec& spec) {
    if (spec.area == plan_area::packets) document_["protocol"] = "LL";
    const plan_area area = std::min(spec.area, plan_area::scratch);
    for (const int rank : spec.ranks) gpu(rank);
    const std::int64_t end = std::int64_t{spec.index} + spec.count;
    if (area == plan_area::scratch && end > scratch_chunks_) {
      scratch_chunks_ = end;
      for (json& next : document_["gpus"]) next["scratch_chunks"] = end;
    }
    return buffer_names[static_cast<int>(area)];
  }

  /// Adds a switch group to all its members, and returns its index among the groups of `rank`.
  std::size_t join_group(int rank, const std::vector<int>& members, std::string_view type) {
    const json group = {{"channel_type", "switch"},
                        {"buffer_type", type},
                        {"rank_groups", {{{"size", members.size()}, {"ranks", members}}}}};
    for (const int member : members) find_or_append(gpu(member)["channels"], group);
    json& channels = gpu(rank)["channels"];
    const auto place = static_cast<std::ptrdiff_t>(find_or_append(channels, group));
    return static_cast<std::size_t>(
        std::count_if(channels.begin(), channels.begin() + place,
                      [](const json& next) { return next.contains("rank_groups"); }));
  }

 private:
  json document_;
  std::int64_t scratch_chunks_ = 0;
};

/// Appends operations to the document at a `block_cursor`.
class block_writer {
 public:
  using json = nlohmann::json;
  using operands = std::vector<operand_spec>;

  explicit block_writer(const block_cursor& cursor) : at_(cursor) {}

  json& last() const { return ops().back(); }

  template <class... Parts>
  [[noreturn]] void fail(const Parts&... parts) const {
    throw_invalid_argument("block ", at_.number, " of rank ", at_.rank, ": ", parts...);
  }

  /// A `nop` goes before every operation, because other executors synchronize the threads of a
  /// block only at a `nop`.
  void append(json op) const {
    ops().push_back({{"name", "nop"}});
    ops().push_back(std::move(op));
  }

  /// Translates an index into the rank's channels to an index into the block's channels.
  std::size_t channel_id(std::string_view kind, std::size_t of_rank) const {
    return plan_writer::find_or_append(
        plan_writer::find_or_add_list(entry()["channels"], "channel_type", kind, "channel_ids"),
        of_rank);
  }

  /// Appends the operation that accepts these operands. Returns false if the format has none.
  bool try_add(const operands& from, const operands& to, bool folds) const {
    using action = data_form::action;
    const auto* const form = std::ranges::find_if(data_forms, [&](const data_form& next) {
      return next.channel != "port" && (next.kind == action::folds) == folds &&
             (next.kind != action::pairs || from.size() == to.size()) &&
             next.sources.matches(pattern_of(from)) && next.destinations.matches(pattern_of(to));
    });
    if (form == std::end(data_forms)) return false;
    append(data_operation(form->name, form->channel, from, to));
    return true;
  }

  void add(const operands& from, const operands& to, bool folds) const {
    if (try_add(from, to, folds)) return;
    fail("no operation ", folds ? "reduces" : "copies", " from ", pattern_of(from), " to ",
         pattern_of(to),
         " (L is local, R remote, G a group, and lower case packets); go by way of local chunks");
  }

  json data_operation(std::string_view name, std::string_view kind, const operands& from,
                      const operands& to) const {
    json op = {{"name", name}, {"channel_type", kind}};
    for (const operand_spec& next : from) op["src_buff"].push_back(operand(next, kind));
    for (const operand_spec& next : to) op["dst_buff"].push_back(operand(next, kind));
    if (at_.shares != 1) op["tbg_info"] = {{"tb_id", at_.share}, {"tbg_size", at_.shares}};
    return op;
  }

 private:
  json& entry() const { return at_.writer->gpu(at_.rank)["threadblocks"][at_.number]; }
  json& ops() const { return at_.is_in_pipeline ? entry()["ops"].back()["ops"] : entry()["ops"]; }

  /// Describes operands in the letters of `operand_pattern`.
  std::string pattern_of(const operands& all) const {
    std::string letters;
    for (const operand_spec& next : all) {
      const std::string_view kinds = next.area == plan_area::packets ? "lrg" : "LRG";
      letters += next.is_group ? kinds[2] : kinds[next.ranks.front() == at_.rank ? 0 : 1];
    }
    return letters;
  }

  json operand(const operand_spec& spec, std::string_view kind) const {
    const std::string_view type = at_.writer->reserve(spec);
    json made = {{"index", spec.index}, {"size", spec.count}};
    if (spec.is_group) {
      made["switch_channel_id"] =
          channel_id("switch", at_.writer->join_group(at_.rank, spec.ranks, type));
    } else if (spec.ranks.front() == at_.rank) {
      made["type"] = type;
    } else {
      const std::size_t of_rank = plan_writer::find_or_append(
          at_.writer->gpu(at_.rank)["remote_buffers"],
          {{"rank", spec.ranks.front()}, {"type", type}, {"access_channel_types", {kind}}});
      made["buffer_id"] = plan_writer::find_or_append(
          plan_writer::find_or_add_list(entry()["remote_buffer_refs"], "access_channel_type", kind,
                                        "remote_buffer_ids"),
          of_rank);
    }
    return made;
  }

  block_cursor at_;
};

}  // namespace detail

plan_builder::block& plan_builder::block::copy(const chunks& from, const std::vector<chunks>& to) {
  if (!detail::block_writer(cursor_).try_add({from.spec_}, specs(to), false)) {
    for (const chunks& next : to) copy(from, next);
  }
  return *this;
}

plan_builder::block& plan_builder::block::copy(const chunks& from, const chunks& to) {
  detail::block_writer(cursor_).add({from.spec_}, {to.spec_}, false);
  return *this;
}

plan_builder::block& plan_builder::block::reduce(const std::vector<chunks>& from,
                                                 const std::vector<chunks>& to, operation op) {
  const detail::block_writer out(cursor_);
  out.add(specs(from), specs(to), true);
  out.last()["reduce_op"] = detail::fold_names[static_cast<int>(op.fold_)];
  return *this;
}

plan_builder::block& plan_builder::block::put(const link& way, const chunks& from,
                                              const chunks& to) {
  const detail::block_writer out(cursor_);
  if (way.kind_ != std::string_view("port")) out.fail("put needs a link over a port; use copy");
  const bool are_packets = from.spec_.area == detail::plan_area::packets;
  if (are_packets != (to.spec_.area == detail::plan_area::packets)) {
    out.fail("a port cannot make or unpack packets; copy to local ones first");
  }
  auto op = out.data_operation(are_packets ? "rppkt" : "put", "port", {from.spec_}, {to.spec_});
  op["channel_ids"] = {channel_id(way)};
  out.append(std::move(op));
  return *this;
}

plan_builder::block& plan_builder::block::barrier(int number, int blocks) {
  detail::block_writer(cursor_).append(
      {{"name", "barrier"}, {"barrier_id", number}, {"num_threadblocks", blocks}});
  return *this;
}

plan_builder::block& plan_builder::block::pipeline(std::size_t unit_bytes, int length,
                                                   const std::function<void(block&)>& body) {
  const detail::block_writer out(cursor_);
  if (cursor_.is_in_pipeline) out.fail("pipelines do not nest");
  out.append({{"name", "pipeline"},
              {"iter_context", {{"unit_size", unit_bytes}, {"num_chunks", length}}},
              {"ops", nlohmann::json::array()}});
  block inner = *this;
  inner.cursor_.is_in_pipeline = true;
  body(inner);
  return *this;
}

std::vector<detail::operand_spec> plan_builder::block::specs(const std::vector<chunks>& all) {
  std::vector<detail::operand_spec> list;
  list.reserve(all.size());
  for (const chunks& next : all) list.push_back(next.spec_);
  return list;
}

std::size_t plan_builder::block::channel_id(const link& way) const {
  const detail::block_writer out(cursor_);
  const int side = way.ranks_[0] == cursor_.rank ? 0 : 1;
  if (way.ranks_[side] != cursor_.rank) out.fail("the link joins two other ranks");
  return out.channel_id(way.kind_, way.ends_[side]);
}

plan_builder::block& plan_builder::block::on_link(const char* name, const link& way) {
  detail::block_writer(cursor_).append(
      {{"name", name}, {"channel_type", way.kind_}, {"channel_ids", {channel_id(way)}}});
  return *this;
}

plan_builder::block& plan_builder::block::on_semaphore(const char* name, const semaphore& counter) {
  const detail::block_writer out(cursor_);
  if (counter.rank_ != cursor_.rank) out.fail("the semaphore is another rank's");
  out.append({{"name", name}, {"semaphore_ids", {counter.number_}}});
  return *this;
}

plan_builder::plan_builder(const plan_options& top)
    : writer_(std::make_unique<detail::plan_writer>(top)) {}

plan_builder::~plan_builder() = default;

plan_builder::block plan_builder::add_block(int rank) {
  nlohmann::json& blocks = writer_->gpu(rank)["threadblocks"];
  const std::size_t number = blocks.size();
  const auto none = nlohmann::json::array();
  blocks.push_back(
      {{"id", number}, {"ops", none}, {"channels", none}, {"remote_buffer_refs", none}});
  return block({writer_.get(), rank, number});
}

plan_builder::link plan_builder::add_link(int a, int b, over way) {
  for (const int rank : {a, b}) writer_->gpu(rank);  // Throws if there is no such rank.
  if (a == b) {
    detail::throw_invalid_argument("a link joins two ranks; for the blocks of rank ", a,
                                   " use a semaphore");
  }
  link made;
  made.kind_ = way == over::port ? "port" : "memory";
  for (const int side : {0, 1}) {
    made.ranks_[side] = side == 0 ? a : b;
    nlohmann::json& peers = detail::plan_writer::find_or_add_list(
        writer_->gpu(made.ranks_[side])["channels"], "channel_type", made.kind_, "connected_to");
    made.ends_[side] = peers.size();
    peers.push_back(side == 0 ? b : a);
  }
  return made;
}

plan_builder::semaphore plan_builder::add_semaphore(int rank, int initial) {
  nlohmann::json& all = writer_->gpu(rank)["semaphores"];
  semaphore made;
  made.rank_ = rank;
  made.number_ = all.size();
  all.push_back({{"init_value", initial}});
  return made;
}

plan plan_builder::build() const {
  const nlohmann::json& document = writer_->document();
  return plan::parse(document.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace),
                     document["name"].get<std::string>());
}

}  // namespace plenum
