#pragma once

#include <plenum/core/config.hpp>
#include <plenum/op/functors.hpp>
#include <plenum/plan/checked_plan.hpp>
#include <plenum/plan/detail/ir/instruction.hpp>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace plenum {
namespace detail {

class plan_writer;

/// Consecutive chunks of a buffer on one rank or, if `is_group`, on all ranks of a switch group.
struct operand_spec {
  std::vector<int> ranks;
  plan_area area;
  int index;
  int count;
  bool is_group = false;
};

/// The place in a plan where a thread block's next operation goes.
struct block_cursor {
  plan_writer* writer;
  int rank;
  std::size_t number;
  int share = 0;  ///< The block's index among the blocks that split each operand.
  int shares = 1;
  bool is_in_pipeline = false;
};

}  // namespace detail

/// The settings that apply to a whole plan. Later releases add fields only at the end.
struct plan_options {
  /// The name of the plan, which error messages show.
  std::string name = "plan";

  /// "allreduce", "reducescatter", "allgather", "alltoall", "broadcast", "sendrecv", or your own.
  std::string collective = "allreduce";

  /// The number of ranks that run the plan.
  int ranks = 1;

  /// The number of equal chunks into which each rank's input is divided.
  int input_chunks = 1;

  /// The number of chunks in each rank's output. The scratch area gets as many as the plan uses.
  int output_chunks = 1;

  /// Whether input and output overlap.
  bool in_place = false;

  /// Whether consecutive calls alternate between two scratch areas.
  bool double_scratch = false;

  /// Whether the scratch area is a pool of fixed size, which pipelines use as a ring buffer.
  bool reuse_resources = false;

  /// The smallest message that the plan accepts, in bytes.
  std::uint64_t min_message_size = 0;

  /// The largest message that the plan accepts, in bytes.
  std::uint64_t max_message_size = std::numeric_limits<std::uint64_t>::max();
};

/// Builds a plan in C++. The builder chooses each MSCCL++ operation from the kinds of its operands.
class plan_builder {
 public:
  /// An operand: consecutive chunks of a buffer, on one rank or on all ranks of a switch group.
  class chunks {
   public:
    /// The same chunks on all of `ranks`, accessed together through a switch channel.
    chunks on(std::vector<int> ranks) const {
      return chunks({std::move(ranks), spec_.area, spec_.index, spec_.count, true});
    }

   private:
    friend plan_builder;

    explicit chunks(detail::operand_spec spec) : spec_(std::move(spec)) {}

    detail::operand_spec spec_;
  };

  /// `count` chunks of a rank's input, starting at chunk `index`.
  static chunks input(int rank, int index, int count = 1) {
    return chunks({{rank}, detail::plan_area::input, index, count});
  }

  /// `count` chunks of a rank's output, starting at chunk `index`.
  static chunks output(int rank, int index, int count = 1) {
    return chunks({{rank}, detail::plan_area::output, index, count});
  }

  /// `count` chunks of a rank's scratch area, starting at chunk `index`.
  static chunks scratch(int rank, int index, int count = 1) {
    return chunks({{rank}, detail::plan_area::scratch, index, count});
  }

  /// Like `scratch`, but as packets (the LL protocol): each word of data carries a flag, so an
  /// operation that reads packets waits until they have been written.
  static chunks packets(int rank, int index, int count = 1) {
    return chunks({{rank}, detail::plan_area::packets, index, count});
  }

  /// How a link reaches the other rank.
  enum class over {
    memory,  ///< Loads and stores to mapped memory.
    port,    ///< Asynchronous puts, which work over any transport.
  };

  /// The operator of a reduction.
  class operation {
   public:
    /// Converts from `plenum::sum`.
    operation(detail::sum_op /*op*/) : fold_(detail::plan_fold::sum) {}

    /// Converts from `plenum::minimum`.
    operation(detail::minimum_op /*op*/) : fold_(detail::plan_fold::min) {}

    /// Converts from `plenum::maximum`.
    operation(detail::maximum_op /*op*/) : fold_(detail::plan_fold::max) {}

   private:
    friend plan_builder;
    detail::plan_fold fold_;
  };

  /// A connection between two ranks, with a signal counter for each direction.
  class link {
    friend plan_builder;

    int ranks_[2] = {-1, -1};
    std::size_t ends_[2] = {};  ///< The index of each end among its rank's channels of this type.
    const char* kind_ = "memory";
  };

  /// A semaphore that the blocks of one rank share.
  class semaphore {
    friend plan_builder;

    int rank_ = -1;
    std::size_t number_ = 0;
  };

  /// Appends operations to one thread block. It must not outlive its builder.
  class block {
   public:
    /// Copies `from` to each of `to`.
    PLENUM_DECL block& copy(const chunks& from, const std::vector<chunks>& to);

    /// Copies `from` to `to`.
    PLENUM_DECL block& copy(const chunks& from, const chunks& to);

    /// Reduces all of `from` and stores the result in each of `to`. The first entry of both lists
    /// must be on this block's rank.
    PLENUM_DECL block& reduce(const std::vector<chunks>& from, const std::vector<chunks>& to,
                              operation op = sum);

    /// Starts an asynchronous copy over a port link. If `from` holds packets, the block first waits
    /// for them to arrive.
    PLENUM_DECL block& put(const link& way, const chunks& from, const chunks& to);

    /// Sends a signal over the link, ordered after all earlier operations of this block.
    block& signal(const link& way) { return on_link("signal", way); }

    /// Waits for one signal from the other end of the link.
    block& wait(const link& way) { return on_link("wait", way); }

    /// Waits until the link's puts have read their sources.
    block& flush(const link& way) { return on_link("flush", way); }

    /// Increments a semaphore.
    block& release(const semaphore& counter) { return on_semaphore("sem_release", counter); }

    /// Waits until a semaphore is positive, then decrements it.
    block& acquire(const semaphore& counter) { return on_semaphore("sem_acquire", counter); }

    /// Waits until `blocks` blocks of this rank have reached the barrier with this number.
    PLENUM_DECL block& barrier(int number, int blocks);

    /// Splits the operands of all later operations into `count` shares, of which this block moves
    /// only share number `index`.
    block& share(int index, int count) {
      cursor_.share = index;
      cursor_.shares = count;
      return *this;
    }

    /// Adds a loop around the operations that `body` appends. Each pass handles the next
    /// `unit_bytes` of every operand, until the loop has covered `length` chunks.
    PLENUM_DECL block& pipeline(std::size_t unit_bytes, int length,
                                const std::function<void(block&)>& body);

   private:
    friend plan_builder;

    explicit block(const detail::block_cursor& cursor) : cursor_(cursor) {}

    PLENUM_DECL static std::vector<detail::operand_spec> specs(const std::vector<chunks>& all);
    PLENUM_DECL std::size_t channel_id(const link& way) const;
    PLENUM_DECL block& on_link(const char* name, const link& way);
    PLENUM_DECL block& on_semaphore(const char* name, const semaphore& counter);

    detail::block_cursor cursor_;
  };

  /// Starts a plan with no blocks.
  PLENUM_DECL explicit plan_builder(const plan_options& top);

  plan_builder(const plan_builder&) = delete;
  plan_builder& operator=(const plan_builder&) = delete;

  /// Ends the builder. Its blocks must not be used afterwards.
  PLENUM_DECL ~plan_builder();

  /// Adds a thread block to `rank`.
  PLENUM_DECL block add_block(int rank);

  /// Adds a link between two different ranks.
  PLENUM_DECL link add_link(int a, int b, over way = over::memory);

  /// Adds a semaphore to `rank`.
  PLENUM_DECL semaphore add_semaphore(int rank, int initial = 0);

  /// Returns the plan written so far, after the same checks as in `plan::load`.
  PLENUM_DECL plan build() const;

 private:
  std::unique_ptr<detail::plan_writer> writer_;
};

}  // namespace plenum

#if PLENUM_INCLUDE_HOST_IPP
#include <plenum/plan/builder.ipp>
#endif
