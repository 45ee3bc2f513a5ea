#pragma once

// A network transport between the threads of one process. It copies straight from a send's buffer
// to a receive's, notes what it is given, and throws if the two ends differ in length.

#include <plenum/core/error.hpp>
#include <plenum/transport/concepts.hpp>

#include <algorithm>
#include <any>
#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <span>
#include <stdexcept>
#include <string_view>
#include <vector>

namespace rig {

/// What the mocks of a job share. A pointer to it is their `options.transport_argument`.
struct mock_fabric {
  struct request {
    std::uint64_t job;
    int from;
    int to;
    bool sends;
    std::span<std::byte> data;
    const plenum::region* registration;
    bool has_ended = false;
  };

  bool takes_device_pointers = false;
  int declines_to_open = -1;  ///< The rank that does, if any.
  int declines_to_meet = -1;

  std::mutex mutex;
  std::list<request> pending;
  std::vector<request> log;
};

template <bool Cancels>
class basic_mock_network {
 public:
  using request = mock_fabric::request;

  static constexpr std::string_view name = "mock";
  static constexpr bool cancels_requests = Cancels;

  basic_mock_network() = default;
  basic_mock_network(const basic_mock_network&) = delete;
  basic_mock_network& operator=(const basic_mock_network&) = delete;

  ~basic_mock_network() {
    if (fabric_ == nullptr) return;
    const std::scoped_lock lock(fabric_->mutex);
    fabric_->pending.remove_if([this](const request& next) {
      return next.job == job_ && (next.sends ? next.from : next.to) == rank_;
    });
  }

  static bool reaches(const plenum::transport::endpoint& a, const plenum::transport::endpoint& b) {
    return a.process == b.process;
  }

  plenum::transport::network_address open(const plenum::transport::context& job) {
    fabric_ = std::any_cast<mock_fabric*>(job.argument);
    job_ = job.secret[0];
    rank_ = job.rank;
    if (rank_ == fabric_->declines_to_open) decline("the mock has no card");
    return address_of(rank_);
  }

  void meet(std::span<const plenum::transport::network_address> all) const {
    if (rank_ == fabric_->declines_to_meet) decline("the mock has no cable");
    for (int rank = 0; const plenum::transport::network_address& theirs : all) {
      if (theirs != address_of(rank++)) throw std::runtime_error("an address has changed");
    }
  }

  void* post_send(int peer, std::span<const std::byte> data, void* registration) {
    const std::span writable(const_cast<std::byte*>(data.data()), data.size());
    return post({job_, rank_, peer, true, writable, static_cast<plenum::region*>(registration)});
  }
  void* post_receive(int peer, std::span<std::byte> data, void* registration) {
    return post({job_, peer, rank_, false, data, static_cast<plenum::region*>(registration)});
  }

  std::size_t test(void* posted) {
    const std::scoped_lock lock(fabric_->mutex);
    const request& tested = *static_cast<request*>(posted);
    if (!tested.has_ended) deliver_next(tested);
    if (!tested.has_ended) return 0;
    const std::size_t length = tested.data.size();
    fabric_->pending.remove_if([&](const request& next) { return &next == posted; });
    return length;
  }

  static std::shared_ptr<void> register_memory(const plenum::region& memory) {
    return std::make_shared<plenum::region>(memory);
  }
  bool takes_device_pointers() const { return fabric_->takes_device_pointers; }

 private:
  [[noreturn]] static void decline(const char* reason) {
    throw plenum::error(plenum::errc::unreachable, reason);
  }

  /// Rank 0's is empty, and the others' need several rounds of the rendezvous.
  static plenum::transport::network_address address_of(int rank) {
    plenum::transport::network_address address(static_cast<std::size_t>(rank) * 701);
    for (int value = rank; std::byte& next : address) next = static_cast<std::byte>(value++ % 251);
    return address;
  }

  void* post(const request& made) {
    const std::scoped_lock lock(fabric_->mutex);
    fabric_->log.push_back(made);
    return &fabric_->pending.emplace_back(made);
  }

  /// Pairs the oldest send and receive of the ranks of `tested`.
  void deliver_next(const request& tested) {
    const auto oldest = [&](bool sends) {
      return std::ranges::find_if(fabric_->pending, [&](const request& next) {
        return next.job == job_ && next.from == tested.from && next.to == tested.to &&
               next.sends == sends && !next.has_ended;
      });
    };
    const auto send = oldest(true);
    const auto receive = oldest(false);
    if (send == fabric_->pending.end() || receive == fabric_->pending.end()) return;
    if (send->data.size() != receive->data.size()) {
      if (&tested == &*receive) throw std::runtime_error("the lengths differ");
      return;
    }
    std::ranges::copy(send->data, receive->data.begin());
    send->has_ended = receive->has_ended = true;
  }

  mock_fabric* fabric_ = nullptr;
  std::uint64_t job_ = 0;
  int rank_ = 0;
};

using mock_network = basic_mock_network<true>;

}  // namespace rig
