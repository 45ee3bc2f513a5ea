#pragma once

#include <plenum/core/config.hpp>
#include <plenum/detail/protocol/ll.hpp>
#include <plenum/detail/protocol/stripe.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/op/hooks.hpp>

#include <cstddef>

// The one-shot all-reduce, for small messages. Every rank sends its whole input to every other as
// LL packets, and folds what it receives. No rank touches another's input or output.

namespace plenum::detail {

struct one_shot_job {
  const std::byte* input = nullptr;
  std::byte* output = nullptr;
  std::size_t count = 0;
  std::size_t stripe_packs = 0;  ///< How many consecutive packs each stripe takes.
  std::size_t round_packs = 0;   ///< How many packs fit a slot, and so one step.
  bool only_sends = false;       ///< Whether this rank can leave without hearing from its peers.

  static constexpr one_shot_job plan(const std::byte* input, std::byte* output, std::size_t count,
                                     std::size_t element_bytes, unsigned stripes,
                                     ll_shape ll_buffer) {
    const pack_shape pack = pack_shape::of(element_bytes);
    return {input, output, count, ceil_div(ceil_div(count, pack.elements), stripes),
            ll_buffer.data_packets / pack.packets};
  }

  constexpr std::size_t steps() const {
    return stripe_packs <= round_packs ? 1 : ceil_div(stripe_packs, round_packs);
  }
};

/// An `EntryBarrier` made of flags, which carry the call's digest. An entry barrier lets no rank
/// past `receive` unless all ranks have made the same call.
template <team Team>
struct flag_entry_barrier {
  const stripe<Team>& my_stripe;
  bool ordered = false;  ///< Set for `barrier()`, which must also publish earlier writes.

  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE void send() const {
    if (ordered) Team::fence();
    my_stripe.template signal<false>();
  }

  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE bool receive() const {
    const bool ok = my_stripe.template await<false>();
    if (ordered) Team::fence();
    return ok;
  }
};

/// Passes an element through this rank's `before` or `after` hook, if the reduction has hooks.
PLENUM_EITHER_SIDE
template <team Team, bool Before, class Reduction, class T>
PLENUM_HOST_DEVICE T apply_own_hook([[maybe_unused]] const Reduction& reduction, const T& value,
                                    [[maybe_unused]] std::size_t index) {
  if constexpr (!hooked<Reduction>) {
    return value;
  } else if constexpr (Before) {
    return Team::apply(reduction.own_hooks().before, value, index);
  } else {
    return Team::apply(reduction.own_hooks().after, value, index);
  }
}

/// One pack of this rank's input, which a thread sends to all peers and then folds with theirs.
template <team Team, class Reduction>
class thread_pack {
  using element = typename Reduction::element;
  static constexpr std::size_t elements = pack_shape::of(sizeof(element)).elements;

 public:
  /// Reads pack number `index` of the input. The last pack may be partial.
  PLENUM_HOST_DEVICE thread_pack(const one_shot_job& job, std::size_t index,
                                 const Reduction& reduction)
      : first_(index * elements),
        valid_(first_ < job.count ? lesser(elements, job.count - first_) : 0) {
    PLENUM_UNROLL
    for (std::size_t i = 0; i < elements; ++i) {
      if (i < valid_) {
        const auto value = read_element<element>(job.input + (first_ + i) * sizeof(element));
        mine_.set(i, apply_own_hook<Team, true>(reduction, value, first_ + i));
      }
    }
  }

  /// The pack's packets lie `stride` apart from `place` on, so that a warp's stores coalesce.
  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE void send(const stripe<Team>& my_stripe, unsigned place,
                               unsigned stride) const {
    const int ranks = my_stripe.island().ranks;
    int peer = my_stripe.island().rank;  // starting at the next rank spreads the load
    PLENUM_NO_UNROLL
    for (int turn = 1; turn < ranks; ++turn) {
      peer = peer + 1 == ranks ? 0 : peer + 1;
      ll::store<Team>(my_stripe.data_to(peer) + place, my_stripe.step(), mine_, stride);
    }
  }

  /// Waits for the packs of the first `ranks` ranks, and writes their fold to `output`.
  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE bool collect(const stripe<Team>& my_stripe, unsigned place, unsigned stride,
                                  int ranks, const Reduction& reduction, std::byte* output) const {
    const auto fetch = [&](int first, auto& terms) {
      const packet* const from = my_stripe.data_from(first) + place;
      const auto read = [&](int j, std::size_t i) {
        const bool is_peer = first + j < ranks && first + j != my_stripe.island().rank;
        const packet* const slot =
            from + static_cast<std::size_t>(j) * my_stripe.island().shape.slot_packets();
        return is_peer ? ll::load<Team>(slot + i * stride)
                       : make_packet(my_stripe.step(), mine_.words[i]);
      };
      return my_stripe.wait([&] {
        return ll::try_load(terms, my_stripe.step(), read, [&](int j) { return first + j; });
      });
    };
    return ll::fold<Team>(
        reduction, ranks, valid_, fetch, [&](std::size_t i, const element& total) {
          write_element(output + (first_ + i) * sizeof(element),
                        apply_own_hook<Team, false>(reduction, total, first_ + i));
        });
  }

 private:
  std::size_t first_;
  std::size_t valid_;
  ll::pack<element> mine_{};
};

/// The pack that this thread sends first. A kernel reads it before it fetches its step number, so
/// that the two memory latencies overlap.
PLENUM_EITHER_SIDE
template <class Reduction, team Team>
PLENUM_HOST_DEVICE thread_pack<Team, Reduction> first_pack(const Team& team,
                                                           const one_shot_job& job,
                                                           const Reduction& reduction) {
  const bool has_one = team.thread() < job.stripe_packs;
  return {job, has_one ? team.stripe() * job.stripe_packs + team.thread() : job.count, reduction};
}

/// Runs this stripe's part of the all-reduce. With no elements it is a barrier.
PLENUM_EITHER_SIDE
template <team Team, class EntryBarrier, class Reduction>
PLENUM_HOST_DEVICE bool one_shot_all_reduce(stripe<Team>& my_stripe, const EntryBarrier& entry,
                                            const one_shot_job& job, const Reduction& reduction,
                                            const thread_pack<Team, Reduction>& read_ahead) {
  using pack = thread_pack<Team, Reduction>;
  Team& team = my_stripe.team();
  const std::size_t packs =
      ceil_div(job.count, pack_shape::of(sizeof(typename Reduction::element)).elements);
  const std::size_t begin = lesser(team.stripe() * job.stripe_packs, packs);
  const std::size_t end = lesser(begin + job.stripe_packs, packs);
  const std::size_t ahead = begin + team.thread();

  std::size_t next = begin;
  do {
    const auto round = static_cast<unsigned>(lesser(job.round_packs, end - next));
    my_stripe.advance();
    PLENUM_NO_UNROLL
    for (unsigned i = team.thread(); i < round; i += team.threads()) {
      (next + i == ahead ? read_ahead : pack(job, next + i, reduction)).send(my_stripe, i, round);
    }
    if (next == begin) entry.send();
    team.notify();

    bool ok = next != begin || entry.receive();
    PLENUM_NO_UNROLL
    for (unsigned i = team.thread(); ok && i < round; i += team.threads()) {
      ok = (next + i == ahead ? read_ahead : pack(job, next + i, reduction))
               .collect(my_stripe, i, round, my_stripe.island().ranks, reduction, job.output);
      if (ok) team.all_present();
    }
    if (!team.all(ok)) [[unlikely]] {
      my_stripe.poison_flags();
      return false;
    }
    next += round;
  } while (next < end);
  return true;
}

}  // namespace plenum::detail
