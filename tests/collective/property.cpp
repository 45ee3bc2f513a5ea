#include "collective/drawn_call.hpp"
#include "support/catch.hpp"
#include "support/transports.hpp"

#if !defined(__CUDACC__)
#include "support/mock_grid.hpp"
#endif

#include <chrono>
#include <complex>
#include <cstring>
#include <numeric>
#include <optional>
#include <span>
#include <thread>

namespace drawn {
namespace {

using job_communicator = rig::communicator_of<rig::space>;

struct participant {
  job_communicator& comm;
#if defined(__CUDACC__)
  plenum::detail::unique_stream stream = plenum::detail::make_stream();
#endif
};

/// One rank's part of a random call, and where its buffers lie in memory.
struct placed_call {
  call drawn;
  call::blocks sent;
  call::blocks received;
  std::size_t input = 0;
  std::size_t output = 0;
};

template <class T>
void issue_move(participant& mine, const placed_call& next, std::span<const T> in,
                std::span<T> out) {
  const call& drawn = next.drawn;
  const int root = static_cast<int>(drawn.root);
  const int rank = mine.comm.rank();
  const int ranks = mine.comm.size();
  const auto starts = [&](const call::blocks& all) {
    return drawn.has_offsets ? all.starts : sizes();
  };
  const plenum::offsets from(starts(next.sent));
  const plenum::offsets into(starts(next.received));
  const plenum::algorithm how = drawn.algorithm;
  switch (drawn.kind) {
    case what::broadcast: CALL(mine, broadcast, in, out, root, how); break;
    case what::all_gather:
      drawn.irregular ? CALL(mine, all_gather_v, in, out, next.received.counts, into, how)
                      : CALL(mine, all_gather, in, out, how);
      break;
    case what::gather:
      drawn.irregular ? CALL(mine, gather_v, in, out, next.received.counts, root, into, how)
                      : CALL(mine, gather, in, out, root, how);
      break;
    case what::scatter:
      drawn.irregular ? CALL(mine, scatter_v, in, out, next.sent.counts, root, from, how)
                      : CALL(mine, scatter, in, out, root, how);
      break;
    case what::all_to_all:
      drawn.irregular ? CALL(mine, all_to_all_v, in, next.sent.counts, out, next.received.counts,
                             plenum::offsets(starts(next.sent), starts(next.received)), how)
                      : CALL(mine, all_to_all, in, out, how);
      break;
    case what::shift:
      CALL(mine, send_recv, in, (rank + root) % ranks, out, (rank + ranks - root) % ranks, how);
      break;
    default:
      plenum::group([&] {
        for (std::size_t peer = 0; peer < drawn.ranks; ++peer) {
          CALL(mine, send, in.subspan(next.sent.start(peer), next.sent.counts[peer]),
               static_cast<int>(peer), how);
          CALL(mine, recv, out.subspan(next.received.start(peer), next.received.counts[peer]),
               static_cast<int>(peer), how);
        }
      });
  }
}

template <class T, class... Options>
void issue_fold(participant& mine, const placed_call& next, std::span<const T> in, std::span<T> out,
                const T& initial, const Options&... options) {
  const call& drawn = next.drawn;
  switch (drawn.kind) {
    case what::all_reduce: CALL(mine, all_reduce, in, out, options...); break;
    case what::reduce: CALL(mine, reduce, in, out, static_cast<int>(drawn.root), options...); break;
    case what::inclusive_scan: CALL(mine, inclusive_scan, in, out, options...); break;
    case what::exclusive_scan: CALL(mine, exclusive_scan, in, out, initial, options...); break;
    default:
      drawn.irregular
          ? CALL(mine, reduce_scatter_v, in, out, next.sent.counts,
                 plenum::offsets(drawn.has_offsets ? next.sent.starts : sizes()), options...)
          : CALL(mine, reduce_scatter, in, out, options...);
  }
}

struct typed_kind : element_kind {
  std::function<void(participant&, const placed_call&, std::byte* memory)> issue;
};

/// If `Reproducible`, the operation's bits depend on its order, so every call asks for the left
/// fold.
template <class T, bool Reproducible, class Op, class Draw, class Fold>
typed_kind make_kind(Op op, Draw draw, Fold fold) {
  const auto put = [](std::byte* to, const T& value) {
    std::memcpy(to, static_cast<const void*>(&value), sizeof(T));
  };
  return {{sizeof(T), alignof(T), [=](std::uint32_t bits, std::byte* to) { put(to, draw(bits)); },
           [=](const std::byte* terms, std::size_t count, std::byte* to) {
             put(to, fold(std::span(reinterpret_cast<const T*>(terms), count)));
           }},
          [=](participant& mine, const placed_call& next, std::byte* memory) {
            const call& drawn = next.drawn;
            const auto rank = static_cast<std::size_t>(mine.comm.rank());
            const bool omits = drawn.seed % 2 == 0;
            const std::span in(reinterpret_cast<const T*>(memory + next.input),
                               omits && !drawn.has_input(rank) ? 0 : next.sent.total);
            const std::span out(reinterpret_cast<T*>(memory + next.output),
                                omits && !drawn.has_output(rank) ? 0 : next.received.total);
            if (!drawn.folds()) return issue_move(mine, next, in, out);
            const T initial = draw(conformance::random_bits(-1, 0, drawn.seed));
            if constexpr (Reproducible) {
              issue_fold(mine, next, in, out, initial, op, drawn.algorithm, plenum::reproducible);
            } else {
              issue_fold(mine, next, in, out, initial, op, drawn.algorithm);
            }
          }};
}

std::vector<typed_kind> make_kinds() {
  using complex = std::complex<float>;
  const auto left_fold = [](auto op) {
    return [op](auto terms) {
      return std::accumulate(terms.begin() + 1, terms.end(), terms.front(), op);
    };
  };
  return {make_kind<std::int8_t, false>(
              plenum::mean, [](std::uint32_t bits) { return static_cast<std::int8_t>(bits); },
              [](auto terms) {
                return static_cast<std::int8_t>(std::accumulate(terms.begin(), terms.end(), 0) /
                                                std::ssize(terms));
              }),
          make_kind<conformance::affine, false>(
              conformance::compose{},
              [](std::uint32_t bits) { return conformance::affine{bits | 1, bits >> 7, 1}; },
              left_fold(conformance::compose{})),
          make_kind<complex, true>(
              plenum::sum,
              [](std::uint32_t bits) {
                return complex(conformance::rough_float(bits), conformance::rough_float(~bits));
              },
              left_fold(std::plus()))};
}

/// Runs bursts of calls with no pause for the device between them, and checks all of memory.
class burst_runner {
 public:
  burst_runner(job_communicator& comm, std::uint64_t seed, lengths range)
      : mine_{comm},
        range_(range),
        rank_(static_cast<std::size_t>(comm.rank())),
        agreed_(seed),
        own_(seed + 1 + rank_) {}

  void run() {
    std::vector<placed_call> calls;
    rig::bytes before;
    rig::bytes after;
    while (calls.size() < burst) {
      call drawn(agreed_, static_cast<std::size_t>(mine_.comm.size()), kinds_.size(), range_);
      // Sometimes make the call three times, so that a group can fuse the copies.
      for (std::size_t copies = agreed_() % 6 == 0 ? 3 : 1; copies > 0; --copies, drawn.seed += 2) {
        calls.push_back(place(drawn, before, after));
      }
    }

    std::byte* const memory = agreed_() % 2 == 0 ? shared_.data() : plain_.get();
    rig::transfer(memory, before.data(), before.size());
    const auto issue_all = [&] {
      std::optional<plenum::group_scope> scope;
      if (agreed_() % 3 == 0) scope.emplace();
      for (placed_call& next : calls) {
        if (own_() % 8 == 0) std::this_thread::sleep_for(std::chrono::microseconds(own_() % 1500));
        issue(next, memory);
      }
    };
#if defined(__CUDACC__)
    if (agreed_() % 3 == 0) {
      const rig::graph replay = rig::capture(mine_.stream.get(), issue_all);
      plenum::barrier(mine_.comm.host());
      rig::cuda(cudaGraphLaunch(replay.get(), mine_.stream.get()));
      mine_.comm.synchronize(mine_.stream);
      plenum::barrier(mine_.comm.host());
    } else {
      issue_all();
      mine_.comm.synchronize(mine_.stream);
    }
#else
    issue_all();
#endif
    rig::transfer(before.data(), memory, before.size());
    const auto wrong =
        static_cast<std::size_t>(std::ranges::mismatch(before, after).in1 - before.begin());
    const auto culprit =
        std::ranges::find_if(calls.rbegin(), calls.rend(), [&](const placed_call& next) {
          return std::min(next.input, next.output) <= wrong + guard;
        });
    rig::expect(wrong == before.size(),
                plenum::detail::concat("the right byte ", wrong - culprit->output, " of ",
                                       culprit->drawn.describe()));
  }

 private:
  static constexpr std::size_t burst = 8;
  static constexpr std::size_t guard = 64;

  placed_call place(const call& drawn, rig::bytes& before, rig::bytes& after) {
    const element_kind& type = kinds_[drawn.element];
    placed_call next{drawn, drawn.blocks_of(rank_, true), drawn.blocks_of(rank_, false)};
    const bool skewed = drawn.seed % 3 == 0;
    const auto reserve = [&](std::size_t count) {
      const std::size_t start = plenum::detail::round_up(before.size() + guard, 16) +
                                (skewed ? own_() % 16 * type.alignment : 0);
      before.resize(start + count * type.size + guard, rig::memory::poison);
      return start;
    };
    if (!drawn.in_place) {
      next.input = reserve(next.sent.total);
      next.output = reserve(next.received.total);
    } else if (drawn.splits_output()) {
      next.output = reserve(next.received.total);
      next.input = next.output + next.received.start(rank_) * type.size;
    } else {
      next.input = reserve(next.sent.total);
      next.output = next.input + next.sent.start(rank_) * type.size;
    }
    for (std::size_t i = 0; drawn.has_input(rank_) && i < next.sent.total; ++i) {
      drawn.value(type, mine_.comm.rank(), i, &before[next.input + i * type.size]);
    }
    after.insert(after.end(), before.begin() + std::ssize(after), before.end());
    drawn.expect(type, rank_, &after[next.output]);
    return next;
  }

  /// An algorithm that does not apply is refused on all ranks alike, which changes nothing.
  void issue(placed_call& next, std::byte* memory) {
    const auto attempt = [&] { kinds_[next.drawn.element].issue(mine_, next, memory); };
    for (rig::outcome end; (end = rig::outcome::of(attempt)).code;) {
      rig::expect(end == rig::refusal("algorithm::"), end.message + " in " + next.drawn.describe());
      next.drawn.algorithm =
          static_cast<plenum::algorithm>(static_cast<int>(next.drawn.algorithm) - 1);
    }
  }

  participant mine_;
  lengths range_;
  std::size_t rank_;
  std::mt19937_64 agreed_;
  std::mt19937_64 own_;
  std::vector<typed_kind> kinds_ = make_kinds();
  std::size_t room_ = (burst + 2) * 2 * (range_.longest + 64) * sizeof(conformance::affine) *
                      static_cast<std::size_t>(mine_.comm.size());
  plenum::buffer<std::byte, rig::space> shared_{mine_.comm, room_};
  std::shared_ptr<std::byte> plain_ = conformance::plain_memory(mine_.comm, room_).memory;
};

struct layout {
  std::string places;
  plenum::launch launch = plenum::launch::automatic;
  bool peer_access = true;
  lengths range = {};
};

/// A process takes a second to start CUDA, so the device gets one layout for each code path.
std::vector<layout> layouts() {
  constexpr auto per_rank = plenum::launch::kernel_per_rank;
  if (rig::on_device) {
    return {{"a0"},
            {"a0 a0 a0"},
            {"a0 a0 a0 a0 a0 a0 a0 a0 a0"},
            {"a0 a0", per_rank},
            {"a0 a0 a0 a0 a0", per_rank},
            {"a0 a0 a0", per_rank, false},
            {"a0 a1 a2"},
            {"a0 a1", per_rank},
            {"a0 b1"},
            {"a0 b1 a0 b1 b1"},
            {"a0 a0 b1 b1"}};
  }
  std::vector<layout> all{
      {"a0"}, {"a0 a0 a0 a0"}, {"a0 a1 a2"}, {"a0 b1 c2 d3 e4"}, {"a0 a1 a2 b3 c4 c4"}};
  std::mt19937 source(4);
  while (all.size() < 10) {
    std::string& places = all.emplace_back().places;
    for (auto ranks = 2 + source() % 6; ranks > 0; --ranks) {
      const auto process = source() % 6;
      places += std::string(1, "aaabbc"[process]) + std::to_string(process) + " ";
    }
  }
  // Blocks that are long enough to be read by CMA, and the same blocks through staging buffers.
  for (const bool fetches : {true, false}) {
    for (const char* places : {"a0 a1", "a0 a1 a0"}) {
      all.push_back({places, plenum::launch::automatic, fetches, {40'000, 1}});
    }
  }
  return all;
}

}  // namespace
}  // namespace drawn

TEST_CASE("any call on any layout of ranks agrees with a sequential reference") {
  const drawn::layout job = GENERATE(from_range(drawn::layouts()));
  CAPTURE(job.places, job.launch, job.peer_access);
  plenum::options options = rig::job_options();
  options.timeout = std::chrono::seconds(rig::on_device ? 8 : 30);
  options.scratch_bytes = 256 << 10;
  options.launch = job.launch;
  options.peer_access = job.peer_access;
  const bool takes_turns = rig::on_device && job.places.find('1') != std::string::npos;
  CHECK(rig::all_succeeded(rig::run_job<drawn::job_communicator>(
      job.places, options, [&](drawn::job_communicator& comm, rig::common& /*shared*/) {
        drawn::burst_runner runner(comm, plenum::detail::digest(job.places), job.range);
        for (int i = 0; i < (takes_turns ? 12 : rig::effort(40)); ++i) runner.run();
      })));
}

#if !defined(__CUDACC__)
TEST_CASE("so does any call that runs as a device's does between islands") {
  const auto [places, kernels_wait] = GENERATE(table<std::string, bool>(
      {{"a0 b1", true}, {"a0 a0 b1 b1", true}, {"a0 b1 a2 c3 a0", true}, {"a0 a1 b2", false}}));
  CAPTURE(places, kernels_wait);
  plenum::options options = rig::job_options();
  options.scratch_bytes = 64 << 10;
  const auto body = [waits = kernels_wait, seed = plenum::detail::digest(places)](
                        drawn::job_communicator& comm, rig::common& /*shared*/) {
    mock::step_engine::install(comm, waits);
    drawn::burst_runner runner(comm, seed, {});
    for (int i = 0; i < rig::effort(15); ++i) runner.run();
  };
  CHECK(rig::all_succeeded(rig::run_job<drawn::job_communicator>(places, options, body)));
}
#endif
