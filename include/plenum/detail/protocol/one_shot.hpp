#pragma once

#include <plenum/core/config.hpp>
#include <plenum/detail/protocol/ll_buffer.hpp>
#include <plenum/detail/protocol/stripe.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/op/reduction.hpp>

#include <cstddef>
#include <cstdint>

// The all-reduce for small messages. Every rank sends its whole input to every other as packets,
// which need no fence, and folds what it receives. No rank touches another's buffers.

namespace plenum::detail {

/// A unit is the fewest elements that fill whole packets.
struct unit_shape {
  std::size_t elements;
  std::size_t packets;

  PLENUM_HOST_DEVICE static constexpr unit_shape of(std::size_t element_bytes) {
    const std::size_t elements = elements_to_fill(sizeof(std::uint32_t), element_bytes);
    return {elements, elements * element_bytes / sizeof(std::uint32_t)};
  }

  /// Larger units would not fit the smallest slot, or a thread's registers.
  PLENUM_HOST_DEVICE constexpr bool fits() const { return packets <= ll_shape::least_data_packets; }
};

struct one_shot_job {
  const std::byte* input = nullptr;
  std::byte* output = nullptr;
  std::size_t count = 0;
  std::size_t stripe_units = 0;  ///< The units of each lane, in a row.
  std::size_t round_units = 0;   ///< The most that fit a slot.

  static constexpr one_shot_job plan(const std::byte* input, std::byte* output, std::size_t count,
                                     std::size_t element_bytes, unsigned stripes,
                                     ll_shape ll_buffer) {
    const unit_shape unit = unit_shape::of(element_bytes);
    return {input, output, count, ceil_div(ceil_div(count, unit.elements), stripes),
            ll_buffer.data_packets / unit.packets};
  }

  constexpr std::size_t steps() const {
    return stripe_units <= round_units ? 1 : ceil_div(stripe_units, round_units);
  }
};

/// Opens a call by flags, which carry its number. A `EntryBarrier` lets no rank past `receive`
/// unless all have made the same call.
template <class Team>
struct flag_entry_barrier {
  const stripe<Team>& line;
  bool ordered = false;  ///< A barrier must publish what came before it; packets need not.

  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE void send() const {
    if (ordered) Team::fence();
    line.template signal<false>();
  }

  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE bool receive() const {
    const bool ok = line.template await<false>();
    if (ordered) Team::fence();
    return ok;
  }
};

/// One unit of this rank's input on its way out, and the peers' units of the same place coming in.
template <class Team, class Reduction>
class packet_unit {
  using element = typename Reduction::element;
  static constexpr std::size_t elements = unit_shape::of(sizeof(element)).elements;
  static constexpr std::size_t packets = unit_shape::of(sizeof(element)).packets;
  static constexpr int batch = static_cast<int>(ceil_div(Team::batch, packets));
  using values = raw_array<element, elements, sizeof(std::uint32_t)>;
  using accumulators = raw_array<typename Reduction::accumulator, elements>;

 public:
  /// Reads unit `index` of the input, or as much of it as there is.
  PLENUM_HOST_DEVICE packet_unit(const one_shot_job& job, std::size_t index)
      : first_(index * elements),
        valid_(first_ < job.count ? lesser(elements, job.count - first_) : 0) {
    PLENUM_UNROLL
    for (std::size_t i = 0; i < elements; ++i) {
      if (i < valid_) {
        mine_.set(i, read_element<element>(job.input + (first_ + i) * sizeof(element)));
      }
    }
  }

  /// A unit's packets stand `stride` apart from `place` on, so that a warp's are in a row.
  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE void send(const stripe<Team>& line, unsigned place, unsigned stride) const {
    const int ranks = line.island().ranks;
    int peer = line.island().rank;  // each rank starts at its neighbour, which spreads the load
    PLENUM_NO_UNROLL
    for (int turn = 1; turn < ranks; ++turn) {
      peer = peer + 1 == ranks ? 0 : peer + 1;
      packet* const slot = line.data_to(peer) + place;
      PLENUM_UNROLL
      for (std::size_t i = 0; i < packets; ++i) {
        Team::template store<false>(slot + i * stride, make_packet(line.step(), mine_.words[i]));
      }
    }
  }

  /// Folds the units of the first `ranks` ranks.
  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE bool collect(const stripe<Team>& line, unsigned place, unsigned stride,
                                  int ranks, const Reduction& reduction, std::byte* output) const {
    accumulators totals{};
    if constexpr (seeded<Reduction>) {
      PLENUM_UNROLL
      for (std::size_t i = 0; i < elements; ++i) totals.set(i, reduction.seed());
    }
    PLENUM_NO_UNROLL
    for (int first = 0; first < ranks; first += batch) {
      batch_poll poll{line, line.data_from(first) + place, stride, first, ranks};
      if (!line.team().wait(poll)) return false;
      PLENUM_UNROLL
      for (int j = 0; j < batch; ++j) {
        if (first + j >= ranks) break;
        fold(totals, first + j == line.island().rank ? mine_ : poll.received[j], reduction,
             !seeded<Reduction> && j == 0 && first == 0);
      }
    }
    PLENUM_UNROLL
    for (std::size_t i = 0; i < elements; ++i) {
      if (i != 0 && i >= valid_) break;
      write_element(output + (first_ + i) * sizeof(element),
                    Reduction::finish(totals.get(i), seeded<Reduction> ? ranks + 1 : ranks));
    }
    return true;
  }

 private:
  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE void fold(accumulators& totals, values terms, const Reduction& reduction,
                               bool is_first) const {
    PLENUM_UNROLL
    for (std::size_t i = 0; i < elements; ++i) {
      if (i != 0 && i >= valid_) break;
      const auto term = Reduction::lift(terms.get(i));
      totals.set(i, is_first ? term : Team::combine(reduction.op, totals.get(i), term));
    }
  }

  /// Reads several peers' packets before it looks at any, so that their latencies overlap.
  struct batch_poll {
    const stripe<Team>& line;
    const packet* from;
    unsigned stride;
    int first;
    int ranks;
    values received[std::size_t{batch}] = {};

    PLENUM_EITHER_SIDE
    PLENUM_HOST_DEVICE int operator()() {
      packet words[std::size_t{batch}][packets];
      const packet* slot = from;
      PLENUM_UNROLL
      for (int j = 0; j < batch; ++j, slot += line.island().shape.slot_packets()) {
        const bool is_peer = first + j < ranks && first + j != line.island().rank;
        PLENUM_UNROLL
        for (std::size_t i = 0; i < packets; ++i) {
          words[j][i] =
              is_peer ? Team::template load<false>(slot + i * stride) : make_packet(line.step(), 0);
        }
      }
      int missing = nobody;
      PLENUM_UNROLL
      for (int j = batch - 1; j >= 0; --j) {
        PLENUM_UNROLL
        for (std::size_t i = 0; i < packets; ++i) {
          if (step_of(words[j][i]) != line.step()) missing = first + j;
          received[j].words[i] = payload_of(words[j][i]);
        }
      }
      return missing;
    }
  };

  std::size_t first_;
  std::size_t valid_;
  values mine_{};
};

/// The unit that a thread sends first. A kernel reads it before it knows its step, which hides
/// one trip to memory behind the other.
PLENUM_EITHER_SIDE
template <class Reduction, class Team>
PLENUM_HOST_DEVICE packet_unit<Team, Reduction> first_packet_unit(const Team& team,
                                                                  const one_shot_job& job) {
  const bool has_one = team.thread() < job.stripe_units;
  return {job, has_one ? team.stripe() * job.stripe_units + team.thread() : job.count};
}

/// Runs this lane's part. With no elements it is a barrier.
PLENUM_EITHER_SIDE
template <class Team, class EntryBarrier, class Reduction>
PLENUM_HOST_DEVICE bool one_shot_all_reduce(stripe<Team>& line, const EntryBarrier& entry,
                                            const one_shot_job& job, const Reduction& reduction,
                                            const packet_unit<Team, Reduction>& read_ahead) {
  using unit = packet_unit<Team, Reduction>;
  Team& team = line.team();
  const std::size_t units =
      ceil_div(job.count, unit_shape::of(sizeof(typename Reduction::element)).elements);
  const std::size_t begin = lesser(team.stripe() * job.stripe_units, units);
  const std::size_t end = lesser(begin + job.stripe_units, units);
  const std::size_t ahead = begin + team.thread();

  std::size_t next = begin;
  do {
    const auto round = static_cast<unsigned>(lesser(job.round_units, end - next));
    line.advance();
    PLENUM_NO_UNROLL
    for (unsigned i = team.thread(); i < round; i += team.threads()) {
      (next + i == ahead ? read_ahead : unit(job, next + i)).send(line, i, round);
    }
    if (next == begin) entry.send();
    team.notify();

    bool ok = next != begin || entry.receive();
    PLENUM_NO_UNROLL
    for (unsigned i = team.thread(); ok && i < round; i += team.threads()) {
      ok = (next + i == ahead ? read_ahead : unit(job, next + i))
               .collect(line, i, round, line.island().ranks, reduction, job.output);
      if (ok) team.all_present();
    }
    if (!team.all(ok)) [[unlikely]] {
      line.poison_flags();
      return false;
    }
    next += round;
  } while (next < end);
  return true;
}

}  // namespace plenum::detail
