#pragma once

#include <plenum/core/error.hpp>
#include <plenum/core/stats.hpp>
#include <plenum/detail/call/call.hpp>
#include <plenum/detail/call/signature.hpp>
#include <plenum/detail/comm/rank.hpp>
#include <plenum/detail/enqueue/host_rendezvous.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/detail/util/text.hpp>
#include <plenum/plan/detail/exec/interpreter.hpp>
#include <plenum/plan/detail/exec/workspace.hpp>
#include <plenum/plan/detail/ir/program.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <numeric>
#include <span>
#include <utility>

namespace plenum::detail {

/// A plan that has been fitted to the buffers of a call. `call::reduction` points to it.
class plan_call {
 public:
  /// Throws if the plan cannot serve the call, and otherwise completes the call's signature.
  /// `has_fold` is indexed by `plan_fold`. `always_in_place` says that peers can access any buffer
  /// without staging.
  plan_call(std::shared_ptr<const plan_program> plan, call& request, const rank_state& rank,
            std::shared_ptr<rank_state> host, std::span<const bool> has_fold, bool always_in_place)
      : plan_(std::move(plan)), host_(std::move(host)) {
    check_ranks(rank.island().peer_table());
    for (std::size_t fold = 0; fold < has_fold.size(); ++fold) {
      if (!plan_->folds[fold] || has_fold[fold]) continue;
      fail("it reduces by \"", fold_names[fold], "\", which ", name_element(request.signature),
           " does not have; give the type operator", fold == 0 ? "+" : "<");
    }
    measure(request);
    check_overlap(request, rank.rank());
    needs_.staging = must_stage_ || (plan_->shares_buffers && !always_in_place);
    request.signature.root = static_cast<std::int32_t>(plan_->digest);
  }

  static const plan_call& of(const call& request) {
    return *static_cast<const plan_call*>(request.reduction);
  }

  const plan_program& program() const noexcept { return *plan_; }

  /// Gives every rank among `calls` a workspace for its call.
  template <class Space>
  static void set_up(std::span<const issued_call> calls) {
    const auto has_workspace = [](const issued_call& next) {
      return plan_workspaces::of(*next.rank).find(of(*next.call).needs_) != nullptr;
    };
    if (std::ranges::all_of(calls, has_workspace)) return;
    run_on_rank_threads(calls, [](std::span<const issued_call> mine) {
      of(*mine.front().call).make_workspace<Space>(*mine.front().rank, *mine.front().call);
      return stats{};
    });
  }

  plan_job job_for(const issued_call& issued, bool is_exported) const {
    const call& request = *issued.call;
    plan_workspace& place = *plan_workspaces::of(*issued.rank).find(needs_);
    place.is_in_graph = place.is_in_graph || request.signature.captured;

    plan_job job = place.job();
    job.digest = static_cast<std::uint32_t>(digest(
                     {reinterpret_cast<const char*>(&request.signature), sizeof(signature)})) >>
                 1;
    job.cell_bytes = needs_.cell_bytes;
    job.chunk_cells = needs_.chunk_cells;
    job.callers = request.buffers;
    job.is_staged = must_stage_ || (plan_->shares_buffers && !is_exported);
    job.runs_in_place = plan_->shares_buffers && !job.is_staged;
    const auto staged = [&](plan_area buffer, std::size_t bytes, std::size_t parts,
                            std::size_t chunks) {
      const plan_operand start = plan_->start_of(buffer, issued.rank->rank());
      return staged_buffer{
          job.area_starts[static_cast<int>(start.area)] + start.index * chunk_bytes(), parts,
          bytes / parts, chunks / parts * chunk_bytes()};
    };
    job.input =
        staged(plan_area::input, request.input_bytes, plan_->input_parts(), plan_->input_chunks);
    job.output = staged(plan_area::output, request.output_bytes, plan_->output_parts(),
                        plan_->output_chunks);
    return job;
  }

  stats stats_of(int rank) const {
    const rank_program& mine = plan_->of(rank);
    return {plan_->has_packets ? algorithm::packets : algorithm::direct,
            {},
            1 + mine.waits,
            static_cast<std::size_t>(mine.remote_chunks * static_cast<double>(chunk_bytes()))};
  }

  template <class... Parts>
  [[noreturn]] void fail(const Parts&... parts) const {
    throw_invalid_argument(plan_->source, ": ", parts...);
  }

 private:
  std::size_t chunk_bytes() const { return needs_.chunk_cells * needs_.cell_bytes; }

  template <class Space>
  void make_workspace(rank_state& rank, call request) const {
    const signature& subject = request.signature;
    if (!rank.island().peer_table().one_island()) {
      // Run an empty call first. Only that lets an island which is in a different collective detect
      // the mismatch.
      static constexpr own_algorithm idle{
          nullptr, [](const issued_call&, const rank_buffers*, stream_handle) { return stats{}; }};
      request.own_algorithm = &idle;
      const issued_call issued{&rank, &request};
      rank.run({&issued, 1});
    }
    if (host_.get() != &rank) host_->await_async_calls();
    plan_workspaces& workspaces = plan_workspaces::of(rank);
    const workspace_needs room = workspaces.room_for(needs_);
    auto made = std::make_unique<plan_workspace>(space_traits<Space>(), rank, *host_, subject,
                                                 *plan_, room);
    if (!subject.captured) workspaces.free_replaced_by(room);
    workspaces.add(std::move(made));
    // Freeing waits for the GPU, so no peer may launch a kernel that waits for this rank until now.
    host_rendezvous(*host_).barrier();
  }

  void check_ranks(const peer_table& job) const {
    if (plan_->ranks() != job.size()) {
      fail("gpus: the plan is for ", plan_->ranks(), " ranks, but the communicator has ",
           job.size());
    }
    for (int rank = 0; rank < job.size() && !job.one_island(); ++rank) {
      for (const int peer : plan_->of(rank).mapped) {
        if (job.places().island_of(rank) == job.places().island_of(peer)) continue;
        fail("gpus[", rank, "]: it loads or stores the memory of rank ", peer,
             ", which it does not map; use a plan with port channels between them");
      }
    }
  }

  void measure(const call& request) {
    const std::size_t size = request.signature.element_bytes;
    const std::size_t input = request.input_bytes;
    const std::size_t output = request.output_bytes;
    needs_.plan = plan_->digest;
    needs_.cell_bytes = std::lcm(std::lcm(plan_->alignment, size), sizeof(std::uint32_t));
    const std::size_t chunk = plan_->input_chunks != 0 ? ceil_div(input, plan_->input_chunks)
                                                       : ceil_div(output, plan_->output_chunks);
    needs_.chunk_cells = std::max<std::size_t>(ceil_div(chunk, needs_.cell_bytes), 1);
    const bool divides = input == plan_->input_chunks * chunk_bytes() &&
                         output == plan_->output_chunks * chunk_bytes();
    must_stage_ = !divides || plan_->writes_input;

    const std::size_t part = input / size / plan_->input_parts() * size;
    if (!plan_->collective.is_known() && !divides) {
      fail("collective: its layout is unknown, so it cannot be padded; pass ", plan_->input_chunks,
           " and ", plan_->output_chunks, " chunks that are one multiple of ", needs_.cell_bytes,
           " bytes");
    }
    if (!divides &&
        (input != part * plan_->input_parts() || output != part * plan_->output_parts())) {
      fail("collective: ", plan_->collective.name, " takes ", plan_->input_parts(), " and gives ",
           plan_->output_parts(), " blocks of one length, but the input has ", input / size,
           " elements and the output ", output / size);
    }
    const std::size_t message = plan_->output_parts() > plan_->input_parts() ? output : input;
    if (message < plan_->least_bytes || message > plan_->most_bytes) {
      fail(message < plan_->least_bytes ? "min" : "max", "_message_size: the plan is for ",
           plan_->least_bytes, " to ", plan_->most_bytes, " bytes, not ", message);
    }
    if (needs_.chunk_cells > plan_->most_cells) {
      fail("reuse_resources: a chunk of ", chunk, " bytes overflows its ",
           plan_->most_cells * needs_.cell_bytes,
           " in the scratch pool; pass less, or use a pipeline");
    }
    constexpr std::size_t longest_chunk = std::size_t{1} << 40;
    if (chunk > longest_chunk) fail("a chunk has at most 1 TiB, not ", chunk, " bytes");
  }

  void check_overlap(const call& request, int rank) const {
    const auto [input, output] = request.buffers;
    if (!plan_->is_in_place) {
      if (!overlap(input, request.input_bytes, output, request.output_bytes)) return;
      fail("inplace: the plan is not in place, but input and output overlap; pass them apart");
    }
    if (request.input_bytes == 0 || request.output_bytes == 0) return;
    const auto mine = static_cast<std::size_t>(rank);
    const bool gathers = plan_->output_parts() > plan_->input_parts();
    const bool scatters = plan_->input_parts() > plan_->output_parts();
    if (address_of(input) + (scatters ? mine * request.output_bytes : 0) ==
        address_of(output) + (gathers ? mine * request.input_bytes : 0)) {
      return;
    }
    if (!gathers && !scatters) fail("inplace: the plan is in place; pass one buffer as both");
    fail("inplace: the plan is in place; pass block ", rank,
         gathers ? " of the output as the input" : " of the input as the output");
  }

  std::shared_ptr<const plan_program> plan_;
  std::shared_ptr<rank_state> host_;
  workspace_needs needs_;
  bool must_stage_ = false;
};

}  // namespace plenum::detail
