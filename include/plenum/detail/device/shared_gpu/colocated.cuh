#pragma once

#include <plenum/detail/device/launcher.cuh>
#include <plenum/detail/device/shared_gpu/single_launch.cuh>
#include <plenum/op/hooks.hpp>

#include <algorithm>
#include <cstddef>
#include <span>
#include <string>
#include <vector>

namespace plenum::detail {

/// Launches for co-located ranks: those of one process on one GPU. If they are the whole island,
/// their leader, the first of them, launches one kernel for all. Otherwise each needs a kernel, and
/// the leader moves those to side streams that would otherwise queue behind each other.
class colocated_launcher final : public shared_gpu_launcher {
 public:
  /// A rank that is alone in its island gains too, since the single launch has no flags.
  static bool applies(const topology& machine, const layout& chosen, int island_rank) {
    return chosen.waits_for != host_wait::none &&
           (machine.gpus.size() == 1 || machine.colocated_ranks(island_rank).size() > 1);
  }

  colocated_launcher(collective_launcher& own, const topology& machine)
      : own_(own),
        island_ranks_(machine.colocated_ranks(own.rank().island_rank())),
        may_launch_for_all_(machine.one_gpu() && machine.one_process() && machine.peer_access &&
                            allows_single_launch(own.rank().island().settings().launch)),
        members_(static_cast<int>(island_ranks_.size())),
        single_(own) {}

  std::string describe_launch() const override {
    return may_launch_for_all_ ? "one launch for all ranks of the island\n" : "";
  }

  /// On the leader's thread, `cudaStreamPerThread` would name the leader's own stream.
  void before_announce() override {
    if (own_.request().stream == cudaStreamPerThread && !leads()) own_.order().use_side_stream();
  }

  bool launch(bool shares_thread) override {
    for (collective_launcher** member = members_.begin(); const int peer : island_ranks_) {
      *member++ = static_cast<collective_launcher*>(own_.barrier().of(peer).handle);
    }
    if (one_launch_serves_all()) {
      if (leads()) launch_for_all();
      return true;
    }
    own_.site().require_concurrency(shares_thread);
    const auto blocks_others = [&](const collective_launcher* member) {
      return repeats_stream(member) ||
             (member->announced_stream() == cudaStreamLegacy && members_.size() > 1);
    };
    if (std::none_of(members_.begin(), members_.end(), blocks_others)) {
      collective_launcher* const self = &own_;
      launch_for_each({&self, 1});
    } else if (leads()) {
      for (collective_launcher* member : members_) {
        if (blocks_others(member)) member->order().use_side_stream();
      }
      launch_for_each(members_);
    }
    return true;
  }

 private:
  bool leads() const noexcept { return island_ranks_.front() == own_.rank().island_rank(); }

  bool one_launch_serves_all() const {
    const call& request = own_.request();
    const auto in_my_capture = [&](const collective_launcher* member) {
      return member->request().stream_id == request.stream_id;
    };
    return may_launch_for_all_ && !request.needs_own_kernel() &&
           (!request.signature.captured ||
            std::all_of(members_.begin(), members_.end(), in_my_capture));
  }

  /// Whether an earlier member uses the same stream.
  bool repeats_stream(const collective_launcher* member) const {
    const auto same = [&](const collective_launcher* other) {
      return other->announced_stream() == member->announced_stream();
    };
    return *std::find_if(members_.begin(), members_.end(), same) != member;
  }

  /// If the whole island has hooks of one type, a kernel can apply all of them as it loads and
  /// stores, which spares the prologues and epilogues. Returns that call, or null.
  const call* fuse_hooks() {
    const call& request = own_.request();
    const passes* const hooks = request.passes;
    const auto has_same = [&](const collective_launcher* member) {
      return member->request().passes == hooks;
    };
    if (hooks == nullptr || hooks->add_hooks == nullptr ||
        members_.size() != own_.rank().island_size() || members_.size() > most_fused_ranks ||
        !request.reachable || request.parts() == 0 || request.needs_own_kernel() ||
        !std::all_of(members_.begin(), members_.end(), has_same)) {
      return nullptr;
    }
    for (int peer = 0; peer < members_.size(); ++peer) {
      hooks->add_hooks(fused_reduction_, peer, false, members_[peer]->request());
    }
    fused_ = request;
    fused_.signature.algorithm = algorithm::direct;
    fused_.kernels = hooks->fused_kernels;
    fused_.reduction = fused_reduction_;
    fused_.passes = nullptr;
    return &fused_;
  }

  /// With fused hooks, the kernel works on the buffers that the users passed.
  void use_callers_buffers(collective_launcher& member) const {
    for (int peer = 0; peer < members_.size(); ++peer) {
      member.buffers()[peer] = members_[peer]->request().callers;
    }
  }

  void launch_for_all() {
    const call& request = own_.request();
    for (int peer = 1; peer < members_.size(); ++peer) own_.barrier().check_counts(request, peer);
    const call* const fused = fuse_hooks();
    fused != nullptr ? use_callers_buffers(own_) : static_cast<void>(own_.resolve_buffers());

    cudaStream_t stream = own_.order().stream();
    for (const collective_launcher* member : members_) {
      if (!repeats_stream(member)) member->order().order_before(stream);
      member->order().follow_previous(stream);
    }
    std::size_t launches = 0;
    const auto run_passes = [&](pass which) {
      if (fused != nullptr) return;
      for (const collective_launcher* member : members_) {
        launches += member->request().run_pass(which, stream);
      }
    };
    const call_extents extents = own_.barrier().extents_of(request);
    run_passes(pass::prologue);
    launches += single_.launch(fused != nullptr ? *fused : request, extents, stream);
    run_passes(pass::epilogue);
    own_.order().close();
    for (collective_launcher* member : members_) {
      member->order().close_with(own_.order());
      member->set_stats(single_launch::stats_of(member->rank(), request, extents, launches));
    }
  }

  /// All prologues come first, since one that followed a waiting kernel might queue behind it.
  void launch_for_each(std::span<collective_launcher* const> members) {
    const call* const fused = fuse_hooks();
    for (collective_launcher* member : members) {
      if (fused != nullptr) use_callers_buffers(*member);
      member->prepare_kernel(fused);
    }
    for (collective_launcher* member : members) member->launch_kernel();
  }

  collective_launcher& own_;
  std::vector<int> island_ranks_;  ///< Of the co-located ranks, this one included.
  bool may_launch_for_all_;
  table<collective_launcher*> members_;  ///< Their launchers, during a call.
  single_launch single_;
  call fused_;
  alignas(cache_line) std::byte fused_reduction_[passes::most_fused_bytes];
};

}  // namespace plenum::detail
