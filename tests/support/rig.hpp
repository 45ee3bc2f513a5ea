#pragma once

// Lets one test run in both spaces: on the device if nvcc compiles it, else on the host.

#include "support/catch.hpp"
#include "support/outcome.hpp"

#include <plenum/detail/comm/rank.hpp>

#if defined(__CUDACC__)
#include <plenum/core.cuh>
#else
#include <plenum/core.hpp>
#endif

#include <chrono>
#include <cstddef>
#include <cstring>
#include <functional>
#include <memory>
#include <ostream>
#include <span>
#include <stdexcept>
#include <utility>
#include <vector>

namespace rig {

#if defined(__CUDACC__)
using space = plenum::device_space;
#else
using space = plenum::host_space;
#endif

inline constexpr bool on_device = std::same_as<space, plenum::device_space>;

using communicator = plenum::communicator<space, plenum::transport::p2p>;
using bytes = std::vector<std::byte>;

/// One of the ways in which a space can run its calls.
struct way {
  const char* name;
  plenum::options options;

  friend std::ostream& operator<<(std::ostream& out, const way& self) { return out << self.name; }
};

/// All ways of this space. Their timeout is short enough for a hang to become a failed test.
const std::vector<way>& ways();

/// Repeats the test for each way, which it names `way`.
#define EACH_WAY()                                        \
  const rig::way way = GENERATE(from_range(rig::ways())); \
  CAPTURE(way)

/// Makes a call of plenum's on the communicator of `mine`, and on the device on its stream.
#if defined(__CUDACC__)
#define CALL(mine, name, ...) plenum::name((mine).comm, __VA_ARGS__, (mine).stream)
#else
#define CALL(mine, name, ...) plenum::name((mine).comm, __VA_ARGS__)
#endif

/// A rank, and on the device a stream of its own.
struct member {
  explicit member(communicator joined);

  template <class... Arguments>
  plenum::stats all_reduce(Arguments&&... arguments) {
#if defined(__CUDACC__)
    return plenum::all_reduce(comm, std::forward<Arguments>(arguments)..., stream);
#else
    return plenum::all_reduce(comm, std::forward<Arguments>(arguments)...);
#endif
  }

  plenum::stats barrier();

  /// Waits for this rank's calls, and throws if they failed.
  void finish() const;

  std::size_t index() const { return static_cast<std::size_t>(comm.rank()); }

  communicator comm;
  std::shared_ptr<CUstream_st> stream;
};

/// All ranks of a communicator.
class team {
 public:
  team(int ranks, const plenum::options& options)
      : team(plenum::make_local<communicator>(ranks, options)) {}

  explicit team(std::vector<communicator> comms) {
    for (communicator& comm : comms) members_.emplace_back(std::move(comm));
  }

  std::size_t size() const { return members_.size(); }
  member& operator[](std::size_t rank) { return members_[rank]; }
  auto begin() { return members_.begin(); }
  auto end() { return members_.end(); }

  /// Runs `body` on a thread for each rank, and finishes its calls.
  void each(const std::function<void(member&)>& body) {
    plenum::detail::run_on_threads(
        static_cast<int>(size()),
        [&](int rank) {
          member& mine = members_[static_cast<std::size_t>(rank)];
          plenum::detail::access::state(mine.comm)->local().select_device();
          body(mine);
          if (mine.comm) mine.finish();
        },
        [&](int rank) { members_[static_cast<std::size_t>(rank)].comm.abort(); });
  }

  /// Runs `body` on a thread for each rank, and returns each rank's outcome instead of throwing.
  std::vector<outcome> outcomes(const std::function<void(member&)>& body) {
    std::vector<outcome> all(size());
    plenum::detail::run_on_threads(
        static_cast<int>(size()),
        [&](int rank) {
          member& mine = members_[static_cast<std::size_t>(rank)];
          plenum::detail::access::state(mine.comm)->local().select_device();
          all[static_cast<std::size_t>(rank)] = outcome::of([&] { body(mine); });
        },
        [](int /*rank*/) {});
    return all;
  }

 private:
  std::vector<member> members_;
};

/// Uninitialised memory of the rank's space.
std::shared_ptr<std::byte> allocate(const member& owner, std::size_t size);

/// Copies between any two kinds of memory, and returns when it is done.
void transfer(void* to, const void* from, std::size_t size);

/// Whether a call can use memory from `malloc`, as on the host and on a GPU beside a Grace CPU.
bool can_use_pageable_memory();

/// Whether the space has so many bytes to spare.
bool has_room(std::size_t size);

/// Bytes of a rank's space, `skew` bytes past a 256-byte boundary, between two guards.
class memory {
 public:
  static constexpr std::byte poison{0xa5};

  memory(const member& owner, std::span<const std::byte> contents, std::size_t skew = 0)
      : size_(contents.size()), front_(guard + skew), block_(allocate(owner, whole())) {
    bytes image(whole(), poison);
    std::copy(contents.begin(), contents.end(), image.data() + front_);
    transfer(block_.get(), image.data(), whole());
  }

  std::byte* data() const { return block_.get() + front_; }
  std::size_t size() const { return size_; }

  /// The contents. Throws if a guard was written.
  bytes read() const {
    bytes image(whole());
    transfer(image.data(), block_.get(), whole());
    const bytes intact(front_, poison);
    if (std::memcmp(image.data(), intact.data(), front_) != 0 ||
        std::memcmp(image.data() + front_ + size_, intact.data(), guard) != 0) {
      throw std::runtime_error("a call wrote outside its buffer");
    }
    return {image.data() + front_, image.data() + front_ + size_};
  }

 private:
  static constexpr std::size_t guard = 256;

  std::size_t whole() const { return front_ + size_ + guard; }

  std::size_t size_;
  std::size_t front_;
  std::shared_ptr<std::byte> block_;
};

/// `memory` with a type.
template <class T>
class array {
 public:
  using space_type = space;

  array(const member& owner, const std::vector<T>& values)
      : memory_(owner, std::as_bytes(std::span(values))) {}

  T* data() const { return reinterpret_cast<T*>(memory_.data()); }
  std::size_t size() const { return memory_.size() / sizeof(T); }

  std::vector<T> read() const {
    const bytes image = memory_.read();
    const auto* const first = reinterpret_cast<const T*>(image.data());
    return {first, first + size()};
  }

 private:
  memory memory_;
};

/// An array for each rank, with `count` times the rank's number plus 1.
inline std::vector<array<int>> numbered(team& ranks, std::size_t count) {
  std::vector<array<int>> all;
  for (const member& mine : ranks) {
    all.emplace_back(mine, std::vector<int>(count, mine.comm.rank() + 1));
  }
  return all;
}

/// Whether every element of every array is `value`.
inline bool all_are(const std::vector<array<int>>& arrays, int value) {
  return std::all_of(arrays.begin(), arrays.end(), [&](const array<int>& mine) {
    return mine.read() == std::vector<int>(mine.size(), value);
  });
}

}  // namespace rig
