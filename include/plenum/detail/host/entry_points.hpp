#pragma once

#include <plenum/detail/call/block_pass.hpp>
#include <plenum/detail/call/call.hpp>
#include <plenum/detail/host/fold.hpp>
#include <plenum/detail/host/team.hpp>
#include <plenum/detail/protocol/one_shot.hpp>
#include <plenum/detail/protocol/stripe.hpp>
#include <plenum/detail/protocol/table_job.hpp>
#include <plenum/detail/protocol/two_shot.hpp>
#include <plenum/detail/protocol/uniform_partition.hpp>
#include <plenum/memory/space.hpp>
#include <plenum/op/hooks.hpp>
#include <plenum/op/operation.hpp>

#include <cstddef>
#include <optional>
#include <type_traits>

namespace plenum::detail {

/// The entry barrier of a one-shot all-reduce on the host. It is the host barrier, which costs no
/// more than flags would and compares whole signatures.
class host_entry_barrier {
 public:
  host_entry_barrier() = default;
  host_entry_barrier(const host_entry_barrier&) = delete;
  host_entry_barrier& operator=(const host_entry_barrier&) = delete;

  virtual void send() const = 0;
  virtual bool receive() const = 0;

 protected:
  ~host_entry_barrier() = default;
};

/// The host's entry points for one reduction, which each takes as a `const void*`. Those that
/// return a `bool` return false if the communicator has failed.
struct host_program {
  using host_stripe = stripe<thread_team>;
  using host_table_job = table_job<const work_item*>;

  bool (*one_shot)(host_stripe&, const host_entry_barrier&, const one_shot_job&,
                   const void*) = nullptr;
  bool (*two_shot)(host_stripe&, const uniform_job&, const void*) = nullptr;

  /// Runs the two-shot protocol, or `without_flags` only the work between its two exchanges.
  bool (*table_driven)(host_stripe&, const host_table_job&, const void*,
                       bool without_flags) = nullptr;

  void (*fold)(const fold_job&, const void*) = nullptr;

  template <island_work Work, class Reduction, class Fold>
  static constexpr host_program of() {
    host_program program;
    if constexpr (Work == island_work::uniform) {
      if constexpr (pack_shape::of(sizeof(typename Reduction::element)).fits()) {
        program.one_shot = [](host_stripe& mine, const host_entry_barrier& entry,
                              const one_shot_job& job, const void* reduction) {
          const auto& typed = *static_cast<const Reduction*>(reduction);
          return one_shot_all_reduce(mine, entry, job, typed, first_pack(mine.team(), job, typed));
        };
      }
      program.two_shot = [](host_stripe& mine, const uniform_job& job, const void* reduction) {
        return run_two_shot(mine, job, *static_cast<const Reduction*>(reduction), true);
      };
    } else if constexpr (Work == island_work::table) {
      program.table_driven = [](host_stripe& mine, const host_table_job& job, const void* erased,
                                bool without_flags) {
        const auto& reduction = *static_cast<const Reduction*>(erased);
        if (!without_flags) return run_two_shot(mine, job, reduction, true);
        return job.work(mine.team(), reduction, {0, job.slice}, mine.island().rank, 0);
      };
    }
    if constexpr (!std::is_void_v<Fold>) program.fold = host_fold<Fold>;
    return program;
  }
};

template <>
struct entry_points<host_space> {
  template <class Op, class T>
  static consteval bool can_run() {
    return operation<Op, T>;
  }

  template <class Hook, class T>
  static consteval bool may_take_index() {
    return takes_index<Hook, T>;
  }

  /// `Fold` is the reduction for partial folds, if the call may need any.
  template <island_work Work, class Reduction, class Fold = void>
  static void bind(call& request) {
    static constexpr host_program program = host_program::of<Work, Reduction, Fold>();
    request.program = &program;
  }

  template <class Map>
  static std::size_t map(const call& /*request*/, const Map& each, const map_job& job,
                         stream_handle /*stream*/) {
    host_map(each, job);
    return 0;
  }

  template <class Inward, class Outward>
  static const kernel_table* pass_kernels() {
    return nullptr;
  }

  template <block_pass Pass>
  static std::size_t run(const call& /*request*/, const Pass& pass, stream_handle /*stream*/,
                         std::optional<std::size_t> /*blocks*/ = {}) {
    for (std::size_t item = 0, items = pass.items(); item < items; ++item) pass(host_block{}, item);
    return 0;
  }

  template <class... Passes>
  static const kernel_table* block_pass_kernels() {
    return nullptr;
  }

  template <island_work Work, class Fused, bool MaySpanIslands = false>
  static const kernel_table* fused_kernels() {
    return nullptr;
  }
};

}  // namespace plenum::detail
