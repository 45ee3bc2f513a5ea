#pragma once

#include <plenum/detail/device/kernel_loader.cuh>
#include <plenum/detail/device/launcher.cuh>
#include <plenum/detail/device/shared_gpu/find_buffers.cuh>
#include <plenum/detail/device/shared_gpu/single_launch.cuh>
#include <plenum/detail/device/shared_gpu/stream_barrier.hpp>
#include <plenum/detail/util/cuda.cuh>
#include <plenum/detail/util/deadline.hpp>
#include <plenum/detail/util/stream_memops.cuh>
#include <plenum/memory/device_memory.cuh>

#include <cuda_runtime.h>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>

namespace plenum::detail {

/// Launches for processes that take turns on one GPU, as they do without MPS. A kernel that waited
/// for another process's would waste its whole time slice. So one rank launches a kernel for all,
/// and the streams order themselves at a `stream_barrier`.
///
/// Each rank offers its own buffers if they are registered, and otherwise copies through its
/// staging buffer. No host knows what the others do, so every call has the rounds that staging
/// needs.
class time_sliced_launcher final : public shared_gpu_launcher {
 public:
  static bool applies(const topology& machine, const options& settings) {
    return machine.whole_job && machine.time_sliced() && allows_single_launch(settings.launch) &&
           machine.peer_access;
  }

  /// All ranks of the island construct it together.
  time_sliced_launcher(collective_launcher& own, rendezvous& local_peers)
      : own_(own),
        single_(own),
        barrier_(own.rank().shared_island(),
                 own.rank().island().share_one(local_peers, allocate_pinned,
                                               stream_barrier::bytes(ranks_))),
        found_(allocate_device(own.rank().device(),
                               sizeof(found_buffers) + static_cast<std::size_t>(ranks_) *
                                                           sizeof(found_buffers::entry))) {
    kernel_loader::load_one(find_buffers_.address());
  }

  std::string describe_launch() const override {
    return "one launch for all ranks of the island, whose processes share a GPU without MPS\n";
  }

  bool is_time_sliced() const override { return true; }

  /// A stream that waits for another stream's event keeps its process on the GPU for a whole time
  /// slice, and a staged call needs a slice of every rank. If a peer is late, this waits only once.
  void yield_to_peers() override {
    if (!std::exchange(was_staged_, false)) return;
    const std::chrono::milliseconds patience(is_ahead_ ? 0 : 25);
    is_ahead_ = !poll_until(after(patience), [this] { return own_.order().has_ended(); });
  }

  bool launch(bool /*shares_thread*/) override {
    const call& request = own_.request();
    if (request.own_algorithm != nullptr) return false;
    if (is_ahead_) is_ahead_ = !own_.order().has_ended();
    own_.order().follow_previous(request.stream);
    context_ = own_.site().context_of(request);
    // The rounds of a `_v` call depend on counts that no host knows. So it runs a kernel a rank,
    // after a round without data that compares the calls.
    if (request.needs_own_kernel() || request.signature.irregular) {
      run(request, {request.signature, ranks_, 0});
      return false;
    }
    const std::size_t launches = request.run_pass(pass::prologue, request.stream);
    stats done = run(request, {request.signature, ranks_, request.parts()});
    done.launches += launches + request.run_pass(pass::epilogue, request.stream);
    own_.order().close();
    own_.set_stats(done);
    return true;
  }

 private:
  using offer = stream_barrier_slot::offer;

  struct shown_call {
    offer offered;
    call_note call;
  };

  /// The elements of each block that a round takes.
  std::size_t room_for(const call& request, const call_extents& extents) const {
    const std::size_t size = request.part_bytes();
    const auto blocks = static_cast<std::size_t>(
        extents.pattern().has_blocks() ? extents.input_blocks() + extents.output_blocks() : 1);
    const std::size_t step = elements_to_fill(vector_bytes, size);
    const std::size_t room = own_.workspace().scratch(me_).size() / size / blocks / step * step;
    if (room == 0 && extents.longest() != 0) {
      throw error(errc::invalid_usage,
                  concat("options.scratch_bytes is too small for this call; raise it to ",
                         size * step * blocks));
    }
    return std::max<std::size_t>(room, 1);
  }

  /// The first rank launches, unless it might leave a call early because it only sends.
  offer offer_for(const call& request, const call_extents& extents, bool is_one_round) const {
    int launcher = 0;
    if (is_one_round && extents.longest() != 0 && extents.only_sends(0)) {
      launcher = extents.pattern().to_root ? extents.root() : 1;
    }
    offer mine{{}, context_.island.digest, static_cast<std::uint16_t>(launcher), 1};
    if (const auto shared = own_.site().share(request)) {
      mine.buffers = {own_.site().address_at(launcher, shared->front()),
                      own_.site().address_at(launcher, shared->back())};
      mine.is_staged = 0;
    }
    return mine;
  }

  /// Runs the call on a window of every block at a time.
  stats run(const call& request, const call_extents& extents) {
    const std::size_t size = request.part_bytes();
    const std::size_t room = room_for(request, extents);
    const bool has_blocks = extents.pattern().has_blocks();
    const offer mine = offer_for(request, extents, extents.longest() <= room);
    const bool stages = mine.is_staged != 0 && extents.longest() != 0;
    const bool leaves = stages && extents.longest() <= room && extents.only_sends(me_);
    round_layout place{
        0, (has_blocks ? extents.longest() : room) * size, own_.workspace().staging_table(),
        has_blocks ? static_cast<std::size_t>(extents.input_blocks()) * room * size : 0,
        room * size};
    std::byte* const staged = own_.workspace().scratch(me_).data();
    const auto copy = [&](std::byte* to, segment there, const std::byte* from, segment here) {
      if (here.length == 0 || to + there.offset * size == from + here.offset * size) return;
      check(cudaMemcpyAsync(to + there.offset * size, from + here.offset * size, here.length * size,
                            cudaMemcpyDefault, request.stream),
            "copy through scratch");
    };

    // An earlier call that this rank has left may still use its slot and its staging buffer. A
    // graph may be launched after any call.
    stream_memops words(request.stream);
    if (has_left_a_call_ || request.signature.captured) words.await_zero(barrier_[me_].busy);
    if (stages) words.enqueue();
    has_left_a_call_ = has_left_a_call_ || leaves;
    was_staged_ = stages && !leaves && !request.signature.captured;
    show(words, request, mine);

    stats total{.steps = 0};
    for (std::size_t first = 0; first == 0 || first < extents.longest(); first += room) {
      const call_extents part = extents.packed(first, room);
      for (int i = 0; stages && i < extents.input_blocks(); ++i) {
        copy(staged, part.input_block(me_, i), request.buffers.input,
             extents.input_block(me_, i).window(first, room));
      }
      place.first_byte = first * size;
      const std::size_t launches = run_round(words, request, part, place, mine.launcher, leaves);
      for (int i = 0; stages && !leaves && i < extents.output_blocks(); ++i) {
        copy(request.buffers.output, extents.output_block(me_, i).window(first, room),
             staged + place.staged_output, part.output_block(me_, i));
      }
      const stats round = single_launch::stats_of(own_.rank(), request, part, launches);
      total = {round.algorithm, round.transport, total.steps + round.steps,
               total.bytes + round.bytes, total.launches + round.launches};
    }
    if (leaves) {
      copy(request.buffers.output, extents.received(me_, me_), request.buffers.input,
           extents.sent(me_, me_));
    }
    return total;
  }

  /// Has the stream write its offer, and which call it has reached.
  void show(stream_memops& words, const call& request, const offer& mine) {
    // Once there is a graph, only a call that follows another in one capture knows what came
    // before.
    const bool is_captured = request.signature.captured;
    const bool follows_last = shown_ && (is_captured ? capture_ == request.stream_id : !capture_);
    words.copy(&barrier_[me_].offered, mine, follows_last ? &shown_->offered : nullptr);
    words.copy(&own_.rank().error_state().mine().kernels.arrival, context_.call,
               follows_last ? &shown_->call : nullptr);
    shown_ = {mine, context_.call};
    if (is_captured) {
      capture_ = request.stream_id;
    } else if (capture_) {
      shown_.reset();
    }
  }

  /// Every stream announces its arrival. The launcher's waits for all, runs the kernel, and then
  /// lets the others go on. Returns how many kernels this rank has launched.
  std::size_t run_round(stream_memops& words, const call& request, const call_extents& part,
                        const round_layout& place, int launcher, bool leaves) {
    words.copy(&barrier_[me_].busy, make_packet(1, 1));  // sets `new_arrival` too
    if (me_ != launcher) {
      words.write(barrier_.arrived(launcher, me_), 1);
      if (!leaves) words.await_zero(barrier_[me_].busy);
      words.enqueue();
      return 0;
    }
    const auto for_each_peer = [&](const auto& visit) {
      for (int peer = 0; peer < ranks_; ++peer) {
        if (peer != me_) visit(peer);
      }
    };
    for_each_peer([&](int peer) { words.await(barrier_.arrived(me_, peer)); });
    words.enqueue();
    auto* const found = start_of<found_buffers>(found_);
    find_buffers_.launch({1, warp_threads, request.stream}, context_, &barrier_[0], place, found);
    for (int peer = 0; peer < ranks_; ++peer) {
      own_.buffers()[peer] = found_buffers::placeholder(peer);
    }
    const std::size_t launches =
        single_.launch(request, part, request.stream, found, place.staged_stride);
    // The launcher leaves first, so that the ranks are never all busy with different calls.
    for_each_peer([&](int peer) { words.write(barrier_.arrived(me_, peer), 0); });
    words.write(barrier_[me_].busy, 0);
    for_each_peer([&](int peer) { words.write(barrier_[peer].busy, 0); });
    words.enqueue();
    return 1 + launches;
  }

  collective_launcher& own_;
  int me_ = own_.rank().island_rank();
  int ranks_ = own_.rank().island_size();
  kernel<kernel_context, const stream_barrier_slot*, round_layout, found_buffers*> find_buffers_ =
      &find_buffers_kernel<stream_barrier_slot>;
  kernel_context context_;                ///< Of the call that is being launched.
  std::optional<shown_call> shown_;       ///< The last call.
  std::optional<std::uint64_t> capture_;  ///< The last that held a call.
  bool was_staged_ = false;
  bool is_ahead_ = false;  ///< Whether `yield_to_peers` gave up on a call that may still wait.
  bool has_left_a_call_ = false;
  single_launch single_;
  stream_barrier barrier_;
  region found_;  // freed first, which waits for the GPU while the barrier's watchdog still runs
};

}  // namespace plenum::detail
