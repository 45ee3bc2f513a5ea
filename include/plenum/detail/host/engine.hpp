#pragma once

#include <plenum/detail/comm/engine.hpp>
#include <plenum/detail/comm/rank.hpp>
#include <plenum/detail/host/cma_collective.hpp>
#include <plenum/detail/host/message_engine.hpp>
#include <plenum/detail/host/send_recv.hpp>
#include <plenum/detail/host/worker.hpp>
#include <plenum/detail/topology/tuning.hpp>
#include <plenum/detail/util/host_copy.hpp>
#include <plenum/detail/util/readable.hpp>
#include <plenum/memory/host_memory.hpp>

#include <algorithm>
#include <cstddef>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>

namespace plenum::detail {

/// Runs host calls inside an island, on the calling thread. It chooses each call's protocol, which
/// the `host_worker` runs. Threads use each other's buffers in place. Processes do so for a
/// `buffer`; they read other memory by cross-memory attach if they may, and otherwise stage it.
class host_engine final : public local_engine {
 public:
  /// All ranks of the job call it together.
  static void attach_to(rank_state& rank, rendezvous& world) {
    auto made = std::make_unique<host_engine>(rank, world);
    const host_ipc* const ipc = made->ipc_.get();
    rank.attach(std::move(made), ipc);
  }

  host_engine(rank_state& rank, rendezvous& world)
      : rank_(rank),
        barrier_(rank.barrier()),
        tuning_(rank.peers().tuned().for_island(fabric::host, rank.island_size())) {
    if (!rank.peers().one_island()) return;  // the network engine then runs the whole call
    worker_ = std::make_unique<host_worker>(rank, world);
    if (!rank.peers().island_is_one_process()) {
      ipc_ = std::make_unique<host_ipc>(rank.island(), world);
    }
  }

  /// No later call can report what the last ones have left uncompared.
  ~host_engine() override {
    const error_state& errors = rank_.error_state();
    if (!worker_ || errors.failed()) return;
    if (const std::optional<error> found = barrier_.find_last_mismatch()) {
      errors.log().warn(concat("the communicator ends with calls that differ: ", found->what()));
    }
  }

  void prepare(call& request) override {
    if (request.input_bytes != 0) require_usable(request.buffers.input, "input");
    if (request.output_bytes != 0) require_usable(request.buffers.output, "output");
  }

  void require_usable(const void* data, std::string_view role) const override {
    require_readable(data, 1, role, "pass GPU memory to a device communicator");
  }

  region allocate_private(std::size_t bytes) override {
    return allocate_host(bytes, sharing_scope::process);
  }

  region allocate_shared(std::size_t bytes) override {
    if (!ipc_) return allocate_private(bytes);
    return rank_.windows().add(
        rank_.island().share(barrier_, allocate_host(bytes, sharing_scope::host)),
        rank_.island_rank());
  }

  message_engine* messages() noexcept override { return &messages_; }

  void copy_input(const call& request, std::byte* to) override {
    host_copy(to, request.buffers.input, request.used_input_bytes);
  }

  stats run(call_batch calls) override {
    if (calls.front().call->is_message()) return send_recv_on_host(calls);
    if (calls.size() == 1) return run_collective(*calls.front().call);
    return run_on_rank_threads(calls, [](call_batch mine) { return mine.front().rank->run(mine); });
  }

 private:
  /// Beyond this size, using a `buffer` in place gains more than its second step costs.
  static constexpr std::size_t most_eager_bytes_if_registered = 512;

  stats run_collective(const call& request) {
    error_state& errors = rank_.error_state();
    errors.throw_if_failed();
    stats done;
    bool ok = false;
    try {
      request.run_pass(pass::prologue);
      ok = run_protocol(request, done);
      if (ok) request.run_pass(pass::epilogue);
    } catch (const error& cause) {
      errors.fail(cause);
      ok = false;
    } catch (...) {
      errors.fail(functor_error(rank_.rank()));
      leave_failed_call();
      throw;
    }
    if (!ok) [[unlikely]] {
      leave_failed_call();
      errors.throw_failure();
    }
    barrier_.release();
    return done;
  }

  void leave_failed_call() {
    barrier_.release();
    barrier_.quiesce();
  }

  // The members below return false if the communicator has failed.

  bool run_protocol(const call& request, stats& done) {
    worker_->begin_call(barrier_.number() + 1);
    if (may_run_ahead(request)) return run_ahead(request, done);
    if (!barrier_.catch_up()) return false;
    if (request.own_algorithm != nullptr) {
      agree(request, rank_.export_buffers(request));
      done =
          run_own_algorithm({&rank_, &request}, resolve() ? worker_->buffers().begin() : nullptr);
      return true;
    }
    if (request.is_table_driven()) return run_table_driven(request, done);
    if (request.signature.count == 0) {
      done = worker_->one_shot_stats(request, 1);
      barrier_.announce(request, {});
      return barrier_.gather();
    }
    if (choose_algorithm(request.signature, tuning_, request.parts(), request.part_bytes()) ==
        algorithm::packets) {
      return worker_->one_shot(request, done);
    }
    if (ipc_ && suits_eager(request, request.input_bytes)) {
      return run_small_all_reduce(request, done);
    }
    agree(request, rank_.export_buffers(request));
    return run_large(request, done);
  }

  /// Whether the call is small, and some ranks receive from only some others. That follows from the
  /// signature, so it is the same on all ranks that agree.
  bool may_run_ahead(const call& request) const {
    const pattern& kind = request.signature.pattern();
    return (kind.has_root() || kind.is_scan) && request.is_table_driven() &&
           !request.signature.irregular &&
           suits_eager(request, barrier_.longest_input_bytes(request));
  }

  /// Waits only for the ranks whose data this one needs.
  bool run_ahead(const call& request, stats& done) {
    if (!barrier_.make_room()) return false;
    fill_eager_buffer(request, request.used_input_bytes);
    barrier_.announce(request, {});
    const call_extents extents = barrier_.extents_of(request);
    const int me = rank_.island_rank();
    return barrier_.gather_from([&](int peer) { return extents.connects(peer, me); }) &&
           pull_from_eager_buffers(request, extents, done);
  }

  bool pull_from_eager_buffers(const call& request, const call_extents& extents, stats& done) {
    worker_->prefetch_next_eager_buffer(request.used_input_bytes);
    if (!extents.pattern().folds) {
      done = worker_->copy_from_eager_buffers(request, extents);
      return true;
    }
    for (int peer = 0; peer < ranks(); ++peer) {
      worker_->buffers()[peer] = {worker_->eager_buffer(peer), request.buffers.output};
    }
    done = worker_->pull_stats(request, extents, algorithm::packets, 1);
    return worker_->pull(request, extents, false);
  }

  /// Between processes, the eager buffers spare a small all-reduce the staging of its input.
  bool run_small_all_reduce(const call& request, stats& done) {
    const bool may_export = request.input_bytes > most_eager_bytes_if_registered;
    const buffer_handles exported = may_export ? rank_.export_buffers(request) : buffer_handles{};
    if (exported.input == 0) fill_eager_buffer(request, request.input_bytes);
    agree(request, exported);
    for (int peer = 0; may_export && peer < ranks(); ++peer) {
      if (barrier_.of(peer).exported.input != 0) return run_large(request, done);
    }
    request.program->fold({worker_->eager_operands(), holding::elements, request.buffers.output,
                           holding::elements, request.parts(), ranks()},
                          request.reduction);
    done = worker_->one_shot_stats(request, 1);
    return true;
  }

  bool run_table_driven(const call& request, stats& done) {
    if (suits_eager(request, request.used_input_bytes)) {
      fill_eager_buffer(request, request.used_input_bytes);
    }
    const buffer_handles exported = rank_.export_buffers(request);
    agree(request, exported, expose(request, exported));
    const std::size_t longest = barrier_.longest_input_bytes(request);
    if (!suits_eager(request, longest)) return run_large(request, done);
    if (longest > most_eager_bytes_if_registered &&
        request.signature.algorithm != algorithm::packets && resolve()) {
      return worker_->two_shot(request, done);
    }
    return pull_from_eager_buffers(request, barrier_.extents_of(request), done);
  }

  /// Runs an agreed call in place, by cross-memory attach, or through the scratch areas.
  bool run_large(const call& request, stats& done) {
    if (resolve() || !ipc_) return worker_->two_shot(request, done);
    if (request.is_table_driven()) {
      if (cma_collective reads(rank_, *worker_, request); reads.applies()) return reads.run(done);
    }
    return worker_->two_shot(request, done, &ipc_->scratch);
  }

  /// Where peers may read this rank's input by cross-memory attach, or null.
  void* expose(const call& request, const buffer_handles& exported) const {
    if (!ipc_ || !cma_collective::is_balanced(request.signature.pattern(), ranks())) return nullptr;
    const std::size_t bytes = request.used_input_bytes;
    const bool irregular = request.signature.irregular;
    // The peers' blocks may be long although this rank's are short.
    if (bytes == 0 || (irregular && suits_eager(request, bytes))) {
      return worker_->eager_buffer(rank_.island_rank());
    }
    return ipc_->expose(
        request.buffers.input,
        irregular ? std::max(bytes, request.output_bytes) : request.signature.bytes(), exported);
  }

  /// Whether inputs of up to `bytes` go through the eager buffers. The limit is lower where every
  /// rank has to read all of them.
  bool suits_eager(const call& request, std::size_t bytes) const {
    const pattern& kind = request.signature.pattern();
    const bool reads_all = kind.folds && !kind.has_blocks();
    return request.signature.algorithm != algorithm::direct && bytes <= host_worker::eager_bytes &&
           (!reads_all ||
            bytes * static_cast<std::size_t>(ranks()) <= 8 * host_worker::eager_bytes);
  }

  void fill_eager_buffer(const call& request, std::size_t bytes) const {
    std::copy_n(request.buffers.input, bytes, worker_->eager_buffer(rank_.island_rank()));
  }

  void agree(const call& request, const buffer_handles& exported, void* exposed = nullptr) {
    barrier_.announce(request, exported, exposed);
    barrier_.await_agreement(request);
  }

  bool resolve() { return rank_.resolve(barrier_, worker_->buffers()); }
  int ranks() const noexcept { return rank_.island_size(); }

  rank_state& rank_;
  call_barrier& barrier_;
  tuning tuning_;
  std::unique_ptr<host_worker> worker_;  ///< Null in a job of several islands.
  std::unique_ptr<host_ipc> ipc_;        ///< Null then too, and among the threads of one process.
  message_engine messages_{rank_, barrier_.extra()};
};

}  // namespace plenum::detail
