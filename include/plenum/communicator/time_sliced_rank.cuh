#pragma once

#include <plenum/algorithm/guarded_kernels.cuh>
#include <plenum/communicator/process_device_rank.cuh>
#include <plenum/communicator/turnstile.hpp>
#include <plenum/core/cuda.cuh>
#include <plenum/core/leak.hpp>
#include <plenum/core/stream_words.cuh>
#include <plenum/memory/device_memory.cuh>

#include <cuda_runtime.h>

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

  stats run(const call& request) override {
    if (request.signature.algorithm == algorithm::packets) return process_device_rank::run(request);
    health().throw_if_failed();
    stats done;
    try {
      announce(request);
      meeting_place().release();
      if (!meeting_place().gather()) health().throw_failure();
      on_device([&] {
        port().open(request);
        port().follow_previous(request.stream);
        done = request.signature.count == 0 || borrow(workspace().buffers()) ? take_part(request)
                                                                             : stage(request);
        port().close();
      });
    } catch (const error& cause) {
      health().fail(cause);
      health().throw_failure();
    }
    return done;
  }

 private:
  /// The first rank uses its own buffers, and the others' scratch areas.
  stats stage(const call& request) {
    const std::size_t size = request.signature.element_bytes;
    const std::size_t room = workspace().scratch(0).size / size;
    if (room == 0) {
      throw error(errc::invalid_usage,
                  concat("options.scratch_bytes is too small for an element; raise it to ", size));
    }
    const auto copy = [&](void* to, const void* from, std::size_t bytes) {
      if (seat() != 0) {
        check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, request.stream),
              "copy through scratch");
      }
    };

    stats total;
    for (std::size_t first = 0; first < request.signature.count; first += room) {
      call part = request;
      part.signature.count = lesser(room, request.signature.count - first);
      part.buffers = {request.buffers.input + first * size, request.buffers.output + first * size};
      workspace().buffers()[0] = part.buffers;
      for (int peer = 1; peer < seats(); ++peer) {
        std::byte* const scratch = workspace().scratch(peer).memory.get();
        workspace().buffers()[peer] = {scratch, scratch};
      }
      std::byte* const mine = workspace().buffers()[seat()].output;
      copy(mine, part.buffers.input, part.signature.bytes());
      const stats round = take_part(part);
      copy(part.buffers.output, mine, part.signature.bytes());
      total = {round.algorithm, round.transport, total.steps + round.steps,
               total.bytes + round.bytes, total.launches + round.launches};
    }
    return total;
  }

  stats take_part(const call& request) {
    const turnstile& gate = *turnstile_;
    const auto number =
        static_cast<std::uint32_t>((meeting_place().number() - 1) % island_view::call_mask + 1);
    workspace().plan_for_all(request, start_of<unsigned>(veto_));
    stats done = direct_stats(request, workspace().direct(), 1);
    done.launches = workspace().table_launches() + (request.signature.count == 0 ? 1 : 2);

    stream_words words(request.stream);
    words.write(gate[seat()].pulse, 1).write(gate[seat()].arrived, number);
    if (seat() != 0) {
      words.await(gate[seat()].done).write(gate[seat()].done, 0).enqueue();
      return done;
    }
    for (int peer = 1; peer < seats(); ++peer) words.await(gate[peer].arrived);
    words.enqueue();
    launch_for_all(request, number);
    for (int peer = 0; peer < seats(); ++peer) words.write(gate[peer].arrived, 0);
    for (int peer = 1; peer < seats(); ++peer) words.write(gate[peer].done, 1);
    words.enqueue();
    return done;
  }

  void launch_for_all(const call& request, std::uint32_t number) {
    kernel_context context = workspace().context();
    context.island.call = number;
    const turnstile_seat* seats = &(*turnstile_)[0];
    auto* veto = start_of<unsigned>(veto_);
    void* arguments[] = {&context, static_cast<void*>(&seats), static_cast<void*>(&veto)};
    workspace().send_tables(request.stream);
    check(cudaLaunchKernel(admit_, 1, warp_threads, arguments, 0, request.stream),
          "launch a kernel");
    workspace().launch(request, request.stream);
  }

  const void* admit_ =
      kernel_loader::loaded(reinterpret_cast<const void*>(&admit_kernel<turnstile_seat>));
  std::unique_ptr<turnstile> turnstile_;
  region veto_;  // freed first, which waits for the GPU while the watchdog still runs
};

}  // namespace plenum::detail
