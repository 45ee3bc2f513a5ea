#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/device/kernels/context.cuh>
#include <plenum/detail/device/kernels/copy.cuh>
#include <plenum/detail/device/kernels/hooked_copy.cuh>
#include <plenum/detail/device/kernels/kernel_log.cuh>
#include <plenum/detail/device/kernels/reduce_copy.cuh>
#include <plenum/detail/device/kernels/scaled.cuh>
#include <plenum/detail/protocol/abort_flag.hpp>
#include <plenum/detail/protocol/ll_buffer.hpp>
#include <plenum/detail/protocol/team.hpp>

#include <cuda/atomic>

#include <concepts>
#include <cstddef>
#include <cstdint>

namespace plenum::detail {

/// A thread block as a team.
class block_team {
 public:
  static constexpr int batch = 8;

  /// What a block works on.
  struct assignment {
    unsigned stripe;
    unsigned stripes;
    stripe_state* state;
    const call_entry* message = nullptr;  ///< Set if it is no collective.
  };

  __device__ block_team(const kernel_context& context, const assignment& task)
      : context_(context), task_(task) {}

  /// The team of one stripe of the island.
  __device__ block_team(const kernel_context& context, unsigned stripe)
      : block_team(context, {stripe, context.stripes, context.stripe_states + stripe}) {}

  __device__ static unsigned thread() { return threadIdx.x; }
  __device__ static unsigned threads() { return blockDim.x; }
  __device__ unsigned stripe() const { return task_.stripe; }
  __device__ unsigned stripes() const { return task_.stripes; }

  __device__ static void sync() { __syncthreads(); }
  __device__ static bool all(bool vote) { return __syncthreads_and(static_cast<int>(vote)) != 0; }
  __device__ static void fence() {
    cuda::atomic_thread_fence(cuda::memory_order_acq_rel, cuda::thread_scope_system);
  }
  __device__ static void notify() {}
  __device__ static void all_present() { allow_next_kernel(); }

  // These stay in assembly because `cuda::atomic_ref` always uses generic addresses. Its polls are
  // LD and not LDG, CCCL 2.8 tests each address for local memory first, and its atomics wait for
  // their result to branch on the address space. The linter does not read assembly.
  // NOLINTBEGIN(bugprone-branch-clone, misc-const-correctness, readability-non-const-parameter)
  template <bool Ordered>
  __device__ static packet load(const packet* slot) {
    packet word = 0;
    if constexpr (Ordered) {
      asm volatile("ld.acquire.sys.global.u64 %0, [%1];" : "=l"(word) : "l"(slot) : "memory");
    } else {
      asm volatile("ld.relaxed.sys.global.u64 %0, [%1];" : "=l"(word) : "l"(slot) : "memory");
    }
    return word;
  }

  template <bool Ordered>
  __device__ static void store(packet* slot, packet word) {
    if constexpr (Ordered) {
      asm volatile("st.release.sys.global.u64 [%0], %1;" ::"l"(slot), "l"(word) : "memory");
    } else {
      asm volatile("st.relaxed.sys.global.u64 [%0], %1;" ::"l"(slot), "l"(word) : "memory");
    }
  }

  __device__ static packet exchange(packet* own, packet word) {
    asm volatile("atom.acq_rel.gpu.global.exch.b64 %0, [%1], %0;"
                 : "+l"(word)
                 : "l"(own)
                 : "memory");
    return word;
  }

  __device__ static packet fetch_add(packet* own, packet term) {
    asm volatile("atom.acq_rel.gpu.global.add.u64 %0, [%1], %0;"
                 : "+l"(term)
                 : "l"(own)
                 : "memory");
    return term;
  }

  __device__ static bool compare_exchange(packet* own, packet expected, packet word) {
    asm volatile("atom.acq_rel.gpu.global.cas.b64 %0, [%1], %2, %0;"
                 : "+l"(word)
                 : "l"(own), "l"(expected)
                 : "memory");
    return word == expected;
  }

  // NOLINTEND(bugprone-branch-clone, misc-const-correctness, readability-non-const-parameter)

  /// What the last kernel has left of a stripe.
  struct claimed {
    bool ok;
    std::uint32_t step;
    std::uint32_t deferred;
  };

  /// Claims this block's stripe. Fails if an earlier call failed in the stripe, or if another call
  /// is still running in it. The first stripe also notes that the call has started.
  __device__ claimed claim() const {
    __shared__ stripe_state found;
    if (thread() == 0) {
      found = atomicExch(task_.state, busy);
      if (found == busy) [[unlikely]] {
        report(errc::invalid_usage, context_.island.rank);
      }
    }
    // Another warp than the first, so that the two atomics overlap.
    const bool notes =
        context_.notes != nullptr && stripe() == 0 && is_last_warp(thread(), threads());
    const packet counts = notes ? count_note(true) : 0;
    sync();
    const auto high = static_cast<std::uint32_t>(found >> 32);
    if (notes && high % 2 == 0) write_note(context_.call.entry, counts);
    return {high % 2 == 0, static_cast<std::uint32_t>(found), high};
  }

  __device__ void release(bool ok, std::uint32_t step, std::uint32_t deferred = 0) const {
    if (thread() == 0) *task_.state = (ok ? stripe_state{deferred} << 32 : failed) | step;
  }

  /// With `Shows`, the host can see whom a long wait is for.
  template <bool Shows = true, class Poll>
  __device__ bool wait(Poll& poll) const {
    std::uint64_t since = 0;
    int departed = nobody;
    logged step(context_.log, activity::wait);
    for (unsigned polls = 1;; ++polls) {
      const int missing = poll();
      if (missing == nobody) {
        if (Shows && since != 0) show_wait(nobody);
        return true;
      }
      step.awaited = missing;
      if (polls % polls_between_checks != 0) [[likely]] {
        continue;
      }
      if (Shows) show_wait(missing);
      if (is_aborted()) return false;
      if (missing == departed || times_out(since)) {
        report(missing == departed ? errc::peer_lost : errc::timeout, missing);
        return false;
      }
      if (missing < context_.island.ranks && load<false>(context_.departures + missing) != 0) {
        departed = missing;
      }
    }
  }

  /// A peer's first flag may still be on its way when this rank marks its own flags as failed, so
  /// the first poll comes after a pause. Ruling that race out would cost every call a third fence.
  template <class Poll>
  __device__ static void quiesce(Poll& poll, std::size_t bytes) {
    const std::uint64_t limit_ns = least_quiesce_ns + bytes;  // enough at 1 GB/s
    std::uint64_t since = 0;
    fence();
    while (elapsed(since) < flag_in_flight_ns || (poll() != nobody && elapsed(since) < limit_ns)) {
    }
  }

  __device__ void report_mismatch(int peer) const { report(errc::mismatch, peer); }

  /// `peer` sends this rank a block of `sent` bytes, and not of `expected`.
  __device__ void report_length(int peer, std::size_t sent, std::size_t expected) const {
    if (!is_first_to_fail()) return;
    kernel_status& status = *context_.status;
    status.failed = context_.call.entry;
    status.sent = context_.call.entry.call;
    status.failed.call.count = expected / context_.call.entry.call.element_bytes;
    status.sent.count = sent / context_.call.entry.call.element_bytes;
    raise({errc::mismatch, peer, kernel_report::block_length});
  }

  __device__ void report_departure(int peer) const { report(errc::peer_lost, peer); }
  __device__ void report_misuse(misuse fault) const {
    report(errc::invalid_argument, static_cast<int>(fault));
  }

  /// The same from a pass, which belongs to no kernel that has noted its call. After another
  /// failure, a pass finds faults only because its data is stale.
  __device__ void report_misuse(misuse fault, const misuse_values& values) const {
    if (is_aborted() || !is_first_to_fail()) return;
    context_.status->misused = values;
    raise({errc::invalid_argument, static_cast<int>(fault), kernel_report::no_call});
  }

  template <class Op, class T>
  __device__ static T combine(const Op& op, const T& a, const T& b) {
    return device_combine(op, a, b);
  }

  template <class Hook, class T>
  __device__ static T apply(const Hook& hook, const T& value, std::size_t index) {
    return device_apply(hook, value, index);
  }

  template <class Reduction, class Pointers>
  __device__ bool reduce_copy(const Reduction& reduction, const Pointers& pointers,
                              std::size_t count, bool shared) const {
    const logged step(context_.log, activity::reduce, count * sizeof(typename Reduction::element));
    device_reduce_copy<true>(
        reduction, pointers, count,
        shared ? tile_scheduler{stripe(), stripes(), context_.work_counter} : tile_scheduler{});
    return true;
  }

  template <class Copies>
  __device__ bool move(const Copies& copies, bool shared) const {
    const logged step(context_.log, activity::copy);
    device_move(copies, shared ? stripe() : 0, shared ? stripes() : 1);
    return true;
  }

  /// Makes `staged_copies` for a reduction that changes this rank's elements on their way.
  template <class Reduction, class Copies>
  __device__ void move_through(const Reduction& reduction, const Copies& copies) const {
    const logged step(context_.log, activity::copy);
    move_own_elements(reduction, copies);
  }

 protected:
  __device__ const kernel_context& context() const { return context_; }
  __device__ void set_message(const call_entry& entry) { task_.message = &entry; }

  __device__ static bool is_last_warp(unsigned thread, unsigned threads) {
    return thread + warp_threads >= threads;
  }

  /// Counts a call that has started, and returns the new `kernel_context::notes`. A whole warp
  /// calls this, and then `write_note`.
  __device__ packet count_note(bool is_collective) const {
    const packet term = make_packet(1, is_collective ? 1 : 0);
    static_assert(sizeof(stripe_state) == sizeof(packet));
    auto* const counter = reinterpret_cast<stripe_state*>(context_.notes);
    return __shfl_sync(whole_warp, warp_lane() == 0 ? atomicAdd(counter, term) + term : 0, 0);
  }

  /// Each lane sends one word, so that the note crosses the bus in one write. A collective gets its
  /// number here, since the host does not see replays.
  __device__ void write_note(const call_entry& entry, packet counts) const {
    constexpr unsigned entry_words = sizeof(call_entry) / sizeof(std::uint32_t);
    constexpr unsigned number_word = offsetof(call_entry, number) / sizeof(std::uint32_t);
    const unsigned word = warp_lane();
    if (word >= kernel_status::note_packets) return;
    const void* const source =
        word < entry_words ? static_cast<const void*>(&entry) : &context_.call;
    const bool is_number = word == number_word && entry.part == call_entry::role::collective;
    store<false>(
        context_.status->notes[flag_of(counts) % kernel_status::most_notes] + word,
        make_packet(flag_of(counts),
                    is_number ? payload_of(counts)
                              : read_element<std::uint32_t>(static_cast<const std::byte*>(source) +
                                                            word * sizeof(std::uint32_t))));
  }

  /// Fails the communicator. For a message, `sent` may say what the peer has sent instead.
  __device__ void report(errc code, int peer, const signature* sent = nullptr) const {
    if (!is_first_to_fail()) return;
    if (task_.message == nullptr) {
      const auto number = static_cast<std::uint32_t>(context_.call.entry.number);
      return raise({code, peer, context_.notes != nullptr ? kernel_report::last_noted : number});
    }
    context_.status->failed = *task_.message;
    if (sent != nullptr) context_.status->sent = *sent;
    raise({code, peer, kernel_report::message});
  }

 private:
  static constexpr stripe_state busy = stripe_state{1} << 32;
  static constexpr stripe_state failed = stripe_state{3} << 32;

  // Reading the abort flags crosses PCIe, so a wait does it only about once a millisecond.
  static constexpr unsigned polls_between_checks = 2048;
  static constexpr std::uint64_t flag_in_flight_ns = 1'000'000;
  static constexpr std::uint64_t least_quiesce_ns = 2'000'000'000;

  /// Nanoseconds since the first call with this `since`.
  __device__ static std::uint64_t elapsed(std::uint64_t& since) {
    const std::uint64_t now = device_now();
    if (since == 0 || now < since) since = now;
    return now - since;
  }

  __device__ bool times_out(std::uint64_t& since) const {
    if (elapsed(since) <= load<false>(context_.timeout_ns)) return false;
    store<false>(&context_.status->is_overdue, 1);
    return load<false>(&context_.status->holds_timeout) == 0;
  }

  __device__ void show_wait(int peer) const {
    if (context_.notes != nullptr) {
      store<false>(&context_.status->awaited, static_cast<unsigned>(peer + 1));
    }
  }

  __device__ bool is_aborted() const {
    abort_word any = 0;
    PLENUM_NO_UNROLL
    for (int i = 0; i <= context_.island.ranks; ++i) any |= load<false>(context_.abort_flags + i);
    return any != 0;
  }

  __device__ bool is_first_to_fail() const {
    return atomicExch(context_.stripe_states + context_.island.shape.stripes, failed) != failed;
  }

  __device__ void raise(const kernel_report& report) const {
    store<true>(context_.abort_flags + 1 + context_.island.rank, report.encode());
  }

  const kernel_context& context_;
  assignment task_;
};

static_assert(one_sided_team<block_team>);

}  // namespace plenum::detail
