#pragma once

// The checks that every rank of a job runs, whatever its transports. Each rank generates the inputs
// of all ranks, and computes the expected result itself.

#include "support/job.hpp"
#include "support/rig.hpp"

#include <plenum/detail/util/text.hpp>
#include <plenum/memory/host_memory.hpp>

#if defined(__CUDACC__)
#include "support/gpu.cuh"

#include <plenum/memory/device_memory.cuh>
#include <plenum/plenum.cuh>

#include <cuda_bf16.h>
#endif

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <numeric>
#include <random>
#include <span>
#include <string>
#include <thread>
#include <vector>

namespace conformance {

using plenum::algorithm;
using plenum::detail::concat;
using rig::expect;

/// x -> scale * x + shift. Composing them is associative, and does not commute.
struct affine {
  std::uint32_t scale;
  std::uint32_t shift;
  std::uint32_t depth;
};

struct compose {
  PLENUM_HOST_DEVICE affine operator()(const affine& a, const affine& b) const {
    return {a.scale * b.scale, a.shift * b.scale + b.shift, a.depth + b.depth};
  }
};

struct modular_sum {
  static constexpr std::uint32_t prime = 1'000'003;
  PLENUM_HOST_DEVICE std::uint32_t operator()(std::uint32_t a, std::uint32_t b) const {
    return (a + b) % prime;
  }
};

inline std::uint32_t random_bits(int rank, std::size_t index, std::uint64_t seed) {
  std::uint64_t bits = (index + (seed << 32)) * 0x9e3779b97f4a7c15U +
                       static_cast<std::uint64_t>(rank + 1) * 0xd1342543de82ef95U;
  bits = (bits ^ (bits >> 31)) * 0xbf58476d1ce4e5b9U;
  return static_cast<std::uint32_t>(bits >> 32);
}

inline float whole_float(std::uint32_t bits) { return static_cast<float>(bits % 2001) - 1000; }
inline float rough_float(std::uint32_t bits) {
  return static_cast<float>(bits) / static_cast<float>(1U << bits % 23) - 9e5F;
}

/// Memory of the rank's space that no other process has mapped.
template <class Comm>
plenum::region plain_memory([[maybe_unused]] const Comm& comm, std::size_t bytes) {
#if defined(__CUDACC__)
  return plenum::detail::allocate_device(comm.device(), bytes);
#else
  return plenum::detail::allocate_host(bytes, plenum::detail::sharing_scope::process);
#endif
}

template <class Comm>
class examiner {
 public:
  static constexpr std::size_t room = 3 << 20;

  examiner(Comm& comm, rig::common& shared) : comm_(comm), shared_(shared) {}

  template <class... Arguments>
  plenum::stats all_reduce(Arguments&&... arguments) {
#if defined(__CUDACC__)
    return plenum::all_reduce(comm_, arguments..., stream_.get());
#else
    return plenum::all_reduce(comm_, arguments...);
#endif
  }

  void finish() {
#if defined(__CUDACC__)
    comm_.synchronize(stream_);
#endif
  }

  std::span<float> numbers(std::size_t count) const {
    return {reinterpret_cast<float*>(in()), count};
  }

  /// `transport` is the slowest that the job needs.
  void check_everything(std::string_view transport) {
    check_shapes(transport);
    check_schedules(transport != "p2p" && transport != "ipc");
    check_buffers();
    check_same_bits();
    check_barrier();
    check_unsynchronised_calls();
#if defined(__CUDACC__)
    check_graph();
#endif
  }

  /// Checks one call. `fold(terms)` is the reference, and the result must have its bits.
  template <class T, class Draw, class Fold, class... Arguments>
  plenum::stats check(std::byte* in, std::byte* out, std::size_t count, const Draw& draw,
                      const Fold& fold, const Arguments&... arguments) {
    ++seed_;
    std::vector<T> mine(count);
    std::vector<T> expected(count + 1);
    std::memset(static_cast<void*>(expected.data()), 0xa5, expected.size() * sizeof(T));
    rig::transfer(out, expected.data(), expected.size() * sizeof(T));
    std::vector<T> terms(static_cast<std::size_t>(comm_.size()));
    for (std::size_t i = 0; i < count; ++i) {
      for (int rank = 0; T& term : terms) term = draw(random_bits(rank++, i, seed_));
      mine[i] = terms[static_cast<std::size_t>(comm_.rank())];
      expected[i] = fold(terms);
    }
    if (count != 0) rig::transfer(in, mine.data(), count * sizeof(T));

    const plenum::stats done =
        all_reduce(std::span(reinterpret_cast<const T*>(in), count),
                   std::span(reinterpret_cast<T*>(out), count), arguments...);
    finish();
    const std::string subject = concat(" in check ", seed_, " of ", count, " x ", sizeof(T),
                                       " bytes by ", to_string(done.algorithm));
    expect(holds(out, expected), "the right result" + subject);
    expect(in == out || count == 0 || holds(in, mine), "the input is kept" + subject);
    return done;
  }

  template <class... Arguments>
  plenum::stats check_sum(std::byte* in, std::byte* out, std::size_t count,
                          const Arguments&... arguments) {
    return check<float>(in, out, count, whole_float, left_fold(std::plus()), arguments...);
  }

 private:
  template <class Op>
  static auto left_fold(Op op) {
    return [op](const auto& terms) {
      return std::accumulate(terms.begin() + 1, terms.end(), terms.front(), op);
    };
  }

  template <class T>
  static bool holds(const std::byte* memory, const std::vector<T>& values) {
    rig::bytes image(values.size() * sizeof(T));
    rig::transfer(image.data(), memory, image.size());
    return std::memcmp(image.data(), static_cast<const void*>(values.data()), image.size()) == 0;
  }

  std::byte* in(std::size_t step = 0) const { return plain_in_.memory.get() + skew(step); }
  std::byte* out(std::size_t step = 0) const { return plain_out_.memory.get() + skew(3 * step); }
  std::size_t skew(std::size_t step) const {
    return step * static_cast<std::size_t>(comm_.rank() + 1);
  }

  void check_shapes(std::string_view transport) {
    for (const std::size_t count : {0U, 1U, 73U, 4097U, rig::effort(600'001U)}) {
      expect(check_sum(in(4), out(4), count).transport == transport, "the transport's name");
      check_sum(in(), in(), count);
    }
  }

  void check_widened(std::size_t count, algorithm forced) {
    const auto mean = [](const auto& terms) {
      return static_cast<std::int8_t>(std::accumulate(terms.begin(), terms.end(), 0) /
                                      std::ssize(terms));
    };
    check<std::int8_t>(
        in(1), out(1), count, [](std::uint32_t bits) { return static_cast<std::int8_t>(bits); },
        mean, plenum::mean, forced);
#if defined(__CUDACC__)
    // Rounding any partial sum would lose the ones beside 256.
    const auto sum = [](const auto& terms) {
      float total = 0;
      for (const __nv_bfloat16 term : terms) total += __bfloat162float(term);
      return __float2bfloat16(total);
    };
    check<__nv_bfloat16>(
        in(2), in(2), count,
        [](std::uint32_t bits) { return __float2bfloat16(bits % 4 == 0 ? 256.0F : 1.0F); }, sum,
        forced);
#endif
  }

  void check_schedules(bool networked) {
    std::vector<algorithm> algorithms{algorithm::automatic, algorithm::packets, algorithm::direct};
    if (networked) {
      algorithms = {algorithm::automatic,
                    algorithm::recursive_doubling,
                    algorithm::halving_doubling,
                    algorithm::ring,
                    algorithm::tree,
                    algorithm::pairwise};
    }
    const auto map = [](std::uint32_t bits) { return affine{bits | 1, bits >> 7, 1}; };
    for (const std::size_t count : {3U, rig::effort(70'001U)}) {
      for (const algorithm forced : algorithms) {
        const algorithm ran = check_sum(in(4), out(4), count, forced).algorithm;
        expect(forced == algorithm::automatic || ran == forced, "the algorithm that was asked for");
        check_sum(in(), in(), count, forced);
        check_widened(count, forced);
        if (forced != algorithm::ring) {
          check<affine>(in(4), out(4), count, map, left_fold(compose{}), compose{}, forced);
        }
      }
      check<float>(in(4), out(4), count, rough_float, left_fold(std::plus()), plenum::reproducible);
      check<float>(in(), in(), count, rough_float, left_fold(std::plus()), plenum::reproducible);
    }
  }

  void check_buffers() {
    using buffer = plenum::buffer<std::byte, rig::space>;
    constexpr std::size_t count = rig::effort(200'003U);
    buffer first(comm_, room + skew(64));
    buffer second(comm_, room);
    const buffer uneven(comm_, comm_.rank() == 1 ? 0 : 100);
    const std::size_t in_place_steps =
        check_sum(first.data() + skew(4), second.data() + skew(8), count).steps;
    for (const std::size_t length : {std::size_t{300}, count}) {
      check_sum(first.data(), first.data(), length);
      check_sum(comm_.rank() == 1 ? in() : first.data(), second.data(), length);
      check_sum(comm_.rank() == 1 ? second.data() : first.data(), out(), length);
    }
    {
      const plenum::registration held = comm_.register_memory(std::span(in(), room));
      const plenum::registration inner = comm_.register_memory(std::span(out(4), room / 2));
      const std::size_t steps = check_sum(in(4), out(4), count).steps;
      expect(!rig::on_device || steps == in_place_steps,
             "registered memory is used as a buffer is");
    }
    check_sum(in(4), out(4), count);
    (comm_.rank() == 1 ? first : second) = buffer();
    std::byte* const left = (comm_.rank() == 1 ? second : first).data();
    check_sum(left, left, count);
  }

  void check_same_bits() {
    for (const std::size_t count : {100U, 100'000U}) {
      std::vector<float> x(count);
      for (std::size_t i = 0; i < count; ++i) x[i] = rough_float(random_bits(comm_.rank(), i, 0));
      rig::transfer(in(), x.data(), count * sizeof(float));
      all_reduce(std::span(reinterpret_cast<float*>(in()), count));
      finish();
      rig::transfer(x.data(), in(), count * sizeof(float));
      const auto digest = static_cast<float>(
          plenum::detail::digest({reinterpret_cast<const char*>(x.data()), count * sizeof(float)}) %
          1'000'000);
      std::array total{digest};
      plenum::all_reduce(host(), total);
      expect(total[0] == digest * static_cast<float>(comm_.size()), "the same bits on all ranks");
    }
  }

  void check_barrier() {
    for (int late = 0; late < comm_.size(); ++late) {
      if (comm_.rank() == late) std::this_thread::sleep_for(std::chrono::milliseconds(10));
      ++shared_.counters[0];
#if defined(__CUDACC__)
      plenum::barrier(comm_, stream_);
#else
      plenum::barrier(comm_);
#endif
      finish();
      expect(shared_.counters[0] >= (late + 1) * comm_.size(), "a barrier holds all ranks");
    }
  }

  /// Each call multiplies the front of the vector by the number of ranks, modulo a prime.
  void check_unsynchronised_calls() {
    std::vector<std::uint32_t> expected(50'000, 1);
    rig::transfer(in(), expected.data(), expected.size() * sizeof(std::uint32_t));
    std::mt19937 agreed(5);
    std::mt19937 own(static_cast<unsigned>(comm_.rank()));
    for (std::uint32_t call = 0; call < (rig::on_device ? 40 : rig::effort(200U)); ++call) {
      const std::size_t count = agreed() % (expected.size() >> agreed() % 14);
      if (own() % 8 == 0) std::this_thread::sleep_for(std::chrono::microseconds(own() % 500));
      all_reduce(std::span(reinterpret_cast<std::uint32_t*>(in()), count), modular_sum{});
      for (std::size_t i = 0; i < count; ++i) {
        expected[i] = expected[i] * static_cast<std::uint32_t>(comm_.size()) % modular_sum::prime;
      }
    }
    finish();
    expect(holds(in(), expected), "the right result after calls with no pause between them");
  }

#if defined(__CUDACC__)
  auto& host() { return comm_.host(); }

  void check_graph() {
    constexpr std::size_t count = 100'000;
    plenum::buffer<std::uint32_t, rig::space> owned(comm_, count);
    const std::span plain(reinterpret_cast<std::uint32_t*>(in()), count);
    std::vector<std::uint32_t> expected(count, 1);
    rig::transfer(in(), expected.data(), count * sizeof(std::uint32_t));
    const auto add = plenum::commutative(modular_sum{});
    const rig::graph replay = rig::capture(stream_.get(), [&] {
      all_reduce(plain, owned, add);
      all_reduce(owned, add);
      all_reduce(owned, plain, add);
    });
    plenum::barrier(host());

    const auto ranks = static_cast<std::uint32_t>(comm_.size());
    for (int turn = 0; turn < 3; ++turn) {
      rig::cuda(cudaGraphLaunch(replay.get(), stream_.get()));
      all_reduce(plain, add);
      for (std::uint32_t& value : expected) {
        value = value * ranks * ranks * ranks * ranks % modular_sum::prime;
      }
    }
    finish();
    expect(holds(in(), expected), "the right result from a graph");
    plenum::barrier(host());
  }

  plenum::detail::unique_stream stream_ = plenum::detail::make_stream();
#else
  Comm& host() { return comm_; }
#endif

  Comm& comm_;
  rig::common& shared_;
  plenum::region plain_in_ = plain_memory(comm_, room);
  plenum::region plain_out_ = plain_memory(comm_, room);
  std::uint64_t seed_ = 0;
};

}  // namespace conformance
