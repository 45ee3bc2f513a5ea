#pragma once

#include <plenum/core/error.hpp>
#include <plenum/op/functors.hpp>
#include <plenum/plan/checked_plan.hpp>
#include <plenum/plan/detail/ir/instruction.hpp>
#include <plenum/plan/detail/parse/document.hpp>
#include <plenum/plan/detail/parse/draft.hpp>

#include <nlohmann/json.hpp>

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
   public:
    /// The same chunks on all of `ranks`.
    chunks on(std::vector<int> ranks) const {
      return chunks({std::move(ranks), some_.area, some_.index, some_.count, true});
    }

   private:
    friend plan_builder;

    explicit chunks(detail::draft_operand some) : some_(std::move(some)) {}

    detail::draft_operand some_;
  };

  /// `count` chunks of a rank's input, from number `index` on.
  static chunks input(int rank, int index, int count = 1) {
    return chunks({{rank}, detail::plan_area::input, index, count});
  }

  /// The same of its output.
  static chunks output(int rank, int index, int count = 1) {
    return chunks({{rank}, detail::plan_area::output, index, count});
  }

  /// The same of its scratch area.
  static chunks scratch(int rank, int index, int count = 1) {
    return chunks({{rank}, detail::plan_area::scratch, index, count});
  }

  /// The same in packet form: an operation that reads them waits until they have been written.
  static chunks packets(int rank, int index, int count = 1) {
    return chunks({{rank}, detail::plan_area::packets, index, count});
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

    int ranks_[2] = {-1, -1};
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
      if (!draft_.try_add({from.some_}, operands(to), false)) {
        for (const chunks& next : to) copy(from, next);
      }
      return *this;
    }

    /// Copies to one place.
    block& copy(const chunks& from, const chunks& to) {
      draft_.add({from.some_}, {to.some_}, false);
      return *this;
    }

    /// Reduces `from`, of which the first is this rank's, into all of `to`, of which the same
    /// holds.
    block& reduce(const std::vector<chunks>& from, const std::vector<chunks>& to,
                  operation op = sum) {
      draft_.add(operands(from), operands(to), true);
      draft_.last()["reduce_op"] = detail::fold_names[static_cast<int>(op.fold_)];
      return *this;
    }

    /// Leaves a copy to a link over a port. Packets are waited for first.
    block& put(const link& way, const chunks& from, const chunks& to) {
      if (way.kind_ != std::string_view("port")) {
        draft_.fail("put needs a link over a port; use copy");
      }
      const bool are_packets = from.some_.area == detail::plan_area::packets;
      if (are_packets != (to.some_.area == detail::plan_area::packets)) {
        draft_.fail("a port cannot make or unpack packets; copy to local ones first");
      }
      json op =
          draft_.data_operation(are_packets ? "rppkt" : "put", "port", {from.some_}, {to.some_});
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
      draft_.share(index, count);
      return *this;
    }

    /// Repeats what `body` adds, on a window of `unit_bytes` of each operand at a time, until it
    /// has passed the length of `length` chunks.
    block& pipeline(std::size_t unit_bytes, int length, const std::function<void(block&)>& body) {
      block inner(draft_.open_pipeline(unit_bytes, length));
      body(inner);
      return *this;
    }

   private:
    friend plan_builder;

    explicit block(detail::block_draft draft) : draft_(std::move(draft)) {}

    static detail::block_draft::operands operands(const std::vector<chunks>& all) {
      detail::block_draft::operands list;
      for (const chunks& next : all) list.push_back(next.some_);
      return list;
    }

    block& append(json op) {
      draft_.append(std::move(op));
      return *this;
    }

    std::size_t channel_id(const link& way) const {
      const int side = way.ranks_[0] == draft_.rank() ? 0 : 1;
      if (way.ranks_[side] != draft_.rank()) draft_.fail("the link joins two other ranks");
      return draft_.channel_id(way.kind_, way.ends_[side]);
    }

    block& on_link(const char* name, const link& way) {
      return append(
          {{"name", name}, {"channel_type", way.kind_}, {"channel_ids", {channel_id(way)}}});
    }

    block& on_semaphore(const char* name, const semaphore& counter) {
      if (counter.rank_ != draft_.rank()) draft_.fail("the semaphore is another rank's");
      return append({{"name", name}, {"semaphore_ids", {counter.number_}}});
    }

    detail::block_draft draft_;
  };

  /// A plan with no blocks.
  explicit plan_builder(const plan_options& top)
      : draft_({{"name", top.name},
                {"collective", top.collective},
                {"protocol", "Simple"},
                {"inplace", top.in_place},
                {"use_double_scratch_buffer", top.double_scratch},
                {"reuse_resources", top.reuse_resources},
                {"min_message_size", top.min_message_size},
                {"max_message_size", top.max_message_size}},
               top.ranks, top.input_chunks, top.output_chunks) {}

  plan_builder(const plan_builder&) = delete;
  plan_builder& operator=(const plan_builder&) = delete;

  /// One more thread block for `rank`.
  block add_block(int rank) { return block({draft_, rank}); }

  /// One more link between two ranks.
  link add_link(int a, int b, over way = over::memory) {
    for (const int rank : {a, b}) draft_.gpu(rank);
    if (a == b) {
      detail::throw_invalid_argument("a link joins two ranks; for the blocks of rank ", a,
                                     " use a semaphore");
    }
    link made;
    made.kind_ = way == over::port ? "port" : "memory";
    for (const int side : {0, 1}) {
      made.ranks_[side] = side == 0 ? a : b;
      json& peers = detail::plan_draft::list_in(draft_.gpu(made.ranks_[side])["channels"],
                                                "channel_type", made.kind_, "connected_to");
      made.ends_[side] = peers.size();
      peers.push_back(side == 0 ? b : a);
    }
    return made;
  }

  /// One more semaphore for `rank`.
  semaphore add_semaphore(int rank, int initial = 0) {
    json& all = draft_.gpu(rank)["semaphores"];
    semaphore made;
    made.rank_ = rank;
    made.number_ = all.size();
    all.push_back({{"init_value", initial}});
    return made;
  }

  /// The plan so far, checked as `plan::load` checks one.
  plan build() const {
    return plan::parse(draft_.document().dump(-1, ' ', false, json::error_handler_t::replace),
                       draft_.document()["name"].get<std::string>());
  }

 private:
  detail::plan_draft draft_;
};

}  // namespace plenum
