#pragma once

#include <plenum/algorithm/direct.hpp>
#include <plenum/algorithm/inbox.hpp>
#include <plenum/bootstrap/rendezvous.hpp>
#include <plenum/communicator/island.hpp>
#include <plenum/communicator/meeting.hpp>
#include <plenum/core/error.hpp>
#include <plenum/core/signature.hpp>
#include <plenum/core/stats.hpp>
#include <plenum/core/stream.hpp>
#include <plenum/core/threads.hpp>
#include <plenum/memory/host_memory.hpp>
#include <plenum/memory/region.hpp>
#include <plenum/op/reduction.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <utility>

namespace plenum::detail {

/// A call with its types erased. All that depends on them is behind `program`.
struct call {
  detail::signature signature;
  rank_buffers buffers;
  reduction_shape shape;
  const void* reduction = nullptr;
  const void* program = nullptr;  ///< The space's entry points for that reduction.
  const void* fold = nullptr;     ///< One more, if the communicator may leave the process.
  stream_handle stream = nullptr;
  std::uint64_t stream_id = 0;   ///< Of the capture, if the call is captured.
  bool reachable = true;         ///< Whether peers can use the buffers in place.
  bool may_start_early = false;  ///< Whether its kernels wait for their predecessors themselves.

  /// A part is an element of the reduction, such as half a complex number.
  std::size_t part_bytes() const { return shape.element_bytes; }
  std::size_t parts() const { return signature.bytes() / part_bytes(); }
};

class rank_state;

struct issued_call {
  rank_state* rank;
  const detail::call* call;
};

/// One rank of a communicator, in either space.
class rank_state {
 public:
  /// `ranks` are those of the island.
  rank_state(std::shared_ptr<detail::island> shared, rendezvous& ranks)
      : island_(std::move(shared)),
        meeting_(island_->share_one(ranks, allocate_host, meeting::bytes(island_->roster())),
                 island_->waiter()) {}

  rank_state(const rank_state&) = delete;
  rank_state& operator=(const rank_state&) = delete;
  virtual ~rank_state() = default;

  int rank() const noexcept { return island_->roster().rank(); }
  int size() const noexcept { return island_->roster().size(); }
  int seat() const noexcept { return meeting_.rank(); }
  int seats() const noexcept { return meeting_.size(); }
  detail::island& island() const noexcept { return *island_; }
  const std::shared_ptr<detail::island>& shared_island() const noexcept { return island_; }
  detail::health& health() const noexcept { return island_->health(); }

  /// The same for all ranks of one communicator.
  std::uint64_t family() const noexcept { return island_->roster().key()[device() < 0 ? 0 : 1]; }

  /// The GPU, or -1.
  virtual int device() const noexcept { return -1; }

  /// Makes this rank's GPU the calling thread's current one.
  virtual void adopt_thread() {}

  /// Waits for `stream` and, if `last_call_too`, for this rank's last call on any stream.
  virtual void synchronize(stream_handle /*stream*/, bool /*last_call_too*/) {}

  /// How the island's work gets onto its GPUs, and why.
  virtual std::string describe_launch() const { return {}; }

  /// Zeroed memory in this rank's space, which the island uses in place.
  virtual region allocate(std::size_t bytes) = 0;

  /// Lets the island use the caller's memory in place, for as long as the result is held.
  virtual std::shared_ptr<std::byte> enrol(const std::byte* /*data*/, std::size_t /*bytes*/) {
    return nullptr;
  }

  /// Checks and completes a call. If it throws, nothing has changed.
  virtual void prepare(call& /*request*/) {}

  virtual stats run(const call& request) = 0;

  /// Runs a call on each of several ranks of this one's family, none of which can finish alone.
  virtual void run_together(std::span<const issued_call> calls) {
    run_on_threads(
        static_cast<int>(calls.size()),
        [&](int i) {
          const issued_call& mine = calls[static_cast<std::size_t>(i)];
          mine.rank->run(*mine.call);
        },
        [&](int /*i*/) {
          health().fail(error(errc::system, "cannot start a thread for a grouped call"));
        });
  }

 protected:
  meeting& meeting_place() noexcept { return meeting_; }
  const meeting& meeting_place() const noexcept { return meeting_; }

  /// The stats of this rank's part in an all-reduce by packets.
  stats packet_stats(const call& request, std::size_t steps) const {
    return {algorithm::packets, island_->transport_name(), steps,
            peers() * request.signature.bytes()};
  }

  /// The stats of this rank's part in a direct all-reduce.
  stats direct_stats(const call& request, const direct_job& job, std::size_t steps) const {
    return {algorithm::direct, island_->transport_name(), steps,
            2 * peers() * job.length(seat(), 0, job.slice) * request.part_bytes()};
  }

 private:
  std::size_t peers() const noexcept { return static_cast<std::size_t>(seats() - 1); }

  std::shared_ptr<detail::island> island_;
  meeting meeting_;
};

/// How a space makes its ranks and turns a reduction into a program.
template <class Space>
struct backend {
  static_assert(sizeof(Space) == 0,
                "plenum: device communicators are made and called from files that nvcc compiles; "
                "include <plenum/plenum.cuh>");
};

/// The same for communicators whose transports may leave the process.
template <class Space>
struct distant_backend {
  static_assert(sizeof(Space) == 0,
                "plenum: transports other than transport::p2p need <plenum/plenum.hpp>, and on the "
                "device <plenum/plenum.cuh>");
};

}  // namespace plenum::detail
