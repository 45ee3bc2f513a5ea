#pragma once

// What `network_transport` promises, checked on whichever transports connect a communicator's
// ranks. Each check opens them anew, as a channel does. All ranks form a ring.

#include "transport/conformance.hpp"

#include <plenum/detail/enqueue/host_rendezvous.hpp>
#include <plenum/detail/net/network.hpp>
#include <plenum/detail/util/deadline.hpp>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <exception>
#include <memory>
#include <span>
#include <thread>
#include <utility>
#include <vector>

namespace conformance {

class request_examiner {
 public:
  using network = plenum::detail::network;

  /// `host` is the rank's host side. `own_space` has `room` bytes of the communicator's space.
  request_examiner(plenum::detail::rank_state& host, plenum::region own_space)
      : host_(host), world_(host), own_space_(std::move(own_space)) {}

  static constexpr std::size_t room = 4 << 20;

  /// Returns whether the transports have taken `own_space`, on which they are then checked too.
  bool check_everything() {
    check_order();
    const bool is_taken = check_registered();
    check_leaving();
    check_abandoning();
    check_other_length();
    return is_taken;
  }

 private:
  static constexpr std::byte poison{0xa5};

  int next() const { return (host_.rank() + 1) % host_.size(); }
  int previous() const { return (host_.rank() + host_.size() - 1) % host_.size(); }

  std::unique_ptr<network> open() {
    const plenum::detail::secret key = world_.all_gather(plenum::detail::random_secret())[0];
    ++seed_;
    return std::make_unique<network>(world_, host_.island(), key);
  }

  rig::bytes data_of(int rank, std::size_t size) const {
    rig::bytes data(size);
    for (std::size_t at = 0; at < size; at += 4) {
      const std::uint32_t bits = random_bits(rank, at, seed_);
      std::memcpy(&data[at], &bits, std::min<std::size_t>(4, size - at));
    }
    return data;
  }

  /// Tests the requests from the last to the first, until all have ended.
  void finish(network& links, std::span<network::request> requests) const {
    const auto limit = plenum::detail::after(std::chrono::seconds(60));
    for (bool is_pending = true; std::exchange(is_pending, false);) {
      std::size_t moved = 0;
      for (auto posted = requests.rbegin(); posted != requests.rend(); ++posted) {
        moved += network::test(*posted);
        is_pending = is_pending || posted->is_pending();
        expect(posted->moved <= posted->bytes, "no more bytes than the message has");
      }
      expect(!plenum::detail::has_passed(limit), "the requests end");
      if (is_pending && moved == 0) links.wait(previous(), std::chrono::milliseconds(1));
    }
  }

  /// Passes messages of many lengths round the ring, all pending at once, with a gap after each.
  void pass_round(network& links, std::byte* out, std::byte* in) const {
    constexpr std::size_t lengths[] = {40,   1, 3,       16'384,    40, 16'385, 7,
                                       9000, 5, 262'145, 1'200'001, 40, 8000,   8300};
    const rig::bytes mine = data_of(host_.rank(), room / 2);
    rig::bytes expected = data_of(previous(), room / 2);
    rig::bytes got(room / 2, poison);
    rig::transfer(out, mine.data(), mine.size());
    rig::transfer(in, got.data(), got.size());

    std::vector<network::request> requests;
    std::size_t at = 0;
    for (const std::size_t length : lengths) {
      requests.push_back(links.post(next(), std::span<const std::byte>(out + at, length)));
      requests.push_back(links.post(previous(), std::span(in + at, length)));
      expected[at + length] = poison;
      at += length + 1;
    }
    std::fill(expected.begin() + static_cast<std::ptrdiff_t>(at), expected.end(), poison);
    finish(links, requests);
    rig::transfer(got.data(), in, got.size());
    expect(got == expected, "each message in its own receive, and nothing beside it");
  }

  void check_order() {
    rig::bytes memory(room);
    pass_round(*open(), memory.data(), memory.data() + room / 2);
  }

  /// Rank 0 keeps to plain host memory, so the two ends of some messages differ.
  bool check_registered() {
    rig::bytes plain(room);
    std::unique_ptr<network> links = open();
    const bool is_taken = links->register_memory(own_space_, network::owner::library);
    const bool can_post = is_taken || !rig::on_device;
    std::byte* const memory =
        can_post && host_.rank() != 0 ? own_space_.memory.get() : plain.data();
    pass_round(*links, memory, memory + room / 2);
    links.reset();
    expect(own_space_.memory.use_count() == 1, "the transport lets go of the memory");
    return is_taken;
  }

  /// Rank 0 closes as soon as its send has ended, and only later does rank 1 receive.
  void check_leaving() {
    std::unique_ptr<network> links = open();
    const rig::bytes sent = data_of(0, 100);
    rig::bytes got(sent.size(), poison);
    for (const bool is_last : {false, true}) {  // The first may be needed to connect.
      network::request posted;
      if (host_.rank() == 0) posted = links->post(1, std::span(sent));
      if (host_.rank() == 1 && !is_last) posted = links->post(0, std::span(got));
      finish(*links, {&posted, 1});
    }
    if (host_.rank() == 0) links = nullptr;
    world_.barrier();
    if (host_.rank() != 1) return;
    std::ranges::fill(got, poison);
    network::request posted = links->post(0, std::span(got));
    finish(*links, {&posted, 1});
    expect(got == sent, "the message of a rank that has left");
  }

  /// Tests a request that is not meant to end, which may therefore throw.
  static void test_briefly(network::request& posted) {
    try {
      for (int turn = 0; turn < 20 && posted.is_pending(); ++turn) {
        network::test(posted);
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
      }
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): that is allowed.
    }
  }

  /// Rank 1 abandons a receive and a send. Rank 0 then tries to complete both.
  void check_abandoning() {
    const std::unique_ptr<network> links = open();
    rig::bytes out(room, std::byte{1});
    rig::bytes in(room, std::byte{2});
    const auto post_both = [&](int peer) {
      for (network::request posted :
           {links->post(peer, std::span(std::as_const(out))), links->post(peer, std::span(in))}) {
        test_briefly(posted);
      }
    };
    if (host_.rank() == 1) {
      post_both(0);
      links->abandon();
      std::ranges::fill(out, poison);
      std::ranges::fill(in, poison);
    }
    world_.barrier();
    try {
      if (host_.rank() == 0) post_both(1);
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the peer is gone.
    }
    links->abandon();
    world_.barrier();
    expect(host_.rank() != 0 || std::ranges::count(in, poison) == 0,
           "nothing is read from the buffer of an abandoned send");
    expect(host_.rank() != 1 || in == rig::bytes(room, poison),
           "nothing is written to the buffer of an abandoned receive");
  }

  /// A header arrives whole, though the payload behind it is longer than the receiver expects.
  void check_other_length() {
    const std::unique_ptr<network> links = open();
    const rig::bytes mine = data_of(host_.rank(), 1040);
    rig::bytes got(mine.size(), poison);
    network::request headers[2];
    headers[0] = links->post(next(), std::span(mine).first(40));
    network::request longer = links->post(next(), std::span(mine).last(1000));
    headers[1] = links->post(previous(), std::span(got).first(40));
    network::request shorter = links->post(previous(), std::span(got).subspan(40, 60));
    finish(*links, headers);
    test_briefly(longer);
    test_briefly(shorter);
    world_.barrier();
    links->abandon();
    expect(std::ranges::equal(std::span(got).first(40), data_of(previous(), 40)), "the header");
    expect(std::ranges::count(std::span(got).subspan(100), poison) == 940,
           "nothing beyond the receive");
  }

  plenum::detail::rank_state& host_;
  plenum::detail::host_rendezvous world_;
  plenum::region own_space_;
  std::uint64_t seed_ = 0;
};

/// Every rank of `comm` calls it. Returns whether the transports register memory of its space.
template <class Comm>
bool check_requests(Comm& comm) {
  using plenum::detail::access;
  return request_examiner(*access::state(access::host_side(comm)),
                          plain_memory(comm, request_examiner::room))
      .check_everything();
}

}  // namespace conformance
