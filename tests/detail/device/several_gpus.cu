// What only separate GPUs show. These run on the virtual machines of support/machines.hpp.

#include "support/gpu.cuh"
#include "support/job.hpp"
#include "support/machines.hpp"
#include "support/variable.hpp"

#include <plenum/plenum.cuh>

#include <cuda_bf16.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace several_gpus_tests {
namespace {

using plenum::algorithm;
using rig::expect;
using communicator =
    plenum::communicator<plenum::device_space, plenum::transport::p2p, plenum::transport::ipc>;

const rig::machine& box() {
  return rig::machine_named(plenum::detail::setting("PLENUM_TEST_MACHINE"));
}

/// A rank's memory and stream, and the calls that are checked on them.
class checker {
 public:
  static constexpr std::size_t most = 640'000;

  explicit checker(communicator& comm)
      : comm_(comm),
        rank_(static_cast<std::size_t>(comm.rank())),
        ranks_(static_cast<std::size_t>(comm.size())) {}

  /// Calls on about `count` elements, for which those that have a ring must take `expected`.
  void check_all(std::size_t count, algorithm expected) {
    const std::size_t block = count / ranks_;
    const auto sum = [&](std::size_t i) {
      int total = 0;
      for (std::size_t from = 0; from < ranks_; ++from) total += value(from, i);
      return total;
    };
    const auto check = [&](const char* name, std::size_t in, std::size_t out, const auto& call,
                           const std::function<int(std::size_t)>& right) {
      const algorithm used = run<int>(name, in, out, call, right);
      expect(used == expected, plenum::detail::concat(name, " took ", to_string(used)));
    };
    check(
        "all_reduce", count, count,
        [&](auto in, auto out) { return all_reduce(comm_, in, out, stream_.get()); }, sum);
    check(
        "reduce_scatter", block * ranks_, block,
        [&](auto in, auto out) { return reduce_scatter(comm_, in, out, stream_.get()); },
        [&](std::size_t i) { return sum(rank_ * block + i); });
    check(
        "all_gather", block, block * ranks_,
        [&](auto in, auto out) { return all_gather(comm_, in, out, stream_.get()); },
        [&](std::size_t i) { return value(i / block, i % block); });
    check(
        "broadcast", count, count,
        [&](auto in, auto out) { return broadcast(comm_, in, out, 1, stream_.get()); },
        [&](std::size_t i) { return value(1, i); });
    check(
        "reduce", count, count,
        [&](auto in, auto out) { return reduce(comm_, in, out, 2, stream_.get()); },
        [&](std::size_t i) { return rank_ == 2 ? sum(i) : poison; });
    run<int>(
        "all_to_all", block * ranks_, block * ranks_,
        [&](auto in, auto out) { return all_to_all(comm_, in, out, stream_.get()); },
        [&](std::size_t i) { return value(i / block, rank_ * block + i % block); });
    run<int>(
        "send_recv", count, count,
        [&](auto in, auto out) {
          return send_recv(comm_, in, (comm_.rank() + 1) % comm_.size(), out,
                           (comm_.rank() + comm_.size() - 1) % comm_.size(), stream_.get());
        },
        [&](std::size_t i) { return value((rank_ + ranks_ - 1) % ranks_, i); });
    // A bfloat16 holds each term, but few of the partial sums.
    run<__nv_bfloat16>(
        "a sum that is rounded once", count, count,
        [&](auto in, auto out) { return all_reduce(comm_, in, out, stream_.get()); }, sum);
  }

  plenum::registration register_memory() {
    plenum::registration made =
        comm_.register_memory(std::span(memory_.memory.get(), memory_.size));
    barrier(comm_.host());
    return made;
  }

  /// Calls that ask for the copy engines. Each input is overwritten right after its call.
  void check_copies(bool gets_them) {
    constexpr std::size_t block = 200'001;
    const auto check = [&](const char* name, std::size_t inputs, std::size_t outputs,
                           const auto& call, const std::function<int(std::size_t)>& right) {
      const auto asks = [&](std::span<const int> in, std::span<int> out) {
        // A rank whose input is late must hold its peers back.
        auto* const input = const_cast<int*>(in.data());
        rig::add_late<<<1, 256, 0, stream_.get()>>>(input, in.size(), 1000,
                                                    static_cast<long long>(rank_) * 1'000'000);
        const plenum::stats done = call(in, out, algorithm::copy_engines, stream_.get());
        rig::cuda(cudaMemsetAsync(input, 0, in.size_bytes(), stream_.get()));
        return done;
      };
      const algorithm used =
          run<int>(name, inputs, outputs, asks, [&](std::size_t i) { return right(i) + 1000; });
      expect((used == algorithm::copy_engines) == gets_them,
             plenum::detail::concat(name, " took ", to_string(used)));
    };
    check(
        "all_gather", block, block * ranks_,
        [&](auto... rest) { return all_gather(comm_, rest...); },
        [&](std::size_t i) { return value(i / block, i % block); });
    check(
        "all_to_all", block * ranks_, block * ranks_,
        [&](auto... rest) { return all_to_all(comm_, rest...); },
        [&](std::size_t i) { return value(i / block, rank_ * block + i % block); });
    check(
        "broadcast", block, block,
        [&](auto in, auto out, auto... rest) { return broadcast(comm_, in, out, 2, rest...); },
        [&](std::size_t i) { return value(2, i); });
    check(
        "gather", block, rank_ == 1 ? block * ranks_ : 0,
        [&](auto in, auto out, auto... rest) { return gather(comm_, in, out, 1, rest...); },
        [&](std::size_t i) { return value(i / block, i % block); });
    check(
        "scatter", rank_ == 0 ? block * ranks_ : 0, block,
        [&](auto in, auto out, auto... rest) { return scatter(comm_, in, out, 0, rest...); },
        [&](std::size_t i) { return value(0, rank_ * block + i); });
  }

 private:
  static constexpr int poison = -1;

  static int value(std::size_t rank, std::size_t i) {
    return static_cast<int>((i * 2654435761U + rank * 40503U) * (2 * rank + 1) >> 9 & 255);
  }

  template <class T, class Call>
  algorithm run(const char* name, std::size_t inputs, std::size_t outputs, const Call& call,
                const std::function<int(std::size_t)>& right) {
    std::vector<T> data(2 * most, static_cast<T>(poison));
    for (std::size_t i = 0; i < inputs; ++i) data[i] = static_cast<T>(value(rank_, i));
    auto* const start = reinterpret_cast<T*>(memory_.memory.get());
    rig::transfer(start, data.data(), data.size() * sizeof(T));
    const plenum::stats done =
        call(std::span<const T>(start, inputs), std::span<T>(start + most, outputs));
    comm_.synchronize(stream_.get());
    rig::transfer(data.data(), start, data.size() * sizeof(T));
    bool is_right = true;
    for (std::size_t i = 0; i < most; ++i) {
      is_right = is_right && data[most + i] == static_cast<T>(i < outputs ? right(i) : poison);
    }
    expect(is_right, name);
    return done.algorithm;
  }

  communicator& comm_;
  std::size_t rank_;
  std::size_t ranks_;
  plenum::detail::unique_stream stream_ = plenum::detail::make_stream();
  plenum::region memory_ = plenum::detail::allocate_device(comm_.device(), 2 * most * sizeof(int),
                                                           plenum::detail::sharing_scope::process);
};

plenum::options small_options() {
  plenum::options options = rig::job_options();
  options.timeout = std::chrono::seconds(8);
  options.scratch_bytes = 1 << 20;
  return options;
}

/// Processes, or threads that can see each other's GPUs.
std::string some_ranks() {
  return box().hides_gpus ? "a0 a1 a2 a3"
                          : GENERATE("a0 a1 a2 a3", "a0 a0 a0 a0", "a0 a0 a1 a1 a1");
}

TEST_CASE("each machine is recognised, and its calls are right", "[calls]") {
  const std::string places = some_ranks();
  CAPTURE(places);
  CHECK(rig::all_succeeded(
      rig::run_job<communicator>(places, small_options(), [](communicator& comm, rig::common&) {
        const bool has_nvlink = box().nvlinks != 0;
        const std::string text = comm.describe();
        const auto says = [&](const char* words) { return text.find(words) != std::string::npos; };
        expect(says(has_nvlink ? "has 18 NVLinks" : "by SYS"), text);
        expect(says("pinned host memory") != has_nvlink, text);
        expect(comm.device() == (box().hides_gpus ? 0 : comm.rank()), "each rank has its GPU");
        checker calls(comm);
        calls.check_all(100, algorithm::packets);
        calls.check_all(100'001, algorithm::direct);
        calls.check_all(600'001, has_nvlink ? algorithm::direct : algorithm::ring);
        barrier(comm.host());
      })));
}

TEST_CASE("the copy engines move registered memory over NVLink, and kernels any other", "[calls]") {
  const auto body = [](communicator& comm, rig::common& /*shared*/) {
    checker calls(comm);
    calls.check_copies(false);
    const plenum::registration registered = calls.register_memory();
    calls.check_copies(box().nvlinks != 0);
    barrier(comm.host());
  };
  CHECK(rig::all_succeeded(rig::run_job<communicator>("a0 a1 a2", small_options(), body)));
}

TEST_CASE("eight GPUs run a call, with peer access as far as it is allowed", "[eight]") {
  const rig::variable limit("PLENUM_PEER_ACCESS",
                            box().name == "pcie" ? GENERATE("PXB", "SYS") : "1");
  CHECK(rig::all_succeeded(rig::run_job<communicator>(
      "a0 a0 a0 a0 a0 a0 a0 a0", small_options(), [](communicator& comm, rig::common&) {
        checker calls(comm);
        calls.check_all(600'001, box().nvlinks != 0 ? algorithm::direct : algorithm::ring);
        barrier(comm.host());
      })));
}

TEST_CASE("calls leave the current device alone", "[rules]") {
  const std::string places = GENERATE("a0 a0 a0", "a0 a1 a2");
  CHECK(rig::all_succeeded(
      rig::run_job<communicator>(places, small_options(), [](communicator& comm, rig::common&) {
        const auto stream = plenum::detail::make_stream();
        const int other = rig::gpu_count() - 1;
        rig::cuda(cudaSetDevice(other));
        const auto own_work = plenum::detail::make_stream();
        const auto check = [&](const char* call) {
          int current = -1;
          rig::cuda(cudaGetDevice(&current));
          expect(current == other, std::string("a changed current device after ") + call);
        };
        {
          plenum::buffer<int, plenum::device_space> data(comm, 100'000);
          check("making a buffer");
          all_reduce(comm, data, stream.get());
          check("all_reduce");
          const std::span<int> all(data.data(), data.size());
          send_recv(comm, all.first(9), (comm.rank() + 1) % 3, all.last(9), (comm.rank() + 2) % 3,
                    stream.get());
          check("send_recv");
          comm.synchronize(stream.get());
          check("synchronize");
          barrier(comm.host());
        }
        check("freeing a buffer");
      })));
}

}  // namespace
}  // namespace several_gpus_tests
