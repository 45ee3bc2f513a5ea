#pragma once

#include <plenum/detail/device/kernel_loader.cuh>
#include <plenum/detail/device/kernels/net.cuh>
#include <plenum/detail/device/launcher.cuh>
#include <plenum/detail/device/shared_gpu/single_launch.cuh>
#include <plenum/detail/device/shared_gpu/stream_barrier.hpp>
#include <plenum/detail/util/cuda.cuh>
#include <plenum/detail/util/deadline.hpp>
#include <plenum/detail/util/spin.hpp>
#include <plenum/detail/util/stream_memops.cuh>
#include <plenum/memory/device_memory.cuh>

#include <cuda_runtime.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>

namespace plenum::detail {

/// Launches for processes that take turns on one GPU, as they do without MPS. A kernel that waited
/// for another process's would waste its whole time slice. So the first rank launches one kernel
/// for all, and the streams order themselves at a `stream_barrier`.
class time_sliced_launcher final : public shared_gpu_launcher {
 public:
  static bool applies(const topology& machine, const options& settings) {
    return machine.time_sliced() && settings.launch == launch::automatic && machine.peer_access;
  }

  /// All ranks of the island construct it together.
  time_sliced_launcher(collective_launcher& own, rendezvous& local_peers)
      : own_(own),
        single_(own),
        barrier_(own.rank().shared_island(),
                 own.rank().island().share_one(local_peers, allocate_pinned,
                                               stream_barrier::bytes(ranks_))),
        skip_flag_(allocate_device(own.rank().device(), sizeof(unsigned))) {
    kernel_loader::load_one(check_arrivals_.address());
  }

  std::string describe_launch() const override {
    return "one launch for all ranks of the island, whose processes share a GPU without MPS\n";
  }

  /// Packing would cost each rank a time slice.
  bool packs_small_calls() const override { return false; }

  /// A stream that waits for another stream's event keeps its process on the GPU for a whole time
  /// slice, and a staged call needs a slice of every rank.
  void yield_to_peers() override {
    if (!std::exchange(was_staged_, false)) return;
    poll_until(after(std::chrono::milliseconds(25)), [this] { return own_.order().has_ended(); });
  }

  bool launch(bool /*shares_thread*/) override {
    const call& request = own_.request();
    if (request.needs_own_kernel()) return false;
    for (int peer = 1; me_ == 0 && peer < ranks_; ++peer) {
      own_.barrier().check_counts(request, peer);
    }
    const call_extents extents = own_.barrier().extents_of(request);
    own_.order().follow_previous(request.stream);
    const std::size_t launches = request.run_pass(pass::prologue, request.stream);
    stats done = extents.longest() == 0 || own_.resolve_buffers() ? run_round(request, extents)
                                                                  : stage(request, extents);
    done.launches += launches + request.run_pass(pass::epilogue, request.stream);
    own_.order().close();
    own_.set_stats(done);
    return true;
  }

 private:
  /// Runs the call in the scratch areas, on a window of every block at a time.
  stats stage(const call& request, const call_extents& extents) {
    const std::size_t size = request.part_bytes();
    const auto inputs = static_cast<std::size_t>(extents.input_blocks());
    const std::size_t blocks = extents.pattern().has_blocks()
                                   ? inputs + static_cast<std::size_t>(extents.output_blocks())
                                   : 1;
    const std::size_t step = elements_to_fill(vector_bytes, size);
    const std::size_t room = own_.workspace().scratch(0).size / size / blocks / step * step;
    if (room == 0) {
      throw error(errc::invalid_usage,
                  concat("options.scratch_bytes is too small for this call; raise it to ",
                         size * step * blocks));
    }
    for (int peer = 0; peer < ranks_; ++peer) {
      std::byte* const scratch = own_.workspace().scratch(peer).memory.get();
      own_.buffers()[peer] = {scratch, scratch + (blocks == 1 ? 0 : inputs * room * size)};
    }
    std::byte* const packed_input = own_.workspace().scratch(me_).memory.get();
    const std::byte* const packed_output = own_.buffers()[me_].output;
    const auto copy = [&](std::byte* to, segment there, const std::byte* from, segment here) {
      if (here.length == 0) return;
      check(cudaMemcpyAsync(to + there.offset * size, from + here.offset * size, here.length * size,
                            cudaMemcpyDefault, request.stream),
            "copy through scratch");
    };

    was_staged_ = !request.signature.captured;
    stats total;
    for (std::size_t first = 0; first < extents.longest(); first += room) {
      const call_extents part = extents.packed(first, room);
      for (int i = 0; i < extents.input_blocks(); ++i) {
        copy(packed_input, part.input_block(me_, i), request.buffers.input,
             extents.input_block(me_, i).window(first, room));
      }
      const stats round = run_round(request, part);
      for (int i = 0; i < extents.output_blocks(); ++i) {
        copy(request.buffers.output, extents.output_block(me_, i).window(first, room),
             packed_output, part.output_block(me_, i));
      }
      total = {round.algorithm, round.transport, total.steps + round.steps,
               total.bytes + round.bytes, total.launches + round.launches};
    }
    return total;
  }

  /// Every stream announces its arrival. The first rank's waits for all, runs the kernel, and then
  /// lets the others go on.
  stats run_round(const call& request, const call_extents& extents) {
    // Never 0, which stands for a rank that has not arrived.
    const auto number =
        static_cast<std::uint32_t>((own_.barrier().number() - 1) % island_view::call_mask + 1);
    stream_memops words(request.stream);
    words.write(barrier_[me_].new_arrival, 1).write(barrier_[me_].arrived, number);
    if (me_ != 0) {
      words.await(barrier_[me_].done).write(barrier_[me_].done, 0).enqueue();
      return single_launch::stats_of(own_.rank(), request, extents, 0);
    }
    for (int peer = 1; peer < ranks_; ++peer) words.await(barrier_[peer].arrived);
    words.enqueue();
    auto* const skip_flag = start_of<unsigned>(skip_flag_);
    check_arrivals_.launch({1, warp_threads, request.stream},
                           own_.workspace().context_of_call(number), &barrier_[0], skip_flag);
    const std::size_t launches = 1 + single_.launch(request, extents, request.stream, skip_flag);
    for (int peer = 0; peer < ranks_; ++peer) words.write(barrier_[peer].arrived, 0);
    for (int peer = 1; peer < ranks_; ++peer) words.write(barrier_[peer].done, 1);
    words.enqueue();
    return single_launch::stats_of(own_.rank(), request, extents, launches);
  }

  collective_launcher& own_;
  int me_ = own_.rank().island_rank();
  int ranks_ = own_.rank().island_size();
  kernel<kernel_context, const stream_barrier_slot*, unsigned*> check_arrivals_ =
      &check_arrivals_kernel<stream_barrier_slot>;
  bool was_staged_ = false;
  single_launch single_;
  stream_barrier barrier_;
  region
      skip_flag_;  // freed first, which waits for the GPU while the barrier's watchdog still runs
};

}  // namespace plenum::detail
