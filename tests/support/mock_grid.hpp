#pragma once

// Runs a host rank's collectives as a device rank's are run between islands: recorded as steps,
// which threads in the place of a kernel then hand to a real proxy. ThreadSanitizer can watch that.

#include "support/mock_team.hpp"

#include <plenum/detail/comm/access.hpp>
#include <plenum/detail/enqueue/host_rendezvous.hpp>
#include <plenum/detail/net/collective_proxy.hpp>
#include <plenum/detail/net/step_recorder.hpp>
#include <plenum/detail/protocol/net_program.hpp>
#include <plenum/detail/shm/staging_buffers.hpp>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

namespace mock {

struct whole_grid : team {
  error_state& errors;

  bool sync(bool ok) const { return all(ok); }
  void copy(const single_copy& job) const { move(job, false); }

  template <class Poll>
  bool wait(Poll& poll) const {
    while (poll() != nobody) std::this_thread::yield();  // The proxy ends it after a failure.
    return true;
  }

  void report_length(int peer, std::size_t sent, std::size_t expected) const {
    errors.fail({plenum::errc::mismatch, concat(sent, " for ", expected), {peer}});
  }
  void report_misuse(misuse fault) const {
    errors.fail({plenum::errc::invalid_usage, describe(fault)});
  }
};

class step_engine final : public net_engine {
 public:
  /// Replaces the network engine of each rank of `comm`. All of them call it together.
  template <class Comm>
  static step_engine& install(Comm& comm, bool kernels_wait, proxy_memory::gpu_access gpu = {}) {
    rank_state& rank = *access::state(comm);
    host_rendezvous world(rank);
    auto made = std::make_unique<step_engine>(rank, world, kernels_wait, std::move(gpu));
    step_engine& installed = *made;
    world.barrier();
    rank.attach(std::move(made));
    return installed;
  }

  step_engine(rank_state& rank, rendezvous& world, bool kernels_wait, proxy_memory::gpu_access gpu)
      : rank_(rank),
        kernels_wait_(kernels_wait),
        staging_(rank.island().share_slices(rank.island().among(world),
                                            rank.island().settings().scratch_bytes)),
        shared_(allocate_host, std::move(gpu)),
        proxy_(world, rank.shared_island(), shared_, registered_) {}

  plenum::stats run(call_batch calls) override { return run_own(calls); }

  plenum::stats run_own(call_batch mine) override {
    const call& request = *mine.front().call;
    if (request.signature.irregular) {
      // A host rank takes its extents from here. Its counts are left for the steps to check.
      rank_.barrier().announce(request, {});
      rank_.barrier().await_posts(false);
    }
    const plenum::stats done = recorder_.record(mine.front());
    std::ranges::copy(recorder_.blocks(), blocks_.begin());
    proxy_.expect(request.signature);
    bool ok = true;
    for (std::span rest = recorder_.steps(); !rest.empty();) {
      const auto stream_waits = [&](const net_step& next) {
        return !kernels_wait_ && recorder_.awaited_by(next) != nullptr;
      };
      while (stream_waits(rest[0]) && team::load<true>(recorder_.awaited_by(rest[0])) == 0) {
        std::this_thread::yield();
      }
      const std::span next(rest.begin(), std::find_if(rest.begin() + 1, rest.end(), stream_waits));
      rest = rest.subspan(next.size());
      ok = ok && run_kernel(request, next, rest.empty());
    }
    rank_.error_state().throw_if_failed();
    return done;
  }

  const step_recorder& recorder() const { return recorder_; }

 private:
  bool run_kernel(const call& request, std::span<const net_step> steps, bool ends_call) {
    return launch(1, 1, reported_, [&](team& mine) {
      const whole_grid all{mine, rank_.error_state()};
      net_runner runner(all, memory_.proxy, request.signature);
      // Leaving the folds to the thread that does not lead shows any barrier that is missing.
      const auto fold = [&](const fold_job& job) {
        if (job.count != 0 && mine.thread() == 1) request.program->fold(job, request.reduction);
      };
      const bool ok = std::ranges::all_of(steps, [&](const net_step& next) {
        return request.signature.pattern().folds ? run_net_step(runner, memory_, next, fold)
                                                 : run_net_step(runner, memory_, next, no_fold{});
      });
      if (ends_call) runner.end_call();
      return ok;
    });
  }

  /// Threads of one process count as having registered all their memory, but for every third.
  static registered_inputs inputs_of(const rank_state& rank) {
    if (!rank.peers().island_is_one_process()) return {};
    return {[stages = rank.rank() % 3 == 2](std::span<const std::byte> input) {
              return stages ? 0 : address_of(input.data());
            },
            [](int /*owner*/, std::uint64_t handle) {
              return std::bit_cast<const std::byte*>(handle);
            }};
  }

  rank_state& rank_;
  bool kernels_wait_;
  registered_inputs registered_ = inputs_of(rank_);
  staging_buffers staging_;
  island_scratch scratch_{staging_.starts(), staging_.starts(), staging_.bytes()};
  proxy_memory shared_;
  collective_proxy proxy_;
  table<peer_blocks> blocks_{rank_.size()};
  table<std::size_t> lengths_{2 * rank_.size()};
  table<std::uintptr_t> offered_{rank_.size()};
  net_memory memory_{
      proxy_.view(),  rank_.size(), blocks_.data(), lengths_.data(), lengths_.data() + rank_.size(),
      offered_.data()};
  step_recorder recorder_{memory_, scratch_, registered_, kernels_wait_};
  reports reported_;
};

}  // namespace mock
