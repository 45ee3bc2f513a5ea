#pragma once

#include <plenum/core/config.hpp>
#include <plenum/detail/call/extents.hpp>
#include <plenum/detail/protocol/ll.hpp>
#include <plenum/detail/protocol/one_shot.hpp>
#include <plenum/detail/protocol/stripe.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/op/reduction.hpp>

#include <concepts>
#include <cstddef>
#include <cstdint>

// The one-shot protocol for any collective. Every rank sends each peer its block as LL packets, and
// folds or copies what it receives.

namespace plenum::detail {

/// One step of a stripe, which covers `packs` packs of every block, from pack `first` on.
template <team Team, class Extents, class Reduction>
class packet_round {
  using word_payload = ll::payload<std::uint32_t>;
  static constexpr std::size_t size = sizeof(typename Reduction::element);
  static constexpr std::size_t word_bytes = sizeof(std::uint32_t);
  static constexpr auto packets = static_cast<unsigned>(pack_shape::of(size).packets);

 public:
  PLENUM_HOST_DEVICE packet_round(const stripe<Team>& my_stripe, const one_shot_job& job,
                                  const Extents& extents, std::size_t first, unsigned packs)
      : stripe_(my_stripe), job_(job), extents_(extents), first_(first), packs_(packs) {}

  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE void send() const {
    for_each_word([&](int peer, unsigned word) {
      const segment given = extents_.uses(peer).given;
      if (peer == stripe_.island().rank || !has_pack(given, word / packets)) return true;
      const segment part = bytes_of(given, word);
      packet* const slot = stripe_.data_to(peer) + word;
      const word_payload data{{read_word(job_.input + part.offset, part.length)}};
      ll::store<Team>(slot, stripe_.step(), data);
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
  PLENUM_EITHER_SIDE
  template <class Visit>
  PLENUM_HOST_DEVICE bool for_each_word(const Visit& visit) const {
    const unsigned words = packs_ * packets;
    const unsigned all = words * static_cast<unsigned>(stripe_.island().ranks);
    PLENUM_NO_UNROLL
    for (unsigned i = stripe_.team().thread(); i < all; i += stripe_.team().threads()) {
      if (!visit(static_cast<int>(i / words), i % words)) return false;
    }
    return true;
  }

  PLENUM_HOST_DEVICE bool has_pack(segment block, unsigned pack) const {
    return (first_ + pack) * pack_shape::of(size).elements < block.length;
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
      word_payload data{};
      const auto poll = [&, slot = stripe_.data_from(peer) + word] {
        return ll::try_load<Team>(slot, stripe_.step(), data) ? nobody : peer;
      };
      if (peer == stripe_.island().rank) {
        const std::byte* const from = job_.input + bytes_of(used.given, word).offset;
        if (from == job_.output + part.offset) return true;
        data.words[0] = read_word(from, part.length);
      } else if (!stripe_.wait(poll)) {
        return false;
      }
      write_word(job_.output + part.offset, part.length, data.words[0]);
      return true;
    });
  }

  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE bool fold(const Reduction& reduction) const {
    const int rank = stripe_.island().rank;
    const int terms =
        prefix<Reduction> ? rank + (seeded<Reduction> ? 0 : 1) : stripe_.island().ranks;
    const peer_extents own = extents_.uses(rank);
    const one_shot_job block{job_.input + own.given.offset * size, nullptr, own.given.length};
    PLENUM_NO_UNROLL
    for (unsigned i = stripe_.team().thread(); i < packs_ && has_pack(own.taken, i);
         i += stripe_.team().threads()) {
      if (!thread_pack<Team, Reduction>(block, first_ + i, reduction)
               .collect(stripe_, i * packets, 1, terms, reduction,
                        job_.output + own.taken.offset * size)) {
        return false;
      }
    }
    return true;
  }

  const stripe<Team>& stripe_;
  const one_shot_job& job_;
  const Extents& extents_;
  std::size_t first_;
  unsigned packs_;
};

/// Runs this stripe's part of the collective. The job's count is that of the longest block between
/// any two ranks, and `extents.uses(peer)` says what goes to a peer and what comes from it.
PLENUM_EITHER_SIDE
template <team Team, class Extents, class Reduction>
PLENUM_HOST_DEVICE bool run_one_shot(stripe<Team>& my_stripe, const one_shot_job& job,
                                     const Extents& extents, const Reduction& reduction) {
  Team& team = my_stripe.team();
  std::size_t done = 0;
  do {
    const auto packs = static_cast<unsigned>(lesser(job.round_packs, job.stripe_packs - done));
    const packet_round<Team, Extents, Reduction> round(
        my_stripe, job, extents, team.stripe() * job.stripe_packs + done, packs);
    my_stripe.advance();
    round.send();
    // Not every pair exchanges data, so only flags keep the ranks within a step of each other.
    my_stripe.template signal<false>();
    if constexpr (!std::same_as<Reduction, byte_copy>) {
      team.sync();  // a fold may overwrite the input
    }
    done += packs;
    const bool defers = job.only_sends && done >= job.stripe_packs;
    if (defers) my_stripe.defer();
    if (!team.all((defers || my_stripe.template await<false>()) && round.collect(reduction)))
        [[unlikely]] {
      my_stripe.poison_flags();
      return false;
    }
    if (!defers) team.all_present();
  } while (done < job.stripe_packs);
  return true;
}

}  // namespace plenum::detail
