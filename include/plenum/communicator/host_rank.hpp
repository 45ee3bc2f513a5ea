#pragma once

#include <plenum/algorithm/direct.hpp>
#include <plenum/algorithm/inbox.hpp>
#include <plenum/algorithm/lane.hpp>
#include <plenum/algorithm/packets.hpp>
#include <plenum/algorithm/tuning.hpp>
#include <plenum/bootstrap/rendezvous.hpp>
#include <plenum/communicator/island.hpp>
#include <plenum/communicator/meeting.hpp>
#include <plenum/communicator/rank_state.hpp>
#include <plenum/communicator/roster.hpp>
#include <plenum/communicator/thread_team.hpp>
#include <plenum/core/table.hpp>
#include <plenum/memory/host_memory.hpp>
#include <plenum/memory/space.hpp>
#include <plenum/op/operation.hpp>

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

  bool (*packets)(line&, const meeting_greeting&, const packet_job&, const void*) = nullptr;
  bool (*direct)(line&, const direct_job&, const void*) = nullptr;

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
    program.direct = [](line& mine, const direct_job& job, const void* reduction) {
      return all_reduce_direct(mine, job, *static_cast<const Reduction*>(reduction), true);
    };
    return program;
  }
};

/// A rank whose calls run on the calling thread, among threads of one process.
class host_rank : public rank_state {
 public:
  host_rank(std::shared_ptr<detail::island> shared, rendezvous& ranks)
      : rank_state(std::move(shared), ranks),
        tuning_(tuning_for(fabric::host, seats())),
        view_{seat(), seats(), 0, inbox_shape::fitting(256 * kibibyte, 1, seats(), 1024), {}},
        inboxes_(
            island().share(ranks, allocate_host(view_.shape.bytes(seats()), island().users()))),
        inbox_addresses_(seats()),
        buffers_(seats()),
        team_(island().waiter()),
        line_(team_, view_, 0) {
    for (int peer = 0; peer < seats(); ++peer) {
      inbox_addresses_[peer] = start_of<packet>(inboxes_[peer]);
    }
    view_.inboxes = inbox_addresses_.begin();
  }

  region allocate(std::size_t bytes) override { return allocate_host(bytes, audience::process); }

  stats run(const call& request) final {
    health().throw_if_failed();
    stats done;
    bool ok = false;
    try {
      ok = run_algorithm(request, done);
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
  /// Runs a call that does not go by packets. False if the communicator has failed.
  virtual bool reduce(const call& request, stats& done) {
    if (!meet({request.signature, loan::by_address(request.buffers)})) return false;
    for (int peer = 0; peer < seats(); ++peer) {
      buffers_[peer] = meeting_place().of(peer).lent.as_addresses();
    }
    plan_direct(request);
    return run_direct(request, done);
  }

  bool meet(const posting& mine) {
    meeting_place().post(mine);
    team_.notify();
    return meeting_place().gather();
  }

  table<rank_buffers>& buffers() noexcept { return buffers_; }

  direct_job& plan_direct(const call& request) {
    job_.plan(buffers_.begin(), seats(), request.parts(), request.part_bytes(), cache_line);
    return job_;
  }

  bool run_direct(const call& request, stats& done) {
    done = direct_stats(request, job_, 2 * job_.rounds(1));
    return program_of(request).direct(line_, job_, request.reduction);
  }

 private:
  static const host_program& program_of(const call& request) {
    return *static_cast<const host_program*>(request.program);
  }

  bool run_algorithm(const call& request, stats& done) {
    view_.call = static_cast<std::uint32_t>(meeting_place().number() + 1) & island_view::call_mask;
    if (choose_algorithm(request.signature, tuning_, request.part_bytes()) != algorithm::packets) {
      return reduce(request, done);
    }

    const posting mine{request.signature};
    if (request.signature.count == 0) {
      done = packet_stats(request, 1);
      return meet(mine);
    }
    const auto job = packet_job::plan(request.buffers.input, request.buffers.output,
                                      request.parts(), request.part_bytes(), 1, view_.shape);
    done = packet_stats(request, job.steps());
    return program_of(request).packets(line_, {meeting_place(), mine}, job, request.reduction);
  }

  void leave_failed_call() {
    meeting_place().release();
    meeting_place().take_back();
  }

  tuning tuning_;
  island_view view_;
  table<region> inboxes_;
  table<packet*> inbox_addresses_;
  table<rank_buffers> buffers_;
  direct_job job_;
  thread_team team_;
  lane<thread_team> line_;
};

template <>
struct backend<host_space> {
  static std::shared_ptr<island> settle(rendezvous& world, roster job, const options& settings) {
    return std::make_shared<island>(world, std::move(job), settings, allocate_host, false);
  }

  static std::shared_ptr<rank_state> join(std::shared_ptr<island> members, rendezvous& world) {
    return std::make_shared<host_rank>(std::move(members), world);
  }

  template <class Op, class T>
  static consteval bool can_run() {
    return operation<Op, T>;
  }

  template <class Reduction>
  static const void* program() {
    static constexpr host_program entry_points = host_program::of<Reduction>();
    return &entry_points;
  }

  /// The meeting is all of a barrier.
  template <class Reduction>
  static const void* barrier_program() {
    return nullptr;
  }
};

}  // namespace plenum::detail
