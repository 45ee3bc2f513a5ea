#pragma once

#include <plenum/algorithm/direct.hpp>
#include <plenum/algorithm/even_slices.hpp>
#include <plenum/algorithm/inbox.hpp>
#include <plenum/algorithm/lane.hpp>
#include <plenum/algorithm/listed_slices.hpp>
#include <plenum/algorithm/packets.hpp>
#include <plenum/algorithm/tuning.hpp>
#include <plenum/bootstrap/rendezvous.hpp>
#include <plenum/communicator/island.hpp>
#include <plenum/communicator/meeting.hpp>
#include <plenum/communicator/rank_state.hpp>
#include <plenum/communicator/scratch_areas.hpp>
#include <plenum/communicator/thread_team.hpp>
#include <plenum/core/light_span.hpp>
#include <plenum/core/table.hpp>
#include <plenum/memory/host_memory.hpp>
#include <plenum/op/host_copy.hpp>

#include <algorithm>
#include <cstddef>
#include <memory>
#include <utility>

namespace plenum::detail {

/// Opens a host call at the meeting, which costs no more than flags and compares whole signatures.
struct meeting_greeting {
  meeting& place;
  const posting& mine;

  void send() const { place.post(mine); }
  bool receive() const { return place.gather(); }
};

/// The host's entry points for one reduction.
struct host_program {
  using line = lane<thread_team>;
  using list = listed_job<const listing*>;

  bool (*packets)(line&, const meeting_greeting&, const packet_job&, const void*) = nullptr;
  bool (*direct)(line&, const even_job&, const void*) = nullptr;

  /// Runs the protocol, or if `alone` only the work within it.
  bool (*listed)(line&, const list&, const void*, bool alone) = nullptr;

  /// Those of an all-reduce.
  template <class Reduction>
  static constexpr host_program of() {
    host_program program;
    if constexpr (unit_shape::of(sizeof(typename Reduction::element)).fits()) {
      program.packets = [](line& mine, const meeting_greeting& greeting, const packet_job& job,
                           const void* reduction) {
        return all_reduce_by_packets(mine, greeting, job, *static_cast<const Reduction*>(reduction),
                                     first_packet_unit<Reduction>(mine.team(), job));
      };
    }
    program.direct = [](line& mine, const even_job& job, const void* reduction) {
      return run_direct(mine, job, *static_cast<const Reduction*>(reduction), true);
    };
    return program;
  }

  template <class Reduction>
  static constexpr host_program of_listed() {
    return {.listed = [](line& mine, const list& job, const void* erased, bool alone) {
      const auto& reduction = *static_cast<const Reduction*>(erased);
      if (!alone) return run_direct(mine, job, reduction, true);
      return job.work(mine.team(), reduction, {0, job.slice, 0, 1}, mine.island().rank, 0);
    }};
  }
};

/// A rank whose calls run on the calling thread, among threads of one process.
class host_rank : public rank_state {
 public:
  host_rank(std::shared_ptr<detail::island> shared, rendezvous& ranks)
      : rank_state(std::move(shared), ranks),
        tuning_(island().roster().tuned().for_island(fabric::host, seats())),
        view_{seat(), seats(), 0, inbox_shape::fitting(256 * kibibyte, 1, seats(), 1024), {}},
        inboxes_(island().share(
            ranks, allocate_host(2 * tray_bytes + view_.shape.bytes(seats()), island().users()))),
        inbox_addresses_(seats()),
        buffers_(seats()),
        list_(seats()),
        ends_(seats()),
        team_(island().waiter()),
        line_(team_, view_, 0) {
    for (int peer = 0; peer < seats(); ++peer) {
      inbox_addresses_[peer] = reinterpret_cast<packet*>(inboxes_.of(peer) + 2 * tray_bytes);
    }
    view_.inboxes = inbox_addresses_.begin();
  }

  region allocate(std::size_t bytes) override { return allocate_host(bytes, audience::process); }

  /// Where a rank stages what its peers cannot reach. Threads need none.
  virtual light_span<std::byte> scratch(int /*seat*/) const { return {}; }

  /// Where peers that cannot use the input of a call in place may `fetch` it, if they may.
  virtual void* expose(const call& /*request*/, const loan& /*lent*/) const { return nullptr; }

  /// Copies from an address in the process of the rank at a seat.
  virtual void fetch(int /*seat*/, std::byte* to, const std::byte* from, std::size_t bytes) const {
    host_copy(to, from, bytes);
  }

  stats run(const call& request) final {
    health().throw_if_failed();
    stats done;
    bool ok = false;
    try {
      request.run_pass(pass::before);
      ok = run_algorithm(request, done);
      if (ok) request.run_pass(pass::after);
    } catch (const error& cause) {
      health().fail(cause);
    } catch (...) {
      health().fail(error(errc::aborted, concat("the functor threw on rank ", rank()), {rank()}));
      leave_failed_call();
      throw;
    }
    if (!ok) [[unlikely]] {
      leave_failed_call();
      health().throw_failure();
    }
    meeting_place().release();
    return done;
  }

 protected:
  /// An inbox begins with two trays, which calls take in turn. A rank leaves a small input in one
  /// before the meeting, which is then the only step.
  static constexpr std::size_t tray_bytes = 2 * kibibyte;

  /// Past this, a call in place makes up for its second step.
  static constexpr std::size_t most_tray_bytes_of_buffer = 512;

  const scratch_areas& trays() const noexcept { return inboxes_; }

  /// Where in every inbox the tray of the call with this number lies.
  static std::size_t tray_of(std::uint64_t number) { return number % 2 * tray_bytes; }

  void fill_tray(const call& request, std::size_t bytes) {
    std::copy_n(request.buffers.input, bytes,
                inboxes_.of(seat()) + tray_of(meeting_place().number() + 1));
  }

  /// Whether inputs of up to `bytes` go by trays, of which every rank may have to read all.
  bool suits_trays(const call& request, std::size_t bytes) const {
    const bool reads_all =
        request.signature.pattern().folds && !request.signature.pattern().has_blocks();
    return request.signature.algorithm != algorithm::direct && bytes <= tray_bytes &&
           (!reads_all || bytes * static_cast<std::size_t>(seats()) <= 8 * tray_bytes);
  }

  stats one_step_stats(const call& request, std::size_t steps) const {
    return island_stats(request, algorithm::packets, steps,
                        static_cast<std::size_t>(seats() - 1) * request.parts());
  }

  /// Runs an all-reduce that does not go by packets. False if the communicator has failed.
  virtual bool all_reduce(const call& request, stats& done) {
    announce(request, lend(request));
    await_agreement(request);
    return run_agreed(request, done);
  }

  /// Runs the direct algorithm once all have met.
  virtual bool run_agreed(const call& request, stats& done) {
    borrow(buffers_);
    return run_slices(request, done, {});
  }

  /// Works on this rank's slice of `buffers()`. If it has `room` to stage in, the peers' entries
  /// are their scratch areas.
  bool run_slices(const call& request, stats& done, light_span<std::byte> room) {
    return request.is_listed() ? run_listed_slice(request, done, room)
                               : run_even_slice(request, done, room);
  }

  /// Makes this rank's own result of the inputs in `buffers()`, with no flags. If `staged`, a
  /// peer's entry is just what it sends here.
  bool pull(const call& request, const slicer& pulled, bool staged) {
    const auto job = list_work(pulled, staged);
    return job.destinations == 0 || program_of(request).listed(line_, job, request.reduction, true);
  }

  static slicer pulling(const call& request, const traffic& flow) {
    return {flow, slicer::cut::pulled, request.part_bytes(), cache_line};
  }

  table<rank_buffers>& buffers() noexcept { return buffers_; }
  lane<thread_team>& line() noexcept { return line_; }

 private:
  static const host_program& program_of(const call& request) {
    return *static_cast<const host_program*>(request.program);
  }

  bool run_algorithm(const call& request, stats& done) {
    view_.call = static_cast<std::uint32_t>(meeting_place().number() + 1) & island_view::call_mask;
    if (request.own_algorithm != nullptr) {
      announce(request, lend(request));
      await_agreement(request);
      done = perform(request, borrow(buffers_) ? buffers_.begin() : nullptr);
      return true;
    }
    if (request.is_listed()) return run_listed(request, done);
    if (choose_algorithm(request.signature, tuning_, request.parts(), request.part_bytes()) !=
        algorithm::packets) {
      return all_reduce(request, done);
    }

    if (request.signature.count == 0) {
      done = one_step_stats(request, 1);
      announce(request, {});
      return meeting_place().gather();
    }
    const posting mine{request.signature};
    const auto job = packet_job::plan(request.buffers.input, request.buffers.output,
                                      request.parts(), request.part_bytes(), 1, view_.shape);
    done = one_step_stats(request, job.steps());
    return program_of(request).packets(line_, {meeting_place(), mine}, job, request.reduction);
  }

  bool run_listed(const call& request, stats& done) {
    const std::size_t input_bytes = request.used_input_bytes;
    if (suits_trays(request, input_bytes)) fill_tray(request, input_bytes);
    const loan lent = lend(request);
    announce(request, lent, expose(request, lent));
    await_agreement(request);
    const std::size_t longest_bytes = extremes_of(request).offset * request.part_bytes();
    if (!suits_trays(request, longest_bytes)) return run_agreed(request, done);
    if (longest_bytes > most_tray_bytes_of_buffer &&
        request.signature.algorithm != algorithm::packets && borrow(buffers_)) {
      return run_slices(request, done, {});
    }

    for (int peer = 0; peer < seats(); ++peer) {
      buffers_[peer] = {inboxes_.of(peer) + tray_of(meeting_place().number()),
                        request.buffers.output};
    }
    const traffic flow = traffic_of(request);
    const slicer pulled = pulling(request, flow);
    done = island_stats(request, algorithm::packets, 1, pulled.crossings(seat()));
    return pull(request, pulled, false);
  }

  bool run_even_slice(const call& request, stats& done, light_span<std::byte> room) {
    auto job = even_job::plan(buffers_.begin(), seats(), request.parts(), request.part_bytes(),
                              cache_line);
    const std::size_t crossings =
        2 * static_cast<std::size_t>(seats() - 1) * job.given(seat()).length;
    done = island_stats(request, algorithm::direct, 2 * fit(job, request, room), crossings);
    return program_of(request).direct(line_, job, request.reduction);
  }

  bool run_listed_slice(const call& request, stats& done, light_span<std::byte> room) {
    const traffic flow = traffic_of(request);
    const slicer slices(flow, slicer::cut::balanced, request.part_bytes(), cache_line);
    host_program::list job = list_work(slices, !room.empty());
    done = island_stats(request, algorithm::direct, 2 * fit(job, request, room),
                        slices.crossings(seat()));
    return program_of(request).listed(line_, job, request.reduction, false);
  }

  /// Stages `job` in `room`, if there is any, and returns its rounds.
  std::size_t fit(staging& job, const call& request, light_span<std::byte> room) const {
    if (!room.empty()) {
      job.stage(room.data(), room.size(), seats(), 1, request.part_bytes(), cache_line);
    }
    return job.rounds(1);
  }

  host_program::list list_work(const slicer& slices, bool staged) {
    const list_shape shape = slices.plan(seat(), buffers_.begin(), staged, list_.begin());
    for (int peer = 0; peer < seats(); ++peer) ends_[peer] = list_[peer].ends;
    return {shape, {list_.begin()}, ends_.begin()};
  }

  void leave_failed_call() {
    meeting_place().release();
    meeting_place().take_back();
  }

  tuning tuning_;
  island_view view_;
  scratch_areas inboxes_;
  table<packet*> inbox_addresses_;
  table<rank_buffers> buffers_;
  table<listing> list_;
  table<rank_buffers> ends_;
  thread_team team_;
  lane<thread_team> line_;
};

}  // namespace plenum::detail
