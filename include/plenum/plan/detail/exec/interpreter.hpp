#pragma once

#include <plenum/channel/detail/one_sided.hpp>
#include <plenum/core/config.hpp>
#include <plenum/detail/call/extents.hpp>
#include <plenum/detail/protocol/ll_buffer.hpp>
#include <plenum/detail/protocol/team.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/plan/detail/exec/moves.hpp>
#include <plenum/plan/detail/ir/instruction.hpp>

#include <cstddef>
#include <cstdint>

namespace plenum::detail {

/// Where a caller's buffer is staged in the window. Each of its parts is padded to `stride` bytes.
struct staged_buffer {
  std::size_t at = 0;
  std::size_t parts = 0;
  std::size_t part_bytes = 0;
  std::size_t stride = 0;
};

/// The tables that a rank's teams read while they run. The four arrays are contiguous, in this
/// order.
struct plan_tables {
  window_view memory;
  const plan_instruction* code = nullptr;
  const plan_operand* operands = nullptr;
  const std::uint32_t* block_starts = nullptr;
  const int* partners = nullptr;
  std::size_t partner_count = 0;
};

/// The parameters of one call of a plan on one rank.
///
/// The words of a rank's window are an entry flag for each rank, a counter for each link, and its
/// packets. `memory.own` has two words for each counter: how often it has been released or
/// signalled, and how often it has been consumed.
struct plan_job : plan_tables {
  packet* arrivals = nullptr;  ///< The counter of the barrier among all teams of the rank.
  packet* finished = nullptr;
  packet* epochs = nullptr;  ///< For each team, the number of the last call.

  /// Byte offsets in the window's data, or for packets in its words.
  std::size_t area_starts[4] = {};
  std::size_t second_scratch = 0;  ///< The offset of the scratch area in odd epochs.
  std::size_t second_packets = 0;  ///< The offset of the packets in odd epochs.
  std::size_t packet_words = 0;

  std::uint32_t digest = 0;
  std::size_t cell_bytes = 0;
  std::size_t chunk_cells = 0;
  rank_buffers callers;
  bool runs_in_place = false;  ///< Whether it accesses the peers' input and output without staging.
  bool is_staged = false;
  staged_buffer input;
  staged_buffer output;

  PLENUM_HOST_DEVICE static constexpr std::size_t entry_of(int rank) {
    return static_cast<std::size_t>(rank) * window_view::stride;
  }
  PLENUM_HOST_DEVICE constexpr std::size_t word_of(std::size_t link) const {
    return entry_of(memory.ranks) + link * window_view::stride;
  }
  PLENUM_HOST_DEVICE packet* own_pair(std::size_t counter) const {
    return memory.own + counter * window_view::stride;
  }
};

/// Runs a plan's instructions for a team. `attempt` never waits, so one host thread can interleave
/// all blocks of its rank, while a thread block repeats an attempt until it is done.
///
/// A call opens with an entry barrier: no rank touches a peer until the peer has begun the same
/// call. The peer's buffers are then ready, and it has finished with those of the previous call.
template <one_sided_team Team, class Folder>
class plan_interpreter {
 public:
  /// `tables` are the job's, or a copy. `addresses` has room for an instruction's operands, and is
  /// shared by the team.
  PLENUM_HOST_DEVICE plan_interpreter(const Team& team, const plan_job& job,
                                      const plan_tables& tables, const Folder& folder,
                                      const rank_buffers* exported, std::byte** addresses,
                                      std::uint32_t epoch)
      : team_(team),
        job_(job),
        tables_(tables),
        folder_(folder),
        exported_(exported),
        addresses_(addresses),
        epoch_(epoch) {}

  /// Stages the input and runs the entry barrier. All teams of the rank call this first.
  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE bool open() const {
    const bool wipes = epoch_ % wipe_period == 0;
    if (wipes) wipe_packets();
    if (job_.is_staged) stage(job_.input, true);
    if ((wipes || job_.is_staged) && !sync_teams()) return false;

    const std::size_t to_notify = team_.stripe() == 0 ? job_.partner_count : 0;
    std::size_t notified = 0;
    std::size_t checked = 0;
    return retry([&] {
      const int missing = for_each(to_notify, notified, [&](std::size_t i) {
        return operations().set(tables_.partners[i], plan_job::entry_of(rank()), entry());
      });
      if (missing != nobody) return missing;
      return for_each(job_.partner_count, checked,
                      [&](std::size_t i) { return check_entry(tables_.partners[i]); });
    });
  }

  /// Flushes the proxy's queue and copies staged output back. All teams of the rank call this last.
  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE bool close() const {
    std::size_t requests = 0;
    if (job_.memory.fifo != nullptr && !retry([&] { return flush(requests); })) return false;
    if (!job_.is_staged) return true;
    if (!sync_teams()) return false;
    stage(job_.output, false);
    return true;
  }

  /// Computes the addresses of an instruction. They are valid until the team prepares the next one.
  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE move_pointers prepare(const plan_instruction& next, std::size_t pass) const {
    if (next.verb != plan_verb::move) return {next, nullptr, 0, epoch_, false};
    const unsigned count = unsigned{next.sources} + next.destinations;
    bool is_aligned = true;
    for (unsigned i = team_.thread(); i < count; i += team_.threads()) {
      addresses_[i] = address(next, operand(next, i), pass);
      is_aligned = is_aligned && address_of(addresses_[i]) % 16 == 0;
    }
    return {next, addresses_, bytes_of(next, pass), epoch_, team_.all(is_aligned)};
  }

  /// Does as much of this thread's share of an instruction as it can without waiting. Returns the
  /// rank that it waits for, or `nobody` when done. `cursor` starts at 0 and records the progress.
  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE int attempt(const move_pointers& pointers, std::size_t pass,
                                 std::size_t& cursor) const {
    const plan_instruction& next = pointers.move;
    if (next.verb == plan_verb::move) return move(pointers, cursor);
    if (next.verb == plan_verb::flush) return job_.memory.fifo == nullptr ? nobody : flush(cursor);
    if (next.verb == plan_verb::barrier) {
      const plan_operand& barrier = operand(next, 0);
      return arrive(job_.own_pair(barrier.index), static_cast<packet>(barrier.other), cursor);
    }
    return for_each(next.sources, cursor, [&](std::size_t i) {
      return next.verb == plan_verb::post ? post(next, pass) : count(next.verb, operand(next, i));
    });
  }

  /// Repeats an attempt until all threads are done. False if the communicator has failed.
  PLENUM_EITHER_SIDE
  template <class Attempt>
  PLENUM_HOST_DEVICE bool retry(const Attempt& again) const {
    until_done<const Attempt&> poll{again};
    return team_.all(team_.wait(poll));
  }

  /// The entry flag that this rank sends its partners.
  PLENUM_HOST_DEVICE packet entry() const { return make_packet(epoch_, job_.digest); }

 private:
  using actions = one_sided<Team>;

  PLENUM_HOST_DEVICE actions operations() const { return {team_, tables_.memory}; }
  PLENUM_HOST_DEVICE int rank() const { return job_.memory.rank; }
  PLENUM_HOST_DEVICE int name_of(int peer) const { return tables_.memory.peers[peer].name; }
  PLENUM_HOST_DEVICE const plan_operand& operand(const plan_instruction& of, std::size_t i) const {
    return tables_.operands[of.operands + i];
  }

  PLENUM_EITHER_SIDE
  template <class Attempt>
  PLENUM_HOST_DEVICE int for_each(std::size_t count, std::size_t& cursor,
                                  const Attempt& one) const {
    for (; cursor + team_.thread() < count; cursor += team_.threads()) {
      const int missing = one(cursor + team_.thread());
      if (missing != nobody) return missing;
    }
    return nobody;
  }

  /// Polls a partner's entry flag. A partner that is one call ahead has already received and
  /// compared this rank's flag, so it passes too.
  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE int check_entry(int peer) const {
    const bool had_left = operations().has_left(peer);
    const packet theirs = actions::load(tables_.memory.mine().words + plan_job::entry_of(peer));
    if (theirs == entry() || (theirs != poisoned && flag_of(theirs) == epoch_ + 1)) return nobody;
    if (theirs != poisoned && flag_of(theirs) == epoch_) team_.report_mismatch(name_of(peer));
    return operations().still_missing(peer, had_left);
  }

  PLENUM_HOST_DEVICE std::size_t bytes_of(const plan_instruction& next, std::size_t pass) const {
    return next.locate({}, job_.chunk_cells, pass).length * job_.cell_bytes;
  }

  /// An operand's byte offset from the start of the window's data or words.
  PLENUM_HOST_DEVICE std::size_t offset(const plan_instruction& next, const plan_operand& at,
                                        std::size_t pass) const {
    const std::size_t within = next.locate(at, job_.chunk_cells, pass).first * job_.cell_bytes;
    const std::size_t start = job_.area_starts[static_cast<int>(at.area)];
    const std::size_t turn = epoch_ % 2;
    if (at.area == plan_area::packets) return start + turn * job_.second_packets + 2 * within;
    if (at.area == plan_area::scratch) return start + turn * job_.second_scratch + within;
    return (job_.is_staged ? start : 0) + within;
  }

  PLENUM_HOST_DEVICE std::byte* address(const plan_instruction& next, const plan_operand& at,
                                        std::size_t pass) const {
    const peer_memory& window = tables_.memory.peers[at.rank];
    std::byte* start = window.data;
    if (at.area == plan_area::packets) {
      start = reinterpret_cast<std::byte*>(window.words);
    } else if (at.area != plan_area::scratch && !job_.is_staged) {
      const rank_buffers theirs = at.rank == rank() ? job_.callers : exported_[at.rank];
      start = at.area == plan_area::input ? const_cast<std::byte*>(theirs.input) : theirs.output;
    }
    return start + offset(next, at, pass);
  }

  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE int move(const move_pointers& pointers, std::size_t& cursor) const {
    const plan_instruction& next = pointers.move;
    int missing = nobody;
    if (next.sources > 1 && !next.is_paired) {
      missing = folder_.fold(team_, pointers, cursor);
    } else if (next.packet_sources + next.packet_destinations != 0) {
      missing = copy_packets(team_, pointers, cursor);
    } else {
      team_.move(pointers, false);
    }
    if (missing != nobody) return name_of(operand(next, static_cast<std::size_t>(missing)).other);
    if (next.packet_destinations != 0) team_.notify();
    return nobody;
  }

  PLENUM_HOST_DEVICE int post(const plan_instruction& next, std::size_t pass) const {
    const bool are_packets = next.packet_sources != 0;
    return operations().submit({are_packets ? work_request::kind::words : work_request::kind::data,
                                operand(next, 1).rank, offset(next, operand(next, 1), pass),
                                offset(next, operand(next, 0), pass),
                                bytes_of(next, pass) * (are_packets ? 2 : 1)});
  }

  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE int count(plan_verb verb, const plan_operand& counter) const {
    packet* const pair = job_.own_pair(counter.index);
    if (verb == plan_verb::signal) {
      return operations().signal(counter.rank,
                                 job_.word_of(static_cast<std::size_t>(counter.other)), pair);
    }
    if (verb == plan_verb::release) {
      Team::fetch_add(pair, 1);
      return nobody;
    }
    const packet* const raised =
        verb == plan_verb::wait ? tables_.memory.mine().words + job_.word_of(counter.index) : pair;
    return operations().take(counter.rank, raised, pair + 1);
  }

  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE int flush(std::size_t& requests) const {
    if (team_.thread() != 0) return nobody;
    if (requests == 0) requests = operations().submitted();
    return operations().has_completed(requests) ? nobody : name_of(rank());
  }

  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE int arrive(packet* arrivals, packet blocks, std::size_t& goal) const {
    if (team_.thread() != 0) return nobody;
    if (goal == 0) goal = (Team::fetch_add(arrivals, 1) / blocks + 1) * blocks;
    return actions::load(arrivals) >= goal ? nobody : name_of(rank());
  }

  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE bool sync_teams() const {
    const packet teams = team_.stripes();
    std::size_t goal = 0;
    team_.sync();
    return retry([&] { return arrive(job_.arrivals, teams, goal); });
  }

  PLENUM_EITHER_SIDE
  template <class Visit>
  PLENUM_HOST_DEVICE void spread(std::size_t count, const Visit& visit) const {
    const std::size_t threads = std::size_t{team_.stripes()} * team_.threads();
    PLENUM_NO_UNROLL
    for (std::size_t i = team_.stripe() * team_.threads() + team_.thread(); i < count;
         i += threads) {
      visit(i);
    }
  }

  PLENUM_HOST_DEVICE void wipe_packets() const {
    const std::size_t first =
        job_.area_starts[static_cast<int>(plan_area::packets)] / sizeof(packet);
    spread(job_.packet_words, [&](std::size_t i) {
      tables_.memory.mine().words[first + i] = make_packet(epoch_ - 1, 0);
    });
  }

  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE void stage(const staged_buffer& buffer, bool inward) const {
    plan_instruction copy;
    copy.sources = copy.destinations = 1;
    PLENUM_NO_UNROLL
    for (std::size_t part = 0; part < buffer.parts; ++part) {
      std::byte* const window = tables_.memory.mine().data + buffer.at + part * buffer.stride;
      std::byte* const callers =
          (inward ? const_cast<std::byte*>(job_.callers.input) : job_.callers.output) +
          part * buffer.part_bytes;
      std::byte* const pointers[] = {inward ? callers : window, inward ? window : callers};
      team_.move(move_pointers{copy, pointers, buffer.part_bytes, 0, false}, true);
      spread(inward ? buffer.stride - buffer.part_bytes : 0,
             [&](std::size_t i) { window[buffer.part_bytes + i] = {}; });
    }
  }

  const Team& team_;
  const plan_job& job_;
  const plan_tables& tables_;
  Folder folder_;
  const rank_buffers* exported_;
  std::byte** addresses_;
  std::uint32_t epoch_;
};

}  // namespace plenum::detail
