#pragma once

#include <plenum/core/error.hpp>
#include <plenum/op/functors.hpp>
#include <plenum/plan/checked_plan.hpp>
#include <plenum/plan/document.hpp>
#include <plenum/plan/forms.hpp>
#include <plenum/plan/instruction.hpp>

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace plenum {

/// The top level of a plan. New fields only ever join at the end.
struct plan_options {
  /// A label.
  std::string name = "plan";

  /// "allreduce", "reducescatter", "allgather", "alltoall", "broadcast", "sendrecv", or your own.
  std::string collective = "allreduce";

  /// The size of its communicators.
  int ranks = 1;

  /// Into how many chunks an input is cut.
  int input_chunks = 1;

  /// The same for an output. The scratch area has as many as the plan uses.
  int output_chunks = 1;

  /// Whether input and output overlap.
  bool in_place = false;

  /// Whether calls take two scratch areas in turn.
  bool double_scratch = false;

  /// Whether scratch is a pool of fixed size, round which pipelines wrap.
  bool reuse_resources = false;

  /// The smallest message, in bytes.
  std::uint64_t min_message_size = 0;

  /// The largest.
  std::uint64_t max_message_size = std::numeric_limits<std::uint64_t>::max();
};

/// Writes a plan. Its blocks pick the format's operations by their operands.
class plan_builder {
  using json = nlohmann::json;

 public:
  /// Some chunks of a buffer, on one rank or, as through a switch, on several at once.
  class chunks {
    friend plan_builder;

    chunks(std::vector<int> ranks, detail::plan_area area, int index, int count)
        : ranks_(std::move(ranks)), area_(area), index_(index), count_(count) {}

   public:
    /// The same chunks on all of `ranks`.
    chunks on(std::vector<int> ranks) const {
      chunks all(std::move(ranks), area_, index_, count_);
      all.is_group_ = true;
      return all;
    }

   private:
    std::vector<int> ranks_;
    detail::plan_area area_;
    int index_;
    int count_;
    bool is_group_ = false;
  };

  /// `count` chunks of a rank's input, from number `index` on.
  static chunks input(int rank, int index, int count = 1) {
    return {{rank}, detail::plan_area::input, index, count};
  }

  /// The same of its output.
  static chunks output(int rank, int index, int count = 1) {
    return {{rank}, detail::plan_area::output, index, count};
  }

  /// The same of its scratch area.
  static chunks scratch(int rank, int index, int count = 1) {
    return {{rank}, detail::plan_area::scratch, index, count};
  }

  /// The same in packet form: an operation that reads them waits until they have been written.
  static chunks packets(int rank, int index, int count = 1) {
    return {{rank}, detail::plan_area::packets, index, count};
  }

  /// What a link goes over.
  enum class over {
    memory,  ///< Mapped memory.
    port,    ///< Any transport.
  };

  /// How a reduction combines.
  class operation {
   public:
    /// From `plenum::sum`.
    operation(detail::sum_op /*op*/) : fold_(detail::plan_fold::sum) {}

    /// From `plenum::minimum`.
    operation(detail::minimum_op /*op*/) : fold_(detail::plan_fold::min) {}

    /// From `plenum::maximum`.
    operation(detail::maximum_op /*op*/) : fold_(detail::plan_fold::max) {}

   private:
    friend plan_builder;
    detail::plan_fold fold_;
  };

  /// A count of signals in each direction between two ranks.
  class link {
    friend plan_builder;

    int ranks_[2] = {};
    std::size_t ends_[2] = {};
    const char* kind_ = "memory";
  };

  /// A semaphore that the blocks of one rank share.
  class semaphore {
    friend plan_builder;

    int rank_ = -1;
    std::size_t number_ = 0;
  };

  /// Adds operations to one thread block, in order. It refers to its builder.
  class block {
   public:
    /// Copies to one place or several.
    block& copy(const chunks& from, const std::vector<chunks>& to) {
      if (!try_add({from}, to, false)) {
        for (const chunks& next : to) add({from}, {next}, false);
      }
      return *this;
    }

    /// Copies to one place.
    block& copy(const chunks& from, const chunks& to) { return add({from}, {to}, false); }

    /// Reduces `from`, of which the first is this rank's, into all of `to`, of which the same
    /// holds.
    block& reduce(const std::vector<chunks>& from, const std::vector<chunks>& to,
                  operation op = sum) {
      add(from, to, true);
      ops().back()["reduce_op"] = detail::fold_names[static_cast<int>(op.fold_)];
      return *this;
    }

    /// Leaves a copy to a link over a port. Packets are waited for first.
    block& put(const link& way, const chunks& from, const chunks& to) {
      if (way.kind_ != std::string_view("port")) fail("put needs a link over a port; use copy");
      const bool are_packets = from.area_ == detail::plan_area::packets;
      if (are_packets != (to.area_ == detail::plan_area::packets)) {
        fail("a port cannot make or unpack packets; copy to local ones first");
      }
      json op = data_operation(are_packets ? "rppkt" : "put", "port", {from}, {to});
      op["channel_ids"] = {channel_id(way)};
      return append(std::move(op));
    }

    /// Ends one wait at the link's other end, after all that this block has done.
    block& signal(const link& way) { return on_link("signal", way); }

    /// Waits for one signal.
    block& wait(const link& way) { return on_link("wait", way); }

    /// Waits until the link's puts have read their sources.
    block& flush(const link& way) { return on_link("flush", way); }

    /// Adds one to a semaphore.
    block& release(const semaphore& counter) { return on_semaphore("sem_release", counter); }

    /// Takes one from it, once it has one.
    block& acquire(const semaphore& counter) { return on_semaphore("sem_acquire", counter); }

    /// Waits until `blocks` blocks of this rank have reached the barrier with this number.
    block& barrier(int number, int blocks) {
      return append({{"name", "barrier"}, {"barrier_id", number}, {"num_threadblocks", blocks}});
    }

    /// From here on, moves only share number `index` of `count` of each operand.
    block& share(int index, int count) {
      share_ = {index, count};
      return *this;
    }

    /// Repeats what `body` adds, on a window of `unit_bytes` of each operand at a time, until it
    /// has passed the length of `length` chunks.
    block& pipeline(std::size_t unit_bytes, int length, const std::function<void(block&)>& body) {
      if (is_in_pipeline_) fail("pipelines do not nest");
      append({{"name", "pipeline"},
              {"iter_context", {{"unit_size", unit_bytes}, {"num_chunks", length}}},
              {"ops", json::array()}});
      block inner = *this;
      inner.is_in_pipeline_ = true;
      body(inner);
      return *this;
    }

   private:
    friend plan_builder;

    block(plan_builder& owner, int rank, std::size_t number)
        : owner_(&owner), rank_(rank), number_(number) {}

    template <class... Parts>
    [[noreturn]] void fail(const Parts&... parts) const {
      detail::refuse("block ", number_, " of rank ", rank_, ": ", parts...);
    }

    json& entry() const { return owner_->gpu(rank_)["threadblocks"][number_]; }
    json& ops() const { return is_in_pipeline_ ? entry()["ops"].back()["ops"] : entry()["ops"]; }

    // Every operation stands behind a `nop`, for executors whose threads do not meet otherwise.
    block& append(json op) {
      ops().push_back({{"name", "nop"}});
      ops().push_back(std::move(op));
      return *this;
    }

    std::size_t channel_id(const link& way) const {
      const int side = way.ranks_[0] == rank_ ? 0 : 1;
      if (way.ranks_[side] != rank_) fail("the link joins two other ranks");
      return channel_id(way.kind_, way.ends_[side]);
    }

    std::size_t channel_id(std::string_view kind, std::size_t of_rank) const {
      return number_in(list_in(entry()["channels"], "channel_type", kind, "channel_ids"), of_rank);
    }

    block& on_link(const char* name, const link& way) {
      return append(
          {{"name", name}, {"channel_type", way.kind_}, {"channel_ids", {channel_id(way)}}});
    }

    block& on_semaphore(const char* name, const semaphore& counter) {
      if (counter.rank_ != rank_) fail("the semaphore is another rank's");
      return append({{"name", name}, {"semaphore_ids", {counter.number_}}});
    }

    std::string letters_of(const std::vector<chunks>& operands) const {
      std::string letters;
      for (const chunks& next : operands) {
        const std::string_view kinds = next.area_ == detail::plan_area::packets ? "lrg" : "LRG";
        letters += next.is_group_ ? kinds[2] : kinds[next.ranks_.front() == rank_ ? 0 : 1];
      }
      return letters;
    }

    bool try_add(const std::vector<chunks>& from, const std::vector<chunks>& to, bool folds) {
      using manner = detail::data_form::manner;
      const auto* const form = std::ranges::find_if(detail::data_forms, [&](const auto& next) {
        return next.channel != "port" && (next.does == manner::folds) == folds &&
               (next.does != manner::pairs || from.size() == to.size()) &&
               next.sources.matches(letters_of(from)) && next.destinations.matches(letters_of(to));
      });
      if (form == std::end(detail::data_forms)) return false;
      append(data_operation(form->name, form->channel, from, to));
      return true;
    }

    block& add(const std::vector<chunks>& from, const std::vector<chunks>& to, bool folds) {
      if (try_add(from, to, folds)) return *this;
      fail("no operation ", folds ? "reduces" : "copies", " from ", letters_of(from), " to ",
           letters_of(to),
           " (L is local, R remote, G a group, and lower case packets); go by way of local chunks");
    }

    json data_operation(std::string_view name, std::string_view kind,
                        const std::vector<chunks>& from, const std::vector<chunks>& to) const {
      json op = {{"name", name}, {"channel_type", kind}};
      for (const chunks& next : from) op["src_buff"].push_back(operand(next, kind));
      for (const chunks& next : to) op["dst_buff"].push_back(operand(next, kind));
      if (share_.second != 1) {
        op["tbg_info"] = {{"tb_id", share_.first}, {"tbg_size", share_.second}};
      }
      return op;
    }

    json operand(const chunks& some, std::string_view kind) const {
      const std::string_view type = owner_->reserve(some);
      json made = {{"index", some.index_}, {"size", some.count_}};
      if (some.is_group_) {
        made["switch_channel_id"] =
            channel_id("switch", owner_->join_group(rank_, some.ranks_, type));
      } else if (some.ranks_.front() == rank_) {
        made["type"] = type;
      } else {
        const std::size_t of_rank = number_in(
            owner_->gpu(rank_)["remote_buffers"],
            {{"rank", some.ranks_.front()}, {"type", type}, {"access_channel_types", {kind}}});
        made["buffer_id"] = number_in(list_in(entry()["remote_buffer_refs"], "access_channel_type",
                                              kind, "remote_buffer_ids"),
                                      of_rank);
      }
      return made;
    }

    plan_builder* owner_;
    int rank_;
    std::size_t number_;
    std::pair<int, int> share_{0, 1};
    bool is_in_pipeline_ = false;
  };

  /// A plan with no blocks.
  explicit plan_builder(const plan_options& top)
      : document_({{"name", top.name},
                   {"collective", top.collective},
                   {"protocol", "Simple"},
                   {"inplace", top.in_place},
                   {"use_double_scratch_buffer", top.double_scratch},
                   {"reuse_resources", top.reuse_resources},
                   {"min_message_size", top.min_message_size},
                   {"max_message_size", top.max_message_size}}) {
    if (top.ranks < 1 || std::cmp_greater(top.ranks, detail::plan_limits::ranks)) {
      detail::refuse("a plan has from 1 to ", detail::plan_limits::ranks, " ranks, not ",
                     top.ranks);
    }
    for (int rank = 0; rank < top.ranks; ++rank) {
      json& next = document_["gpus"].emplace_back(json{{"id", rank},
                                                       {"input_chunks", top.input_chunks},
                                                       {"output_chunks", top.output_chunks},
                                                       {"scratch_chunks", 0}});
      for (const char* list : {"channels", "remote_buffers", "semaphores", "threadblocks"}) {
        next[list] = json::array();
      }
    }
  }

  plan_builder(const plan_builder&) = delete;
  plan_builder& operator=(const plan_builder&) = delete;

  /// One more thread block for `rank`.
  block add_block(int rank) {
    json& blocks = gpu(rank)["threadblocks"];
    blocks.push_back({{"id", blocks.size()},
                      {"ops", json::array()},
                      {"channels", json::array()},
                      {"remote_buffer_refs", json::array()}});
    return {*this, rank, blocks.size() - 1};
  }

  /// One more link between two ranks.
  link add_link(int a, int b, over way = over::memory) {
    for (const int rank : {a, b}) gpu(rank);
    if (a == b) {
      detail::refuse("a link joins two ranks; for the blocks of rank ", a, " use a semaphore");
    }
    link made;
    made.kind_ = way == over::port ? "port" : "memory";
    for (const int side : {0, 1}) {
      made.ranks_[side] = side == 0 ? a : b;
      json& peers =
          list_in(gpu(made.ranks_[side])["channels"], "channel_type", made.kind_, "connected_to");
      made.ends_[side] = peers.size();
      peers.push_back(side == 0 ? b : a);
    }
    return made;
  }

  /// One more semaphore for `rank`.
  semaphore add_semaphore(int rank, int initial = 0) {
    json& all = gpu(rank)["semaphores"];
    semaphore made;
    made.rank_ = rank;
    made.number_ = all.size();
    all.push_back({{"init_value", initial}});
    return made;
  }

  /// The plan so far, checked as `plan::load` checks one.
  plan build() const {
    return plan::parse(document_.dump(-1, ' ', false, json::error_handler_t::replace),
                       document_["name"].get<std::string>());
  }

 private:
  json& gpu(int rank) {
    json& all = document_["gpus"];
    if (rank < 0 || std::cmp_greater_equal(rank, all.size())) {
      detail::refuse("rank ", rank, " is none of the plan's ", all.size(), " ranks");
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
  std::string_view reserve(const chunks& some) {
    if (some.area_ == detail::plan_area::packets) document_["protocol"] = "LL";
    const detail::plan_area area = std::min(some.area_, detail::plan_area::scratch);
    for (const int rank : some.ranks_) gpu(rank);
    const std::int64_t end = std::int64_t{some.index_} + some.count_;
    if (area == detail::plan_area::scratch && end > scratch_chunks_) {
      scratch_chunks_ = end;
      for (json& next : document_["gpus"]) next["scratch_chunks"] = end;
    }
    return detail::buffer_names[static_cast<int>(area)];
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

  json document_;
  std::int64_t scratch_chunks_ = 0;
};

}  // namespace plenum
