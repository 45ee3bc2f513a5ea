#pragma once

#include <plenum/channel/detail/one_sided.hpp>
#include <plenum/core/config.hpp>
#include <plenum/detail/call/extents.hpp>
#include <plenum/detail/protocol/ll_buffer.hpp>
#include <plenum/detail/protocol/stripe.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/plan/detail/exec/moves.hpp>
#include <plenum/plan/detail/ir/instruction.hpp>

#include <cstddef>
#include <cstdint>

namespace plenum::detail {

/// A caller's buffer on its way into exposed memory or out of it, where each part is padded.
struct staged_buffer {
  std::size_t at = 0;
  std::size_t parts = 0;
  std::size_t part_bytes = 0;
  std::size_t stride = 0;
};

/// The tables that a rank's teams look up as they go. The last four lie in a row.
struct plan_tables {
  window_view memory;
  const plan_instruction* code = nullptr;
  const plan_operand* operands = nullptr;
  const std::uint32_t* block_starts = nullptr;
  const int* partners = nullptr;
  std::size_t partner_count = 0;
};

/// All that a rank's teams know of one call of a plan.
///
/// A rank's words are an entry for each rank, a counter for each link, and its packets. Its own
/// words are a pair for each counter: what has been raised or sent, and what has been taken.
struct plan_job : plan_tables {
  packet* gathered = nullptr;  ///< Counts arrivals where all teams of the rank meet.
  packet* finished = nullptr;
  packet* epochs = nullptr;  ///< The last of each team.

  std::size_t area_starts[4] = {};  ///< In bytes of the data, or for packets of the words.
  std::size_t second_scratch = 0;   ///< How much further every other call finds its scratch,
  std::size_t second_packets = 0;   ///< and its packets.
  std::size_t packet_words = 0;

  std::uint32_t digest = 0;
  std::size_t cell_bytes = 0;
  std::size_t chunk_cells = 0;
  rank_buffers callers;
  bool runs_in_place = false;  ///< Whether it uses the buffers of its peers' callers in place.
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

/// Runs a plan's instructions for a team. An `attempt` never waits, so a host thread can take turns
/// on all blocks of its rank, while a thread block repeats one until it is done.
///
/// A call opens with a handshake: no rank touches another before that has begun the same call. So
/// its buffers are ready, and it has done with the last call's.
template <class Team, class Folder>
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

  /// All teams of the rank do this first.
  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE bool open() const {
    const bool wipes = epoch_ % wipe_period == 0;
    if (wipes) wipe_packets();
    if (job_.is_staged) stage(job_.input, true);
    if ((wipes || job_.is_staged) && !gather()) return false;

    const std::size_t to_tell = team_.stripe() == 0 ? job_.partner_count : 0;
    std::size_t told = 0;
    std::size_t heard = 0;
    return persist([&] {
      const int missing = for_each(to_tell, told, [&](std::size_t i) {
        return acts().set(tables_.partners[i], plan_job::entry_of(rank()), entry());
      });
      if (missing != nobody) return missing;
      return for_each(job_.partner_count, heard,
                      [&](std::size_t i) { return hear(tables_.partners[i]); });
    });
  }

  /// And this last.
  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE bool close() const {
    std::size_t orders = 0;
    if (job_.memory.fifo != nullptr && !persist([&] { return flush(orders); })) return false;
    if (!job_.is_staged) return true;
    if (!gather()) return false;
    stage(job_.output, false);
    return true;
  }

  /// Finds the addresses of an instruction, which are good until the team's next.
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

  /// Does what this thread can of an instruction, and names whom it waits for, or `nobody`.
  /// `cursor` starts at 0.
  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE int attempt(const move_pointers& ends, std::size_t pass,
                                 std::size_t& cursor) const {
    const plan_instruction& next = ends.move;
    if (next.verb == plan_verb::move) return move(ends, cursor);
    if (next.verb == plan_verb::flush) return job_.memory.fifo == nullptr ? nobody : flush(cursor);
    if (next.verb == plan_verb::barrier) {
      const plan_operand& barrier = operand(next, 0);
      return meet(job_.own_pair(barrier.index), static_cast<packet>(barrier.other), cursor);
    }
    return for_each(next.sources, cursor, [&](std::size_t i) {
      return next.verb == plan_verb::post ? post(next, pass) : count(next.verb, operand(next, i));
    });
  }

  /// Repeats an attempt until all threads are done. False if the communicator has failed.
  PLENUM_EITHER_SIDE
  template <class Attempt>
  PLENUM_HOST_DEVICE bool persist(const Attempt& again) const {
    until_done<const Attempt&> poll{again};
    return team_.all(team_.wait(poll));
  }

  /// What this rank tells its partners as it opens.
  PLENUM_HOST_DEVICE packet entry() const { return make_packet(epoch_, job_.digest); }

 private:
  using actions = one_sided<Team>;

  PLENUM_HOST_DEVICE actions acts() const { return {team_, tables_.memory}; }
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

  /// A partner that is a call ahead has heard this rank's entry, and compared it.
  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE int hear(int peer) const {
    const bool had_left = acts().has_left(peer);
    const packet theirs = actions::load(tables_.memory.mine().words + plan_job::entry_of(peer));
    if (theirs == entry() || (theirs != poisoned && step_of(theirs) == epoch_ + 1)) return nobody;
    if (theirs != poisoned && step_of(theirs) == epoch_) team_.report_mismatch(name_of(peer));
    return acts().still_missing(peer, had_left);
  }

  PLENUM_HOST_DEVICE std::size_t bytes_of(const plan_instruction& next, std::size_t pass) const {
    return next.locate({}, job_.chunk_cells, pass).length * job_.cell_bytes;
  }

  /// From the start of the exposed data or words.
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
    const peer_memory& exposed = tables_.memory.peers[at.rank];
    std::byte* start = exposed.data;
    if (at.area == plan_area::packets) {
      start = reinterpret_cast<std::byte*>(exposed.words);
    } else if (at.area != plan_area::scratch && !job_.is_staged) {
      const rank_buffers theirs = at.rank == rank() ? job_.callers : exported_[at.rank];
      start = at.area == plan_area::input ? const_cast<std::byte*>(theirs.input) : theirs.output;
    }
    return start + offset(next, at, pass);
  }

  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE int move(const move_pointers& ends, std::size_t& cursor) const {
    const plan_instruction& next = ends.move;
    int missing = nobody;
    if (next.sources > 1 && !next.is_paired) {
      missing = folder_.fold(team_, ends, cursor);
    } else if (next.packet_sources + next.packet_destinations != 0) {
      missing = copy_packets(team_, ends, cursor);
    } else {
      team_.move(ends, false);
    }
    if (missing != nobody) return name_of(operand(next, static_cast<std::size_t>(missing)).other);
    if (next.packet_destinations != 0) team_.notify();
    return nobody;
  }

  PLENUM_HOST_DEVICE int post(const plan_instruction& next, std::size_t pass) const {
    const bool are_packets = next.packet_sources != 0;
    return acts().place({are_packets ? work_request::kind::words : work_request::kind::data,
                         operand(next, 1).rank, offset(next, operand(next, 1), pass),
                         offset(next, operand(next, 0), pass),
                         bytes_of(next, pass) * (are_packets ? 2 : 1)});
  }

  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE int count(plan_verb verb, const plan_operand& counter) const {
    packet* const pair = job_.own_pair(counter.index);
    if (verb == plan_verb::signal) {
      return acts().signal(counter.rank, job_.word_of(static_cast<std::size_t>(counter.other)),
                           pair);
    }
    if (verb == plan_verb::release) {
      Team::add(pair, 1);
      return nobody;
    }
    const packet* const raised =
        verb == plan_verb::wait ? tables_.memory.mine().words + job_.word_of(counter.index) : pair;
    return acts().take(counter.rank, raised, pair + 1);
  }

  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE int flush(std::size_t& orders) const {
    if (team_.thread() != 0) return nobody;
    if (orders == 0) orders = acts().placed();
    return acts().has_served(orders) ? nobody : name_of(rank());
  }

  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE int meet(packet* arrivals, packet blocks, std::size_t& goal) const {
    if (team_.thread() != 0) return nobody;
    if (goal == 0) goal = (Team::add(arrivals, 1) / blocks + 1) * blocks;
    return actions::load(arrivals) >= goal ? nobody : name_of(rank());
  }

  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE bool gather() const {
    const packet teams = team_.stripes();
    std::size_t goal = 0;
    team_.sync();
    return persist([&] { return meet(job_.gathered, teams, goal); });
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
      std::byte* const exposed = tables_.memory.mine().data + buffer.at + part * buffer.stride;
      std::byte* const callers =
          (inward ? const_cast<std::byte*>(job_.callers.input) : job_.callers.output) +
          part * buffer.part_bytes;
      std::byte* const ends[] = {inward ? callers : exposed, inward ? exposed : callers};
      team_.move(move_pointers{copy, ends, buffer.part_bytes, 0, false}, true);
      spread(inward ? buffer.stride - buffer.part_bytes : 0,
             [&](std::size_t i) { exposed[buffer.part_bytes + i] = {}; });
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
