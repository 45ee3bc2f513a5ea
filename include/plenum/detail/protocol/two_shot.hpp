#pragma once

#include <plenum/core/config.hpp>
#include <plenum/detail/call/extents.hpp>
#include <plenum/detail/call/scaled_wire.hpp>
#include <plenum/detail/protocol/staging.hpp>
#include <plenum/detail/protocol/stripe.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/op/hooks.hpp>

#include <concepts>
#include <cstddef>
#include <cstdint>

// The two-shot protocol, for large messages. Every rank works on one slice: it reduces some ranks'
// inputs into some ranks' outputs. If the ranks can map each other's buffers, it does so in place,
// between two exchanges of flags.
//
// Otherwise the call is staged, and a rank touches no memory of a peer's but to write to its
// staging buffer. The three phases of successive rounds overlap, so a round costs one exchange.

namespace plenum::detail {

/// A stripe's part in one round: up to `most` elements from `offset` on in every slice.
struct two_shot_round {
  std::size_t offset;
  std::size_t most;

  // With staging, the bytes to add to the peers' pointers in place of `offset`.
  std::size_t source_offset = 0;
  std::size_t destination_offset = 0;
};

/// Describes a collective to the two-shot protocol, as a choice of slices.
template <class T, class Team, class Reduction>
concept job = std::derived_from<T, staging> &&
              requires(T& job, Team& team, const Reduction& reduction, two_shot_round round,
                       rank_buffers parts, int rank, std::size_t size) {
                // This rank's buffers, and the same as a peer has mapped them.
                { job.own() } -> std::same_as<rank_buffers>;
                { job.offered_to(rank) } -> std::same_as<rank_buffers>;
                // The parts of this rank's input and output that a peer's work reads and writes.
                { job.given(rank) } -> std::same_as<segment>;
                { job.taken(rank) } -> std::same_as<segment>;
                // Tell this rank's work where a peer's data is, and then where its own is.
                job.bind_peer(rank, parts, size);
                job.bind_own(rank, size);
                job.find_alignment(rank);
                // Does this rank's work in one round. The last argument is the number of ranks.
                { job.work(team, reduction, round, rank, rank) } -> std::same_as<bool>;
              };

/// The `Copies` of one iteration of the pipeline. Number r pushes a piece of the input to rank r,
/// and number `pushes` + r copies a piece of that rank's results to the output.
template <class Job>
struct staged_copies {
  const Job& job;
  const island_view& island;
  unsigned stripe;
  std::uint32_t step;  ///< The last one taken.
  std::size_t element_bytes;
  std::size_t pushed;    ///< The offset of the round that is pushed, or past all slices.
  std::size_t received;  ///< The same for the round whose results have arrived.

  // A phase without work has no copies, because even an empty one costs a warp some 100 ns.
  int pushes = job.pushes_inputs && pushed < job.slice ? island.ranks : 0;
  int receives = job.pushes_results && received < job.slice ? island.ranks : 0;

  PLENUM_HOST_DEVICE int sources() const { return pushes + receives; }
  PLENUM_HOST_DEVICE static int destinations() { return 1; }
  PLENUM_HOST_DEVICE static bool coaligned() { return false; }
  /// Each rank starts with another peer, which spreads the load.
  PLENUM_HOST_DEVICE int first_copy() const { return island.rank; }

  /// Only the pushes, or only the others.
  PLENUM_HOST_DEVICE staged_copies only(bool keeps_pushes) const {
    staged_copies some = *this;
    (keeps_pushes ? some.receives : some.pushes) = 0;
    return some;
  }

  PLENUM_HOST_DEVICE bool is_push(int which) const { return which < pushes; }

  /// The elements of this rank's input or output that a copy covers.
  PLENUM_HOST_DEVICE segment part(int which) const {
    const int peer = is_push(which) ? which : which - pushes;
    if (peer == island.rank) return {};
    return is_push(which) ? job.given(peer).window(pushed, job.piece)
                          : job.taken(peer).window(received, job.piece);
  }

  PLENUM_HOST_DEVICE std::size_t length(int which) const {
    return part(which).length * element_bytes;
  }
  PLENUM_HOST_DEVICE const std::byte* source(int which) const {
    if (is_push(which)) return job.own().input + part(which).offset * element_bytes;
    return job.slot(island.rank, which - pushes, island.ranks, stripe, staging_shape::results) +
           job.offset_in(step);
  }
  PLENUM_HOST_DEVICE std::byte* destination(int which) const {
    if (!is_push(which)) return job.own().output + part(which).offset * element_bytes;
    return job.slot(which, island.rank, island.ranks, stripe, staging_shape::inputs) +
           job.offset_in(step + 1);
  }
};

/// One team's run of a job.
template <team Team, class Reduction, job<Team, Reduction> Job>
class two_shot_run {
  using offers = typename stripe<Team>::offers;
  static constexpr std::size_t size = sizeof(typename Reduction::element);

 public:
  PLENUM_HOST_DEVICE two_shot_run(stripe<Team>& my_stripe, Job& job, const Reduction& reduction)
      : stripe_(my_stripe), job_(job), reduction_(reduction) {}

  /// In place, the three iterations have nothing but the work, in the second.
  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE bool operator()(bool arrived) {
    if (job_.staged()) bind_slots();
    PLENUM_NO_UNROLL
    for (std::size_t iteration = arrived && !job_.staged() ? 1 : 0;; ++iteration) {
      if (!move_and_work(iteration)) return false;
      if (iteration == job_.steps()) return true;

      const bool offer = job_.route == route::offered;
      stripe_.arrive(offer, [&] {
        if (!offer) return;
        stripe_.for_each_peer([&](int peer) { stripe_.send_header(peer, job_.offered_to(peer)); });
      });
      if (job_.staged() && job_.only_sends && iteration + 1 == job_.steps()) {
        stripe_.defer();
        continue;
      }
      const offers seen = stripe_.await_arrivals(offer);
      if (seen == offers::failed) return false;
      stripe_.team().all_present();
      if (seen == offers::mixed) [[unlikely]] {
        // The ranks that made an offer have pushed nothing, so all start again.
        job_.route = route::staged;
        bind_slots();
        iteration = ~std::size_t{0};
      } else if (offer) {
        job_.route = route::in_place;
        bind([&](int peer) { return stripe_.template header_from<rank_buffers>(peer); });
      }
    }
  }

 private:
  PLENUM_HOST_DEVICE const island_view& island() const { return stripe_.island(); }

  PLENUM_EITHER_SIDE
  template <class Find>
  PLENUM_HOST_DEVICE void bind(const Find& find) {
    stripe_.for_each_peer([&](int peer) { job_.bind_peer(peer, find(peer), size); });
    if (stripe_.team().thread() == 0) job_.bind_own(island().rank, size);
    stripe_.team().sync();
    job_.find_alignment(island().ranks);
  }

  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE void bind_slots() {
    bind([&, number = stripe_.team().stripe()](int peer) -> rank_buffers {
      const int rank = island().rank;
      return {job_.slot(rank, peer, island().ranks, number, staging_shape::inputs),
              job_.slot(peer, rank, island().ranks, number, staging_shape::results)};
    });
  }

  /// Where this stripe's piece of a round begins. For a round that the job lacks, which includes
  /// those "before" the first, it is past all slices.
  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE std::size_t offset_of(std::size_t round) const {
    const Team& team = stripe_.team();
    return round < job_.rounds ? (round * team.stripes() + team.stripe()) * job_.piece : job_.slice;
  }

  /// Does the first phase of one round, the second of the round before, and the third of the round
  /// before that.
  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE bool move_and_work(std::size_t iteration) const {
    Team& team = stripe_.team();
    // In place, the stripes share the whole slice. With staging, each keeps to its own pieces,
    // because a stripe's flags do not order the copies of other stripes.
    two_shot_round round{iteration == 1 ? 0 : job_.slice, job_.slice};
    if (job_.staged()) {
      const std::size_t worked = iteration - (job_.pushes_inputs ? 1 : 0);
      round = {offset_of(worked), job_.piece, job_.offset_in(stripe_.step()),
               job_.offset_in(stripe_.step() + 1)};
      const staged_copies<Job> copies{job_,
                                      island(),
                                      team.stripe(),
                                      stripe_.step(),
                                      size,
                                      offset_of(iteration),
                                      offset_of(worked - 1)};
      if constexpr (hooked<Reduction> || converts_while_staging<Reduction>) {
        team.move_through(reduction_, copies);
      } else if (!team.move(copies, false)) {
        return false;
      }
    }
    return round.offset >= job_.slice ||
           job_.work(team, reduction_, round, island().rank, island().ranks);
  }

  stripe<Team>& stripe_;
  Job& job_;
  const Reduction& reduction_;
};

/// Runs this stripe's part of the job. `arrived` says that every rank is already known to be in the
/// call with its input ready.
PLENUM_EITHER_SIDE
template <team Team, class Reduction, job<Team, Reduction> Job>
PLENUM_HOST_DEVICE bool run_two_shot(stripe<Team>& my_stripe, Job job, const Reduction& reduction,
                                     bool arrived) {
  const std::uint32_t entered = my_stripe.step() + 1;
  if (two_shot_run<Team, Reduction, Job>(my_stripe, job, reduction)(arrived)) return true;
  my_stripe.poison_flags();
  if (!job.staged() && !arrived) {
    my_stripe.quiesce_peers(entered, job.slice *
                                         static_cast<std::size_t>(my_stripe.island().ranks) *
                                         sizeof(typename Reduction::element));
  }
  return false;
}

}  // namespace plenum::detail
