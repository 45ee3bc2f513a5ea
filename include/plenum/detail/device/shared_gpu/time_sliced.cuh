#pragma once

#include <plenum/detail/device/between_processes.cuh>
#include <plenum/detail/device/kernels/net.cuh>
#include <plenum/detail/device/shared_gpu/stream_barrier.hpp>
#include <plenum/detail/util/cuda.cuh>
#include <plenum/detail/util/deadline.hpp>
#include <plenum/detail/util/leak.hpp>
#include <plenum/detail/util/stream_memops.cuh>
#include <plenum/memory/device_memory.cuh>

#include <cuda_runtime.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>

namespace plenum::detail {

/// A rank among processes that take turns on one GPU, as they do without MPS. A kernel that waited
/// for another's would burn its whole turn, so the first rank launches for all, and the streams
/// order themselves at a `stream_barrier`.
class time_sliced_rank final : public process_device_rank {
 public:
  time_sliced_rank(std::shared_ptr<detail::island> shared, rendezvous& ranks,
                   const topology& machine)
      : process_device_rank(std::move(shared), ranks, machine),
        stream_barrier_(std::make_unique<stream_barrier>(
            shared_island(),
            island().share_one(ranks, allocate_pinned, stream_barrier::bytes(island_size())))),
        skip_flag_(allocate_device(device(), sizeof(unsigned))) {}

  time_sliced_rank(const time_sliced_rank&) = delete;
  time_sliced_rank& operator=(const time_sliced_rank&) = delete;

  /// A call that is still in flight keeps its watchdog for good.
  ~time_sliced_rank() override {
    if (!port().ends_soon()) leak(std::move(stream_barrier_), std::move(skip_flag_));
  }

  std::string describe_launch() const override {
    return "one launch for all ranks of the island, whose processes share a GPU without MPS\n";
  }

  /// Packing would cost each rank a turn on the GPU.
  const passes* packing_passes() const override { return nullptr; }

  /// A stream that waits for another's event keeps its process on the GPU for a whole turn, and a
  /// staged call needs a turn of every rank.
  void make_way() override {
    if (!std::exchange(needs_turns_, false)) return;
    nap_until(after(std::chrono::milliseconds(25)), [this] { return port().has_ended(); });
  }

  stats run(const call& request) override {
    if (request.needs_own_kernel()) return process_device_rank::run(request);
    error_state().throw_if_failed();
    stats done;
    try {
      announce(request, export_buffers(request));
      barrier().release();
      await_agreement(request);
      for (int peer = 1; island_rank() == 0 && peer < island_size(); ++peer)
        check_counts(request, peer);
      const call_extents flow = extents_of(request);
      on_device([&] {
        port().open(request);
        port().follow_previous(request.stream);
        const std::size_t launches = request.run_pass(pass::before, request.stream);
        done = flow.longest() == 0 || resolve(plan().buffers()) ? take_part(request, flow)
                                                                : stage(request, flow);
        done.launches += launches + request.run_pass(pass::after, request.stream);
        port().close();
      });
    } catch (const error& cause) {
      error_state().fail(cause);
      error_state().throw_failure();
    }
    return done;
  }

 private:
  /// Runs the call in the scratch areas, on a window of every block at a time.
  stats stage(const call& request, const call_extents& flow) {
    const std::size_t size = request.part_bytes();
    const auto inputs = static_cast<std::size_t>(flow.input_blocks());
    const std::size_t blocks =
        flow.pattern().has_blocks() ? inputs + static_cast<std::size_t>(flow.output_blocks()) : 1;
    const std::size_t step = elements_to_fill(vector_bytes, size);
    const std::size_t room = workspace().scratch(0).size / size / blocks / step * step;
    if (room == 0) {
      throw error(errc::invalid_usage,
                  concat("options.scratch_bytes is too small for this call; raise it to ",
                         size * step * blocks));
    }
    for (int peer = 0; peer < island_size(); ++peer) {
      std::byte* const scratch = workspace().scratch(peer).memory.get();
      plan().buffers()[peer] = {scratch, scratch + (blocks == 1 ? 0 : inputs * room * size)};
    }
    std::byte* const packed_input = workspace().scratch(island_rank()).memory.get();
    const std::byte* const packed_output = plan().buffers()[island_rank()].output;
    const auto copy = [&](std::byte* to, segment there, const std::byte* from, segment here) {
      if (here.length == 0) return;
      check(cudaMemcpyAsync(to + there.offset * size, from + here.offset * size, here.length * size,
                            cudaMemcpyDefault, request.stream),
            "copy through scratch");
    };

    needs_turns_ = !request.signature.captured;
    stats total;
    for (std::size_t first = 0; first < flow.longest(); first += room) {
      const call_extents part = flow.packed(first, room);
      for (int i = 0; i < flow.input_blocks(); ++i) {
        copy(packed_input, part.input_block(island_rank(), i), request.buffers.input,
             flow.input_block(island_rank(), i).window(first, room));
      }
      const stats round = take_part(request, part);
      for (int i = 0; i < flow.output_blocks(); ++i) {
        copy(request.buffers.output, flow.output_block(island_rank(), i).window(first, room),
             packed_output, part.output_block(island_rank(), i));
      }
      total = {round.algorithm, round.transport, total.steps + round.steps,
               total.bytes + round.bytes, total.launches + round.launches};
    }
    return total;
  }

  stats take_part(const call& request, const call_extents& flow) {
    const stream_barrier& gate = *stream_barrier_;
    const auto number =
        static_cast<std::uint32_t>((barrier().number() - 1) % island_view::call_mask + 1);
    stream_memops words(request.stream);
    words.write(gate[island_rank()].pulse, 1).write(gate[island_rank()].arrived, number);
    if (island_rank() != 0) {
      words.await(gate[island_rank()].done).write(gate[island_rank()].done, 0).enqueue();
      return single_launch_stats(request, flow, 0);
    }
    for (int peer = 1; peer < island_size(); ++peer) words.await(gate[peer].arrived);
    words.enqueue();
    admit(request, number);
    const std::size_t launches =
        1 + plan().launch_for_all(request, flow, request.stream, start_of<unsigned>(skip_flag_));
    for (int peer = 0; peer < island_size(); ++peer) words.write(gate[peer].arrived, 0);
    for (int peer = 1; peer < island_size(); ++peer) words.write(gate[peer].done, 1);
    words.enqueue();
    return single_launch_stats(request, flow, launches);
  }

  void admit(const call& request, std::uint32_t number) {
    kernel_context context = workspace().context();
    context.island.call = number;
    const stream_barrier_slot* island_size = &(*stream_barrier_)[0];
    auto* skip_flag = start_of<unsigned>(skip_flag_);
    void* arguments[] = {&context, static_cast<void*>(&island_size),
                         static_cast<void*>(&skip_flag)};

    check(cudaLaunchKernel(admit_, 1, warp_threads, arguments, 0, request.stream),
          "launch a kernel");
  }

  const void* admit_ =
      kernel_loader::loaded(reinterpret_cast<const void*>(&admit_kernel<stream_barrier_slot>));
  bool needs_turns_ = false;
  std::unique_ptr<stream_barrier> stream_barrier_;
  region skip_flag_;  // freed first, which waits for the GPU while the watchdog still runs
};

}  // namespace plenum::detail
