#pragma once

#include <plenum/core/error.hpp>
#include <plenum/core/stats.hpp>
#include <plenum/core/stream.hpp>
#include <plenum/detail/bootstrap/rendezvous.hpp>
#include <plenum/detail/call/call.hpp>
#include <plenum/detail/call/extents.hpp>
#include <plenum/detail/call/signature.hpp>
#include <plenum/detail/comm/growing_region.hpp>
#include <plenum/detail/shm/counts_table.hpp>
#include <plenum/detail/shm/host_barrier.hpp>
#include <plenum/detail/shm/island.hpp>
#include <plenum/detail/shm/mailbox.hpp>
#include <plenum/detail/util/fork.hpp>
#include <plenum/detail/util/host_copy.hpp>
#include <plenum/detail/util/readable.hpp>
#include <plenum/detail/util/table.hpp>
#include <plenum/detail/util/threads.hpp>
#include <plenum/memory/host_memory.hpp>
#include <plenum/memory/region.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

namespace plenum::detail {

struct async_task;

/// Calls that have been issued, and may not have run.
class worker_queue {
 public:
  worker_queue() = default;
  worker_queue(const worker_queue&) = delete;
  worker_queue& operator=(const worker_queue&) = delete;
  virtual ~worker_queue() = default;

  virtual bool has_ended(const async_task& task, bool waits) = 0;
  virtual void drain() = 0;
};

/// One rank of a communicator, in either space.
class rank_state {
 public:
  /// `ranks` are those of the island.
  rank_state(std::shared_ptr<detail::island> shared, rendezvous& ranks)
      : island_(std::move(shared)),
        barrier_(share_host_memory(ranks), island_->backoff_wait()),
        counts_(barrier_.memory(), island_->peer_table().members()),
        mailboxes_(barrier_.memory() + counts_table::bytes(island_size()), island_size()) {}

  rank_state(const rank_state&) = delete;
  rank_state& operator=(const rank_state&) = delete;
  virtual ~rank_state() = default;

  int rank() const noexcept { return island_->peer_table().rank(); }
  int size() const noexcept { return island_->peer_table().size(); }
  int island_rank() const noexcept { return barrier_.rank(); }
  int island_size() const noexcept { return barrier_.size(); }
  detail::island& island() const noexcept { return *island_; }
  const std::shared_ptr<detail::island>& shared_island() const noexcept { return island_; }
  detail::error_state& error_state() const noexcept { return island_->error_state(); }

  const owning_process& owner() const noexcept { return owner_; }

  /// The same for all ranks of one communicator.
  std::uint64_t family() const noexcept {
    return island_->peer_table().key()[device() < 0 ? 0 : 1];
  }

  /// The GPU, or -1.
  virtual int device() const noexcept { return -1; }

  /// Makes this rank's GPU the calling thread's current one.
  virtual void adopt_thread() {}

  /// Waits for `stream` and, if `last_call_too`, for this rank's last call on any stream.
  virtual void synchronize(stream_handle /*stream*/, bool /*last_call_too*/) {}

  /// Whether this rank's calls are known to have ended. A graph's never are.
  virtual bool is_idle() const noexcept { return true; }

  /// Gives the last call a moment to end, if streams that waited for it would hold up its peers.
  virtual void make_way() {}

  /// How the island's work gets onto its GPUs, and why.
  virtual std::string describe_launch() const { return {}; }

  /// Marks a call for the GPU's profilers. `name` is a literal.
  virtual void push_range(const char* /*name*/) const noexcept {}
  virtual void pop_range() const noexcept {}

  /// This rank as one of its island alone.
  virtual rank_state& within_island() noexcept { return *this; }

  /// Where the island agrees on calls, and shares memory.
  host_barrier& barrier() noexcept { return barrier_; }
  const host_barrier& barrier() const noexcept { return barrier_; }

  /// Zeroed memory in this rank's space, which the island uses in place.
  virtual region allocate(std::size_t bytes) = 0;

  /// Lets the island use the caller's memory in place, for as long as the result is held.
  virtual std::shared_ptr<std::byte> register_memory(const std::byte* /*data*/,
                                                     std::size_t /*bytes*/) {
    return nullptr;
  }

  /// How the peers are to find this rank's buffers.
  virtual buffer_handles export_buffers(const call& request) const {
    if (request.is_message() && !request.sends)
      return buffer_handles::by_address({request.buffers.output});
    return buffer_handles::by_address(request.buffers);
  }

  /// Finds the buffers that the peers have lent at the meeting. False if any cannot be used in
  /// place.
  virtual bool resolve(table<rank_buffers>& all) const {
    bool exported = true;
    for (int peer = 0; peer < island_size(); ++peer) {
      all[peer] = barrier_.of(peer).exported.as_addresses();
      exported = exported && all[peer].input != nullptr;
    }
    return exported;
  }

  /// The same for the other end of a message: its buffer, or null.
  virtual std::byte* resolve_peer(int /*island_rank*/, const buffer_handles& theirs,
                                  const buffer_handles& mine) const {
    return mine.input == 0 ? nullptr : const_cast<std::byte*>(theirs.as_addresses().input);
  }

  const mailboxes& mail() const noexcept { return mailboxes_; }

  /// Memory in this rank's space for a call's passes.
  std::byte* temp_storage(std::size_t bytes) {
    return temp_storage_.reserve(bytes, [this](std::size_t size) { return allocate_own(size); });
  }

  /// More of the same, for copies of inputs that their calls would overwrite.
  std::byte* room_for_inputs(std::size_t bytes) {
    return input_copies_.reserve(bytes, [this](std::size_t size) { return allocate_own(size); });
  }

  /// Copies the input of a call, in the order of the rank's calls.
  virtual void copy_input(const call& request, std::byte* to) {
    host_copy(to, request.buffers.input, request.used_input_bytes);
  }

  /// How much memory of its space the rank holds for its calls, apart from plans and channels.
  virtual std::size_t held_bytes() const {
    return temp_storage_.held_bytes() + input_copies_.held_bytes();
  }

  /// Keeps the temporaries of a captured call until the rank ends, since any replay uses them.
  void keep_for_graphs(std::shared_ptr<const void> temporaries) {
    captured_temporaries_.push_back(std::move(temporaries));
  }

  /// The open group that holds calls of this rank, or null.
  const void*& open_group() noexcept { return open_group_; }

  /// Where the plans that have run on this rank keep their memory.
  std::shared_ptr<void>& workspaces() noexcept { return workspaces_; }

  /// The passes that pack small calls into one, if that pays in this way of running.
  virtual const passes* packing_passes() const { return nullptr; }

  /// Whether the last call was not run, because all ranks have made this offer with it.
  bool has_accepted(std::uint32_t offer) const noexcept { return barrier_.all_fuse(offer); }

  /// Room for the routes of the call that is being made.
  peer_extents* extents() {
    if (extents_.size() == 0) extents_ = table<peer_extents>(size());
    return extents_.begin();
  }

  /// Checks and completes a call. If it throws, nothing has changed.
  virtual void prepare(call& request) {
    constexpr std::string_view way_out = "pass GPU memory to a device communicator";
    require_readable(request.buffers.input, request.input_bytes, "input", way_out);
    require_readable(request.buffers.output, request.output_bytes, "output", way_out);
  }

  virtual stats run(const call& request) = 0;

  /// The thread that runs this rank's `async` calls, once there has been one.
  std::unique_ptr<worker_queue>& background() noexcept { return background_; }

  /// Waits for those calls, which come before any that is made now.
  void catch_up() const {
    if (background_) background_->drain();
  }

  /// Runs a call on each of several ranks of this one's family, none of which can finish alone.
  virtual void run_together(std::span<const issued_call> calls) {
    for_each_rank(calls, [](std::span<const issued_call> mine) {
      return mine.front().rank->run(*mine.front().call);
    });
  }

  /// Runs `work` on the calls of each rank, which stand together, at once. Returns its stats if
  /// there is only one.
  static stats for_each_rank(std::span<const issued_call> calls,
                             stats (*work)(std::span<const issued_call>)) {
    if (calls.front().rank == calls.back().rank) return work(calls);
    table<std::span<const issued_call>> shares(static_cast<int>(calls.size()));
    int ranks = 0;
    for (std::span rest = calls; !rest.empty(); rest = rest.subspan(shares[ranks++].size())) {
      shares[ranks] = first_ranks_calls(rest);
    }
    run_on_threads(
        ranks, [&](int i) { work(shares[i]); },
        [&](int i) {
          shares[i].front().rank->error_state().fail(
              error(errc::system, "cannot start a thread for a grouped call"));
        });
    return {};
  }

 protected:
  virtual region allocate_own(std::size_t bytes) {
    return allocate_host(bytes, sharing_scope::process);
  }

  /// For a rank that ends while a call of its own is in flight.
  auto abandon_memory() noexcept {
    return std::tuple(std::move(temp_storage_), std::move(input_copies_), std::move(workspaces_));
  }

  stats perform(const call& request, const rank_buffers* exported, stream_handle stream = nullptr) {
    stats done = request.own_algorithm->perform({this, &request}, exported, stream);
    done.transport = island_->transport_name();
    return done;
  }

  /// Begins a call at the meeting.
  void announce(const call& request, const buffer_handles& exported, void* handle = nullptr) {
    if (request.signature.irregular) {
      counts_.enter(barrier_.number() + 1, island_rank(), request.extents, size());
    }
    barrier_.post({request.signature, exported, handle}, request.offer);
    island_->backoff_wait().notify();
  }

  /// Waits for the island to make the same call, with counts that fit this rank's.
  void await_agreement(const call& request) const {
    if (!barrier_.gather()) error_state().throw_failure();
    check_counts(request, island_rank());
  }

  void check_counts(const call& request, int whose) const {
    if (request.signature.irregular) {
      counts_.check(barrier_.number(), whose, request.signature, request.part_bytes());
    }
  }

  /// What an agreed call carries, if the job is one island.
  call_extents extents_of(const call& request) const {
    if (request.signature.irregular) return counts_.read(barrier_.number(), request.signature);
    return {request.signature, island_size(), request.parts()};
  }

  /// What it carries to and from this rank, if the job is several.
  call_extents own_extents_of(const call& request) const {
    return {request.signature, size(), extremes_of(request).length, request.extents, 0};
  }

  /// As `counts_table::extremes`, for any agreed call.
  segment extremes_of(const call& request) const {
    if (request.signature.irregular) return counts_.extremes(barrier_.number());
    const auto blocks =
        static_cast<std::size_t>(request.signature.pattern().splits_input ? size() : 1);
    return {blocks * request.parts(), request.parts()};
  }

  /// The stats of this rank's part in a call within the island, of which `parts` crossed ranks.
  stats island_stats(const call& request, algorithm used, std::size_t steps,
                     std::size_t parts) const {
    return {used, island_->transport_name(), steps, parts * request.part_bytes()};
  }

 private:
  region share_host_memory(rendezvous& ranks) const {
    const int count = island_->island_size();
    return island_->share_one(ranks, allocate_host,
                              counts_table::bytes(count) + mailboxes::bytes(count) +
                                  host_barrier::bytes(island_->peer_table()));
  }

  std::shared_ptr<detail::island> island_;
  host_barrier barrier_;
  counts_table counts_;
  mailboxes mailboxes_;
  table<peer_extents> extents_;
  growing_region temp_storage_;
  growing_region input_copies_;
  std::vector<std::shared_ptr<const void>> captured_temporaries_;
  const void* open_group_ = nullptr;
  owning_process owner_;
  std::shared_ptr<void> workspaces_;
  std::unique_ptr<worker_queue> background_;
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
struct multi_process_backend {
  static_assert(sizeof(Space) == 0,
                "plenum: transports other than transport::p2p need <plenum/plenum.hpp>, and on the "
                "device <plenum/plenum.cuh>");
};

}  // namespace plenum::detail
