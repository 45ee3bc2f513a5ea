#pragma once

#include <plenum/detail/bootstrap/rendezvous.hpp>
#include <plenum/detail/comm/rank.hpp>
#include <plenum/detail/host/team.hpp>
#include <plenum/detail/protocol/ll_buffer.hpp>
#include <plenum/detail/protocol/one_shot.hpp>
#include <plenum/detail/protocol/stripe.hpp>
#include <plenum/detail/protocol/table_partition.hpp>
#include <plenum/detail/protocol/two_shot.hpp>
#include <plenum/detail/protocol/uniform_partition.hpp>
#include <plenum/detail/shm/host_barrier.hpp>
#include <plenum/detail/shm/island.hpp>
#include <plenum/detail/shm/staging_buffers.hpp>
#include <plenum/detail/topology/tuning.hpp>
#include <plenum/detail/util/host_copy.hpp>
#include <plenum/detail/util/table.hpp>
#include <plenum/memory/host_memory.hpp>

#include <algorithm>
#include <cstddef>
#include <memory>
#include <span>
#include <utility>

namespace plenum::detail {

/// Opens a host call at the meeting, which costs no more than flags and compares whole signatures.
struct host_entry_barrier {
  host_barrier& place;
  const call_descriptor& mine;

  void send() const { place.post(mine); }
  bool receive() const { return place.gather(); }
};

/// The host's entry points for one reduction.
struct host_program {
  using line = stripe<thread_team>;
  using list = table_job<const work_item*>;

  bool (*packets)(line&, const host_entry_barrier&, const one_shot_job&, const void*) = nullptr;
  bool (*direct)(line&, const uniform_job&, const void*) = nullptr;

  /// Runs the protocol, or if `alone` only the work within it.
  bool (*listed)(line&, const list&, const void*, bool alone) = nullptr;

  /// Those of an all-reduce.
  template <class Reduction>
  static constexpr host_program of() {
    host_program program;
    if constexpr (unit_shape::of(sizeof(typename Reduction::element)).fits()) {
      program.packets = [](line& mine, const host_entry_barrier& entry, const one_shot_job& job,
                           const void* reduction) {
        return one_shot_all_reduce(mine, entry, job, *static_cast<const Reduction*>(reduction),
                                   first_packet_unit<Reduction>(mine.team(), job));
      };
    }
    program.direct = [](line& mine, const uniform_job& job, const void* reduction) {
      return run_two_shot(mine, job, *static_cast<const Reduction*>(reduction), true);
    };
    return program;
  }

  template <class Reduction>
  static constexpr host_program of_table() {
    return {.listed = [](line& mine, const list& job, const void* erased, bool alone) {
      const auto& reduction = *static_cast<const Reduction*>(erased);
      if (!alone) return run_two_shot(mine, job, reduction, true);
      return job.work(mine.team(), reduction, {0, job.slice, 0, 1}, mine.island().rank, 0);
    }};
  }
};

/// A rank whose calls run on the calling thread, among threads of one process.
class host_rank : public rank_state {
 public:
  host_rank(std::shared_ptr<detail::island> shared, rendezvous& ranks)
      : rank_state(std::move(shared), ranks),
        tuning_(island().peer_table().tuned().for_island(fabric::host, island_size())),
        view_{island_rank(),
              island_size(),
              0,
              ll_shape::fitting(256 * kibibyte, 1, island_size(), 1024),
              {}},
        ll_buffers_(island().share(
            ranks,
            allocate_host(2 * eager_bytes + view_.shape.bytes(island_size()), island().users()))),
        ll_buffer_addresses_(island_size()),
        buffers_(island_size()),
        list_(island_size()),
        ends_(island_size()),
        team_(island().backoff_wait()),
        line_(team_, view_, 0) {
    for (int peer = 0; peer < island_size(); ++peer) {
      ll_buffer_addresses_[peer] =
          reinterpret_cast<packet*>(ll_buffers_.of(peer) + 2 * eager_bytes);
    }
    view_.ll_buffers = ll_buffer_addresses_.begin();
  }

  region allocate(std::size_t bytes) override {
    return allocate_host(bytes, sharing_scope::process);
  }

  /// Where a rank stages what its peers cannot reach. Threads need none.
  virtual std::span<std::byte> scratch(int /*island_rank*/) const { return {}; }

  /// Where peers that cannot use the input of a call in place may `fetch` it, if they may.
  virtual void* expose(const call& /*request*/, const buffer_handles& /*exported*/) const {
    return nullptr;
  }

  /// Copies from an address in the process of the rank at a seat.
  virtual void fetch(int /*island_rank*/, std::byte* to, const std::byte* from,
                     std::size_t bytes) const {
    host_copy(to, from, bytes);
  }

  stats run(const call& request) final {
    error_state().throw_if_failed();
    stats done;
    bool ok = false;
    try {
      request.run_pass(pass::before);
      ok = run_algorithm(request, done);
      if (ok) request.run_pass(pass::after);
    } catch (const error& cause) {
      error_state().fail(cause);
    } catch (...) {
      error_state().fail(
          error(errc::aborted, concat("the functor threw on rank ", rank()), {rank()}));
      leave_failed_call();
      throw;
    }
    if (!ok) [[unlikely]] {
      leave_failed_call();
      error_state().throw_failure();
    }
    barrier().release();
    return done;
  }

 protected:
  /// An inbox begins with two trays, which calls take in turn. A rank leaves a small input in one
  /// before the meeting, which is then the only step.
  static constexpr std::size_t eager_bytes = 2 * kibibyte;

  /// Past this, a call in place makes up for its second step.
  static constexpr std::size_t most_eager_bytes_if_registered = 512;

  const staging_buffers& eager_buffers() const noexcept { return ll_buffers_; }

  /// Where in every inbox the tray of the call with this number lies.
  static std::size_t eager_offset(std::uint64_t number) { return number % 2 * eager_bytes; }

  void fill_eager_buffer(const call& request, std::size_t bytes) {
    std::copy_n(request.buffers.input, bytes,
                ll_buffers_.of(island_rank()) + eager_offset(barrier().number() + 1));
  }

  /// Whether inputs of up to `bytes` go by trays, of which every rank may have to read all.
  bool suits_eager(const call& request, std::size_t bytes) const {
    const bool reads_all =
        request.signature.pattern().folds && !request.signature.pattern().has_blocks();
    return request.signature.algorithm != algorithm::direct && bytes <= eager_bytes &&
           (!reads_all || bytes * static_cast<std::size_t>(island_size()) <= 8 * eager_bytes);
  }

  stats one_step_stats(const call& request, std::size_t steps) const {
    return island_stats(request, algorithm::packets, steps,
                        static_cast<std::size_t>(island_size() - 1) * request.parts());
  }

  /// Runs an all-reduce that does not go by packets. False if the communicator has failed.
  virtual bool all_reduce(const call& request, stats& done) {
    announce(request, export_buffers(request));
    await_agreement(request);
    return run_agreed(request, done);
  }

  /// Runs the direct algorithm once all have met.
  virtual bool run_agreed(const call& request, stats& done) {
    resolve(buffers_);
    return run_slices(request, done, {});
  }

  /// Works on this rank's slice of `buffers()`. If it has `room` to stage in, the peers' entries
  /// are their scratch areas.
  bool run_slices(const call& request, stats& done, std::span<std::byte> room) {
    return request.is_table_driven() ? run_table_slice(request, done, room)
                                     : run_uniform_slice(request, done, room);
  }

  /// Makes this rank's own result of the inputs in `buffers()`, with no flags. If `staged`, a
  /// peer's entry is just what it sends here.
  bool pull(const call& request, const partitioner& pulled, bool staged) {
    const auto job = list_work(pulled, staged);
    return job.destinations == 0 || program_of(request).listed(line_, job, request.reduction, true);
  }

  static partitioner pulling(const call& request, const call_extents& flow) {
    return {flow, partitioner::cut::pulled, request.part_bytes(), cache_line};
  }

  table<rank_buffers>& buffers() noexcept { return buffers_; }
  stripe<thread_team>& line() noexcept { return line_; }

 private:
  static const host_program& program_of(const call& request) {
    return *static_cast<const host_program*>(request.program);
  }

  bool run_algorithm(const call& request, stats& done) {
    view_.call = static_cast<std::uint32_t>(barrier().number() + 1) & island_view::call_mask;
    if (request.own_algorithm != nullptr) {
      announce(request, export_buffers(request));
      await_agreement(request);
      done = perform(request, resolve(buffers_) ? buffers_.begin() : nullptr);
      return true;
    }
    if (request.is_table_driven()) return run_table_driven(request, done);
    if (choose_algorithm(request.signature, tuning_, request.parts(), request.part_bytes()) !=
        algorithm::packets) {
      return all_reduce(request, done);
    }

    if (request.signature.count == 0) {
      done = one_step_stats(request, 1);
      announce(request, {});
      return barrier().gather();
    }
    const call_descriptor mine{request.signature};
    const auto job = one_shot_job::plan(request.buffers.input, request.buffers.output,
                                        request.parts(), request.part_bytes(), 1, view_.shape);
    done = one_step_stats(request, job.steps());
    return program_of(request).packets(line_, {barrier(), mine}, job, request.reduction);
  }

  bool run_table_driven(const call& request, stats& done) {
    const std::size_t input_bytes = request.used_input_bytes;
    if (suits_eager(request, input_bytes)) fill_eager_buffer(request, input_bytes);
    const buffer_handles exported = export_buffers(request);
    announce(request, exported, expose(request, exported));
    await_agreement(request);
    const std::size_t longest_bytes = extremes_of(request).offset * request.part_bytes();
    if (!suits_eager(request, longest_bytes)) return run_agreed(request, done);
    if (longest_bytes > most_eager_bytes_if_registered &&
        request.signature.algorithm != algorithm::packets && resolve(buffers_)) {
      return run_slices(request, done, {});
    }

    for (int peer = 0; peer < island_size(); ++peer) {
      buffers_[peer] = {ll_buffers_.of(peer) + eager_offset(barrier().number()),
                        request.buffers.output};
    }
    const call_extents flow = extents_of(request);
    const partitioner pulled = pulling(request, flow);
    done = island_stats(request, algorithm::packets, 1, pulled.remote_elements(island_rank()));
    return pull(request, pulled, false);
  }

  bool run_uniform_slice(const call& request, stats& done, std::span<std::byte> room) {
    auto job = uniform_job::plan(buffers_.begin(), island_size(), request.parts(),
                                 request.part_bytes(), cache_line);
    const std::size_t remote_elements =
        2 * static_cast<std::size_t>(island_size() - 1) * job.given(island_rank()).length;
    done = island_stats(request, algorithm::direct, 2 * fit(job, request, room), remote_elements);
    return program_of(request).direct(line_, job, request.reduction);
  }

  bool run_table_slice(const call& request, stats& done, std::span<std::byte> room) {
    const call_extents flow = extents_of(request);
    const partitioner slices(flow, partitioner::cut::balanced, request.part_bytes(), cache_line);
    host_program::list job = list_work(slices, !room.empty());
    done = island_stats(request, algorithm::direct, 2 * fit(job, request, room),
                        slices.remote_elements(island_rank()));
    return program_of(request).listed(line_, job, request.reduction, false);
  }

  /// Stages `job` in `room`, if there is any, and returns its rounds.
  std::size_t fit(staging& job, const call& request, std::span<std::byte> room) const {
    if (!room.empty()) {
      job.stage(room.data(), room.size(), island_size(), 1, request.part_bytes(), cache_line);
    }
    return job.rounds(1);
  }

  host_program::list list_work(const partitioner& slices, bool staged) {
    const table_params shape = slices.plan(island_rank(), buffers_.begin(), staged, list_.begin());
    for (int peer = 0; peer < island_size(); ++peer) ends_[peer] = list_[peer].ends;
    return {shape, {list_.begin()}, ends_.begin()};
  }

  void leave_failed_call() {
    barrier().release();
    barrier().take_back();
  }

  tuning tuning_;
  island_view view_;
  staging_buffers ll_buffers_;
  table<packet*> ll_buffer_addresses_;
  table<rank_buffers> buffers_;
  table<work_item> list_;
  table<rank_buffers> ends_;
  thread_team team_;
  stripe<thread_team> line_;
};

}  // namespace plenum::detail
