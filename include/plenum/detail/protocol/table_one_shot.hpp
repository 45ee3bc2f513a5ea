#pragma once

#include <plenum/core/config.hpp>
#include <plenum/detail/call/extents.hpp>
#include <plenum/detail/protocol/ll_buffer.hpp>
#include <plenum/detail/protocol/one_shot.hpp>
#include <plenum/detail/protocol/stripe.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/op/reduction.hpp>

#include <concepts>
#include <cstddef>
#include <cstdint>

// Any collective for small messages. Every rank sends each peer its block as packets, and folds or
// places what it receives.

namespace plenum::detail {

/// Up to a packet's payload of bytes, from any address.
PLENUM_HOST_DEVICE inline std::uint32_t read_word(const std::byte* from, std::size_t bytes) {
  if (bytes == sizeof(std::uint32_t) && address_of(from) % sizeof(std::uint32_t) == 0) {
    return read_element<std::uint32_t>(from);
  }
  std::uint32_t word = 0;
  PLENUM_UNROLL
  for (unsigned i = 0; i < sizeof(word); ++i) {
    if (i < bytes) word |= static_cast<std::uint32_t>(from[i]) << 8 * i;
  }
  return word;
}

PLENUM_HOST_DEVICE inline void write_word(std::byte* to, std::size_t bytes, std::uint32_t word) {
  if (bytes == sizeof(word) && address_of(to) % sizeof(word) == 0) return write_element(to, word);
  PLENUM_UNROLL
  for (unsigned i = 0; i < sizeof(word); ++i) {
    if (i < bytes) to[i] = static_cast<std::byte>(word >> 8 * i);
  }
}

/// One step of a lane: `units` units of every block, from its unit `first` on.
template <class Team, class Extents, class Reduction>
class packet_round {
  static constexpr std::size_t size = sizeof(typename Reduction::element);
  static constexpr std::size_t word_bytes = sizeof(std::uint32_t);
  static constexpr auto packets = static_cast<unsigned>(unit_shape::of(size).packets);

 public:
  PLENUM_HOST_DEVICE packet_round(const stripe<Team>& line, const one_shot_job& job,
                                  const Extents& extents, std::size_t first, unsigned units)
      : line_(line), job_(job), extents_(extents), first_(first), units_(units) {}

  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE void send() const {
    for_each_word([&](int peer, unsigned word) {
      const segment given = extents_.uses(peer).given;
      if (peer == line_.island().rank || !has_unit(given, word / packets)) return true;
      const segment part = bytes_of(given, word);
      Team::template store<false>(
          line_.data_to(peer) + word,
          make_packet(line_.step(), read_word(job_.input + part.offset, part.length)));
      return true;
    });
  }

  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE bool collect(const Reduction& reduction) const {
    if constexpr (std::same_as<Reduction, byte_copy>) {
      return place();
    } else {
      return fold(reduction);
    }
  }

 private:
  struct word_poll {
    const packet* slot;
    std::uint32_t step;
    int peer;
    packet seen = 0;

    PLENUM_EITHER_SIDE
    PLENUM_HOST_DEVICE int operator()() {
      seen = Team::template load<false>(slot);
      return step_of(seen) == step ? nobody : peer;
    }
  };

  PLENUM_EITHER_SIDE
  template <class Visit>
  PLENUM_HOST_DEVICE bool for_each_word(const Visit& visit) const {
    const unsigned words = units_ * packets;
    const unsigned all = words * static_cast<unsigned>(line_.island().ranks);
    PLENUM_NO_UNROLL
    for (unsigned i = line_.team().thread(); i < all; i += line_.team().threads()) {
      if (!visit(static_cast<int>(i / words), i % words)) return false;
    }
    return true;
  }

  PLENUM_HOST_DEVICE bool has_unit(segment block, unsigned unit) const {
    return (first_ + unit) * unit_shape::of(size).elements < block.length;
  }

  PLENUM_HOST_DEVICE segment bytes_of(segment block, unsigned word) const {
    return segment{block.offset * size, block.length * size}.window(
        (first_ * packets + word) * word_bytes, word_bytes);
  }

  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE bool place() const {
    return for_each_word([&](int peer, unsigned word) {
      const peer_extents used = extents_.uses(peer);
      const segment part = bytes_of(used.taken, word);
      if (part.length == 0) return true;
      word_poll poll{line_.data_from(peer) + word, line_.step(), peer};
      if (peer == line_.island().rank) {
        const std::byte* const from = job_.input + bytes_of(used.given, word).offset;
        if (from == job_.output + part.offset) return true;
        poll.seen = read_word(from, part.length);
      } else if (!line_.team().wait(poll)) {
        return false;
      }
      write_word(job_.output + part.offset, part.length, payload_of(poll.seen));
      return true;
    });
  }

  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE bool fold(const Reduction& reduction) const {
    const int rank = line_.island().rank;
    const int terms = prefix<Reduction> ? rank + (seeded<Reduction> ? 0 : 1) : line_.island().ranks;
    const peer_extents own = extents_.uses(rank);
    const one_shot_job block{job_.input + own.given.offset * size, nullptr, own.given.length};
    PLENUM_NO_UNROLL
    for (unsigned i = line_.team().thread(); i < units_ && has_unit(own.taken, i);
         i += line_.team().threads()) {
      if (!packet_unit<Team, Reduction>(block, first_ + i)
               .collect(line_, i * packets, 1, terms, reduction,
                        job_.output + own.taken.offset * size)) {
        return false;
      }
    }
    return true;
  }

  const stripe<Team>& line_;
  const one_shot_job& job_;
  const Extents& extents_;
  std::size_t first_;
  unsigned units_;
};

/// Runs this lane's part. The job's count is that of the longest block between any two ranks, and
/// `extents.uses(peer)` says what goes to a peer and comes from it.
PLENUM_EITHER_SIDE
template <class Team, class Extents, class Reduction>
PLENUM_HOST_DEVICE bool run_one_shot(stripe<Team>& line, const one_shot_job& job,
                                     const Extents& extents, const Reduction& reduction) {
  Team& team = line.team();
  std::size_t done = 0;
  do {
    const auto units = static_cast<unsigned>(lesser(job.round_units, job.stripe_units - done));
    const packet_round<Team, Extents, Reduction> round(
        line, job, extents, team.stripe() * job.stripe_units + done, units);
    line.advance();
    round.send();
    // Not every pair exchanges data, so only flags keep the ranks within a step of each other.
    line.template signal<false>();
    if constexpr (!std::same_as<Reduction, byte_copy>) {
      team.sync();  // a fold may overwrite the input
    }
    if (!team.all(line.template await<false>() && round.collect(reduction))) [[unlikely]] {
      line.poison_flags();
      return false;
    }
    team.all_present();
    done += units;
  } while (done < job.stripe_units);
  return true;
}

}  // namespace plenum::detail
