#pragma once

// Typed calls on ordinary memory, among threads, processes and hosts.

#include "support/job.hpp"
#include "transport/conformance.hpp"

#if __has_include(<cuda_bf16.h>)
#include <cuda_bf16.h>
#include <cuda_fp8.h>
#endif

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <ostream>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace typed_job {

using communicator = plenum::communicator<rig::space, plenum::transport::p2p,
                                          plenum::transport::ipc, plenum::transport::tcp>;

struct member {
  communicator& comm;
  CUstream_st* stream = nullptr;

  void finish() const {
#if defined(__CUDACC__)
    comm.synchronize(stream);
#endif
  }
};

/// Memory that no other process has mapped.
template <class T>
class held {
 public:
  held(const member& owner, const std::vector<T>& values)
      : memory_(conformance::plain_memory(owner.comm, values.size() * sizeof(T))) {
    rig::transfer(data(), values.data(), memory_.size);
  }

  T* data() const { return plenum::detail::start_of<T>(memory_); }
  std::size_t size() const { return memory_.size / sizeof(T); }

  std::vector<T> read() const {
    std::vector<T> values(size());
    rig::transfer(values.data(), data(), memory_.size);
    return values;
  }

 private:
  plenum::region memory_;
};

template <class Value>
auto tabulate(std::size_t count, const Value& value) {
  std::vector<decltype(value(count))> values(count);
  for (std::size_t i = 0; i < count; ++i) values[i] = value(i);
  return values;
}

/// Scratch memory is short, so that calls take several rounds.
inline plenum::options short_of_scratch() {
  plenum::options options = rig::job_options();
  options.scratch_bytes = 256 << 10;
  return options;
}

/// Runs `body` on the default stream of each rank.
inline std::vector<rig::outcome> run(const std::string& places,
                                     const std::function<void(const member&)>& body,
                                     const plenum::options& options = short_of_scratch()) {
  return rig::run_job<communicator>(
      places, options, [&](communicator& comm, rig::common& /*shared*/) { body({comm}); });
}

/// Ranks, and a way for them to run their calls.
struct arrangement {
  const char* name;
  const char* places;
  plenum::options options = short_of_scratch();

  bool has_one_island() const { return std::string_view(places).find('b') == std::string::npos; }

  /// Whether each rank's call is a kernel of its own, which can then run the call's passes.
  bool has_own_kernels() const {
    if (!rig::on_device || std::string_view(places).starts_with("a0 a0")) return false;
    return !has_one_island() || !options.peer_access ||
           !plenum::detail::setting("CUDA_MPS_PIPE_DIRECTORY").empty();
  }

  /// Runs `body` with a stream for each rank.
  std::vector<rig::outcome> run(const std::function<void(const member&)>& body) const {
    const auto on_own_stream = [&](member mine) {
#if defined(__CUDACC__)
      rig::cuda(cudaSetDevice(mine.comm.device()));
      const auto stream = plenum::detail::make_stream();
      mine.stream = stream.get();
#endif
      body(mine);
    };
    return typed_job::run(places, on_own_stream, options);
  }

  friend std::ostream& operator<<(std::ostream& out, const arrangement& self) {
    return out << self.name;
  }
};

inline std::vector<arrangement> arrangements() {
  std::vector<arrangement> all{
      {"threads", "a0 a0 a0"}, {"processes", "a0 a1 a2"}, {"two hosts", "a0 b1 a2"}};
  if (rig::on_device) {
    all.push_back({"through pinned memory", "a0 a1 a2"});
    all.back().options.peer_access = false;
  }
  return all;
}

/// Repeats the test for each placement, which it names `where`.
#define EACH_PLACEMENT()                                                                \
  const typed_job::arrangement where = GENERATE(from_range(typed_job::arrangements())); \
  CAPTURE(where)

#if __has_include(<cuda_bf16.h>)
using short_float = __nv_bfloat16;
using float_code = __nv_fp8_e4m3;
inline constexpr double short_float_error = 0x1p-8;
#else
using short_float = float;
using float_code = std::int8_t;
inline constexpr double short_float_error = 0x1p-24;
#endif

/// The most that quantizing changes a value, as a share of the greatest that has the same scale.
template <class Code>
inline constexpr double code_error = std::same_as<Code, std::int8_t> ? 1.0 / 254 : 1.0 / 28;

/// A random number between -1 and 1.
inline float uniform(int rank, std::size_t index, std::uint64_t seed) {
  return static_cast<float>(conformance::random_bits(rank, index, seed) >> 8) * 0x1p-23F - 1;
}

template <class T>
double exact(const T& value) {
  if constexpr (std::is_arithmetic_v<T>) {
    return static_cast<double>(value);
  } else {
    return static_cast<float>(value);
  }
}

template <class T>
bool have_same_bits(std::span<const T> a, std::span<const T> b) {
  return std::ranges::equal(std::as_bytes(a), std::as_bytes(b));
}

/// Throws unless all ranks pass the same bits.
template <class T>
void expect_same_on_all(const member& mine, const std::vector<T>& values) {
  const std::uint64_t digest = plenum::detail::digest(
      {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)});
  rig::expect(plenum::all_reduce_value(mine.comm, digest, plenum::bit_or) ==
                  plenum::all_reduce_value(mine.comm, digest, plenum::bit_and),
              "the same bits on all ranks");
}

/// Throws unless `call` is refused with that `text`.
inline void expect_refusal(std::string_view text, const std::function<void()>& call) {
  const rig::outcome got = rig::outcome::of(call);
  rig::expect(got == rig::refusal(text), got.message);
}

}  // namespace typed_job
