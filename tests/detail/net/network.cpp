#include "support/catch.hpp"
#include "support/job.hpp"
#include "support/mock_grid.hpp"
#include "support/mock_network.hpp"

#include <plenum/detail/enqueue/host_rendezvous.hpp>
#include <plenum/detail/net/network.hpp>
#include <plenum/memory/host_memory.hpp>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <functional>
#include <numeric>
#include <random>
#include <span>
#include <string>
#include <vector>

namespace network_tests {
namespace {

namespace detail = plenum::detail;
using detail::network;
using plenum::errc;
using plenum::transport::tcp;
using rig::expect;
using rig::mock_fabric;
using rig::mock_network;

using communicator = plenum::communicator<plenum::host_space, mock_network, tcp>;

plenum::options options_for(mock_fabric& fabric) {
  plenum::options options = rig::job_options();
  options.transport_argument = &fabric;
  return options;
}

void run(mock_fabric& fabric, int ranks, const std::function<void(communicator&)>& body) {
  plenum::spawn<communicator>(ranks, body, options_for(fabric));
}

/// Runs `body(world, island)` on two ranks, with no engine of its own in the way.
template <class Transport = mock_network>
void run_bare(mock_fabric& fabric,
              const std::function<void(detail::rendezvous&, detail::island&)>& body) {
  using pair = plenum::communicator<plenum::host_space, Transport, tcp>;
  const auto on_rank = [&](pair& comm) {
    detail::rank_state& rank = *detail::access::state(comm);
    detail::host_rendezvous world(rank);
    body(world, rank.island());
  };
  plenum::spawn<pair>(2, on_rank, options_for(fabric));
}

std::vector<int> numbers_of(int rank, std::size_t count) {
  std::mt19937 random(static_cast<unsigned>(rank));
  std::vector<int> numbers(count);
  for (int& next : numbers) next = static_cast<int>(random() % 1000);
  return numbers;
}

/// The last request that the mock was given for exactly `data`.
mock_fabric::request request_for(mock_fabric& fabric, std::span<const std::byte> data) {
  const std::scoped_lock lock(fabric.mutex);
  const auto found = std::find_if(fabric.log.rbegin(), fabric.log.rend(), [&](const auto& next) {
    return next.data.data() == data.data() && next.data.size() == data.size();
  });
  expect(found != fabric.log.rend(), "the transport gets the buffer itself");
  return *found;
}

/// Rank 0 sends part of `memory` to the same part of rank 1's. Returns the registration that the
/// transport saw.
const plenum::region* pass(network& links, mock_fabric& fabric, int rank,
                           const plenum::region& memory) {
  const std::span part(memory.memory.get() + 100, 4000);
  const std::vector<int> numbers = numbers_of(0, 1000);
  const auto expected = std::as_bytes(std::span(numbers));
  std::ranges::fill(part, std::byte{0xa5});
  if (rank == 0) std::ranges::copy(expected, part.begin());
  network::request posted =
      rank == 0 ? links.post(1, std::span<const std::byte>(part)) : links.post(0, part);
  while (posted.is_pending()) network::test(posted);
  expect(std::ranges::equal(part, expected), "the message");
  return request_for(fabric, part).registration;
}

plenum::region host_memory() { return detail::allocate_host(8000, detail::sharing_scope::process); }

}  // namespace

static_assert(plenum::network_transport<mock_network> && !plenum::message_transport<mock_network> &&
              !plenum::network_transport<tcp>);

TEST_CASE("a network transport gets a call's own buffers, and ends that agree on every length") {
  mock_fabric fabric;
  run(fabric, 5, [&](communicator& comm) {
    constexpr std::size_t count = 200'001;
    const std::vector<int> mine = numbers_of(comm.rank(), count);
    std::vector<int> got(count, -1);
    const int from = (comm.rank() + 4) % 5;
    expect(plenum::send_recv(comm, mine, (comm.rank() + 1) % 5, got, from).transport == "mock",
           "the transport's name");
    expect(got == numbers_of(from, count), "the message");
    request_for(fabric, std::as_bytes(std::span(mine)));
    request_for(fabric, std::as_bytes(std::span(got)));

    std::vector<int> sums(count);
    for (int rank = 0; rank < 5; ++rank) {
      std::ranges::transform(sums, numbers_of(rank, count), sums.begin(), std::plus());
    }
    using enum plenum::algorithm;
    for (const auto forced : {recursive_doubling, halving_doubling, ring, tree, pairwise}) {
      got.assign(count, -1);
      plenum::all_reduce(comm, mine, got, forced);
      expect(got == sums, "the sums");
    }
  });
}

TEST_CASE("registered memory is handed over in place, with its registration") {
  mock_fabric fabric;
  run_bare(fabric, [&](detail::rendezvous& world, detail::island& members) {
    const plenum::region memory = host_memory();
    const plenum::region other = host_memory();
    network links(world, members, {1, 2});
    expect(links.register_memory(memory, network::owner::program), "the mock takes it");
    const plenum::region* const seen = pass(links, fabric, world.rank(), memory);
    expect(seen != nullptr && seen->memory == memory.memory, "its registration");
    expect(pass(links, fabric, world.rank(), other) == nullptr, "none for other memory");

    links.register_memory({other.memory, 4099}, network::owner::program);
    expect(pass(links, fabric, world.rank(), other) == nullptr, "none for a part of a message");
  });
}

TEST_CASE("device memory is registered only with a transport that takes device pointers") {
  mock_fabric fabric;
  fabric.takes_device_pointers = GENERATE(false, true);
  run_bare(fabric, [&](detail::rendezvous& world, detail::island& members) {
    plenum::region memory = host_memory();
    memory.device = 0;
    network links(world, members, {1, 2});
    const bool is_taken = links.register_memory(memory, network::owner::program);
    expect(is_taken == fabric.takes_device_pointers, "the flag decides");
    expect(!is_taken || pass(links, fabric, world.rank(), memory)->device == 0, "its registration");
  });
}

TEST_CASE("a proxy hands GPU memory to a transport only where that is safe, and never copies it") {
  mock_fabric fabric;
  fabric.takes_device_pointers = GENERATE(false, true);
  const bool orders_writes = GENERATE(false, true);
  const auto pretend_gpu = [](std::size_t bytes) {
    plenum::region made = detail::allocate_host(bytes, detail::sharing_scope::process);
    made.device = 0;
    return made;
  };
  run(fabric, 2, [&](communicator& comm) {
    mock::step_engine::install(comm, true, {pretend_gpu, nullptr, orders_writes});
    std::vector<int> x = numbers_of(comm.rank(), 1234);
    std::vector<int> sums = numbers_of(1 - comm.rank(), x.size());
    std::ranges::transform(sums, x, sums.begin(), std::plus());
    plenum::all_reduce(comm, x);
    expect(x == sums, "the sums");

    const std::scoped_lock lock(fabric.mutex);
    int payloads = 0;
    for (const mock_fabric::request& next : fabric.log) {
      if (next.data.size() != sizeof(int) * x.size() ||
          (next.sends ? next.from : next.to) != comm.rank()) {
        continue;
      }
      ++payloads;
      const bool is_on_gpu = fabric.takes_device_pointers && (next.sends || orders_writes);
      expect(next.registration != nullptr && (next.registration->device == 0) == is_on_gpu &&
                 next.data.data() == next.registration->memory.get(),
             "the registered buffer itself");
    }
    expect(payloads == 2, "a send and a receive");
  });
}

TEST_CASE("a transport that cannot cancel gets only the library's memory registered") {
  mock_fabric fabric;
  run_bare<rig::basic_mock_network<false>>(
      fabric, [&](detail::rendezvous& world, detail::island& members) {
        const plenum::region programs = host_memory();
        const plenum::region own = host_memory();
        network links(world, members, {1, 2});
        expect(!links.register_memory(programs, network::owner::program) &&
                   pass(links, fabric, world.rank(), programs) == nullptr,
               "not the program's");
        expect(links.register_memory(own, network::owner::library) &&
                   pass(links, fabric, world.rank(), own) != nullptr,
               "the library's");
      });
}

TEST_CASE("a mismatch is reported as such, before the transport notices the lengths") {
  mock_fabric fabric;
  const auto end = rig::outcome::of([&] {
    run(fabric, 2, [](communicator& comm) {
      std::vector<int> x(comm.rank() == 0 ? 10 : 12);
      plenum::all_reduce(comm, x);
    });
  });
  CHECK(end == rig::failure{errc::mismatch, "all_reduce(12 x"});
}

TEST_CASE("if a transport declines on one rank, all use the next, and say why") {
  mock_fabric fabric;
  const bool opens = GENERATE(false, true);
  (opens ? fabric.declines_to_meet : fabric.declines_to_open) = 1;
  const std::string reason =
      std::string("mock: on rank 1, the mock has no ") + (opens ? "cable" : "card");
  run(fabric, 3, [&](communicator& comm) {
    std::vector x{comm.rank() + 1};
    expect(plenum::all_reduce(comm, x).transport == "tcp" && x[0] == 6, "the sum over tcp");
    expect(comm.describe().find("over tcp (not " + reason + ")") != std::string::npos,
           comm.describe());
  });
  CHECK(fabric.log.empty());

  using alone = plenum::communicator<plenum::host_space, mock_network>;
  CHECK(rig::outcome::of([&] { plenum::make_local<alone>(3, options_for(fabric)); }) ==
        rig::failure{errc::unreachable, reason});
}

TEST_CASE("a transport that declines after it has served is an error") {
  mock_fabric fabric;
  run_bare(fabric, [&](detail::rendezvous& world, detail::island& members) {
    world.barrier();
    if (world.rank() == 0) fabric.declines_to_open = 0;
    const auto end = rig::outcome::of([&] { const network links(world, members, {1, 2}); });
    expect(end == rig::failure{errc::unreachable, "cannot open mock once more: on rank 0, the"},
           end.message);
  });
}

}  // namespace network_tests
