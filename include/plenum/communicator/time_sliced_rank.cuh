#pragma once

#include <plenum/algorithm/guarded_kernels.cuh>
#include <plenum/communicator/process_device_rank.cuh>
#include <plenum/communicator/turnstile.hpp>
#include <plenum/core/cuda.cuh>
#include <plenum/core/deadline.hpp>
#include <plenum/core/leak.hpp>
#include <plenum/core/stream_words.cuh>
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
/// order themselves at a `turnstile`.
class time_sliced_rank final : public process_device_rank {
 public:
  time_sliced_rank(std::shared_ptr<detail::island> shared, rendezvous& ranks,
                   const topology& machine)
      : process_device_rank(std::move(shared), ranks, machine),
        turnstile_(std::make_unique<turnstile>(
            shared_island(),
            island().share_one(ranks, allocate_pinned, turnstile::bytes(seats())))),
        veto_(allocate_device(device(), sizeof(unsigned))) {}

  time_sliced_rank(const time_sliced_rank&) = delete;
  time_sliced_rank& operator=(const time_sliced_rank&) = delete;

  /// A call that is still in flight keeps its watchdog for good.
  ~time_sliced_rank() override {
    if (!port().ends_soon()) leak(std::move(turnstile_), std::move(veto_));
  }

  std::string describe_launch() const override {
    return "one launch for all ranks of the island, whose processes share a GPU without MPS\n";
  }

  /// Packing would cost each rank a turn on the GPU.
  const passes* bundler() const override { return nullptr; }

  /// A stream that waits for another's event keeps its process on the GPU for a whole turn, and a
  /// staged call needs a turn of every rank.
  void make_way() override {
    if (!std::exchange(needs_turns_, false)) return;
    nap_until(after(std::chrono::milliseconds(25)), [this] { return port().has_ended(); });
  }

  stats run(const call& request) override {
    if (request.needs_own_kernel()) return process_device_rank::run(request);
    health().throw_if_failed();
    stats done;
    try {
      announce(request, lend(request));
      meeting_place().release();
      await_agreement(request);
      for (int peer = 1; seat() == 0 && peer < seats(); ++peer) check_counts(request, peer);
      const traffic flow = traffic_of(request);
      on_device([&] {
        port().open(request);
        port().follow_previous(request.stream);
        const std::size_t launches = request.run_pass(pass::before, request.stream);
        done = flow.longest() == 0 || borrow(plan().buffers()) ? take_part(request, flow)
                                                               : stage(request, flow);
        done.launches += launches + request.run_pass(pass::after, request.stream);
        port().close();
      });
    } catch (const error& cause) {
      health().fail(cause);
      health().throw_failure();
    }
    return done;
  }

 private:
  /// Runs the call in the scratch areas, on a window of every block at a time.
  stats stage(const call& request, const traffic& flow) {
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
    for (int peer = 0; peer < seats(); ++peer) {
      std::byte* const scratch = workspace().scratch(peer).memory.get();
      plan().buffers()[peer] = {scratch, scratch + (blocks == 1 ? 0 : inputs * room * size)};
    }
    std::byte* const packed_input = workspace().scratch(seat()).memory.get();
    const std::byte* const packed_output = plan().buffers()[seat()].output;
    const auto copy = [&](std::byte* to, segment there, const std::byte* from, segment here) {
      if (here.length == 0) return;
      check(cudaMemcpyAsync(to + there.offset * size, from + here.offset * size, here.length * size,
                            cudaMemcpyDefault, request.stream),
            "copy through scratch");
    };

    needs_turns_ = !request.signature.captured;
    stats total;
    for (std::size_t first = 0; first < flow.longest(); first += room) {
      const traffic part = flow.packed(first, room);
      for (int i = 0; i < flow.input_blocks(); ++i) {
        copy(packed_input, part.input_block(seat(), i), request.buffers.input,
             flow.input_block(seat(), i).window(first, room));
      }
      const stats round = take_part(request, part);
      for (int i = 0; i < flow.output_blocks(); ++i) {
        copy(request.buffers.output, flow.output_block(seat(), i).window(first, room),
             packed_output, part.output_block(seat(), i));
      }
      total = {round.algorithm, round.transport, total.steps + round.steps,
               total.bytes + round.bytes, total.launches + round.launches};
    }
    return total;
  }

  stats take_part(const call& request, const traffic& flow) {
    const turnstile& gate = *turnstile_;
    const auto number =
        static_cast<std::uint32_t>((meeting_place().number() - 1) % island_view::call_mask + 1);
    stream_words words(request.stream);
    words.write(gate[seat()].pulse, 1).write(gate[seat()].arrived, number);
    if (seat() != 0) {
      words.await(gate[seat()].done).write(gate[seat()].done, 0).enqueue();
      return fused_stats(request, flow, 0);
    }
    for (int peer = 1; peer < seats(); ++peer) words.await(gate[peer].arrived);
    words.enqueue();
    admit(request, number);
    const std::size_t launches =
        1 + plan().launch_for_all(request, flow, request.stream, start_of<unsigned>(veto_));
    for (int peer = 0; peer < seats(); ++peer) words.write(gate[peer].arrived, 0);
    for (int peer = 1; peer < seats(); ++peer) words.write(gate[peer].done, 1);
    words.enqueue();
    return fused_stats(request, flow, launches);
  }

  void admit(const call& request, std::uint32_t number) {
    kernel_context context = workspace().context();
    context.island.call = number;
    const turnstile_seat* seats = &(*turnstile_)[0];
    auto* veto = start_of<unsigned>(veto_);
    void* arguments[] = {&context, static_cast<void*>(&seats), static_cast<void*>(&veto)};

    check(cudaLaunchKernel(admit_, 1, warp_threads, arguments, 0, request.stream),
          "launch a kernel");
  }

  const void* admit_ =
      kernel_loader::loaded(reinterpret_cast<const void*>(&admit_kernel<turnstile_seat>));
  bool needs_turns_ = false;
  std::unique_ptr<turnstile> turnstile_;
  region veto_;  // freed first, which waits for the GPU while the watchdog still runs
};

}  // namespace plenum::detail
