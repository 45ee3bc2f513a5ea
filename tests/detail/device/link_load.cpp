// What the plans of large calls put on each link of machines with eight GPUs.

#include "support/catch.hpp"
#include "support/topologies.hpp"

#include <plenum/core.hpp>
#include <plenum/detail/device/launch_plan.hpp>

#include <algorithm>
#include <cstddef>
#include <map>
#include <ranges>
#include <string>
#include <variant>
#include <vector>

namespace link_load_tests {
namespace {

using namespace plenum::detail;
using rig::machine;

constexpr int ranks = machine::gpus;
constexpr std::size_t vector_bytes = std::size_t{56} * 8 * mebibyte;

/// The bytes on each direction of each link, in vectors.
class link_loads {
 public:
  explicit link_loads(const machine& box) : box_(box) {}

  /// Data that is not `direct` goes to host memory near its receiver, which reads it from there.
  void add(int from, int to, double amount, bool direct) {
    if (from == to || amount == 0) return;
    const auto cross = [&](const char* kind, int first, int second) {
      on[concat("out of ", kind, first)] += amount;
      on[concat("into ", kind, second)] += amount;
    };
    cross("GPU ", from, to);
    if (box_.nvlinks != 0) return;
    if (!direct || machine::switch_of(from) != machine::switch_of(to)) {
      cross("switch ", machine::switch_of(from), machine::switch_of(to));
    }
    if (machine::socket_of(from) != machine::socket_of(to)) {
      cross("socket ", machine::socket_of(from), machine::socket_of(to));
    }
  }

  double busiest() const { return std::ranges::max(std::views::values(on)); }

  std::map<std::string, double> on;
  double remote_reads = 0;  ///< Of another GPU's memory.

 private:
  const machine& box_;
};

topology topology_of(const machine& box) {
  return rig::topology_of(rig::reports_of(box, rig::numbers_below(ranks)));
}

struct request {
  const collective* what;
  route way = route::staged;
  std::size_t element_bytes = 4;
  std::size_t accumulator_bytes = 4;
  bool reproducible = false;
};

void add_ring(link_loads& loads, const topology& island, const launch_inputs& in,
              const launch_plan& planned) {
  const auto& job = std::get<ring_job>(planned.job);
  std::size_t bytes = 0;
  for (unsigned stripe = 0; stripe < planned.stripes; ++stripe) {
    for (std::size_t number = 0; number < job.hops(); ++number) {
      const ring_hop hop = job.hop(number, stripe, planned.stripes);
      const bool is_partial = job.pattern.folds && !hop.stores;
      if (hop.sends) bytes += hop.length * (is_partial ? in.accumulator_bytes : in.part_bytes);
    }
  }
  const int next = job.order[(job.place + 1) % ranks];
  loads.add(in.island_rank, next, static_cast<double>(bytes) / vector_bytes,
            island.writes_gpu_of(in.island_rank, next));
}

void add_two_shot(link_loads& loads, const topology& island, const launch_inputs& in,
                  const launch_plan& planned, const work_item* work) {
  const auto* const uniform = std::get_if<uniform_job>(&planned.job);
  const staging& job = uniform != nullptr ? static_cast<const staging&>(*uniform)
                                          : std::get<table_params>(planned.job);
  const auto amount = [&](segment part) {
    return static_cast<double>(part.length * in.part_bytes) / vector_bytes;
  };
  for (int peer = 0; peer < ranks; ++peer) {
    if (peer == in.island_rank) continue;
    const peer_extents uses = uniform != nullptr
                                  ? peer_extents{uniform->given(peer), uniform->taken(peer)}
                                  : work[peer].uses;
    if (job.pushes_inputs) {
      loads.add(in.island_rank, peer, amount(uses.given), island.peer_access);
      if (!job.staged()) loads.remote_reads += amount(uses.given);
    }
    if (job.pushes_results) loads.add(peer, in.island_rank, amount(uses.taken), island.peer_access);
  }
}

/// For a call whose longer buffer is one vector, with rank 3 as its root.
link_loads loads_of(const machine& box, const request& asked) {
  const topology island = topology_of(box);
  const layout chosen = layout::of(island);
  const pattern& kind = asked.what->pattern;
  const std::size_t count = vector_bytes / asked.element_bytes / (kind.has_blocks() ? ranks : 1);
  const signature call{.count = count,
                       .element_bytes = static_cast<std::uint32_t>(asked.element_bytes),
                       .declared_commutative = 1,
                       .root = kind.has_root() ? 3 : 0,
                       .collective = asked.what->id(),
                       .reproducible = asked.reproducible};
  const call_extents extents(call, ranks, count);
  std::byte* staging_buffers[ranks] = {};
  const rank_buffers offers[ranks] = {};
  link_loads loads(box);
  for (int rank = 0; rank < ranks; ++rank) {
    // An offer needs addresses, and changes nothing but the route.
    const launch_inputs in{call,
                           extents,
                           chosen,
                           rank,
                           asked.element_bytes,
                           2048,
                           {},
                           route::staged,
                           offers,
                           staging_buffers,
                           asked.accumulator_bytes};
    work_item work[ranks];
    launch_plan planned = plan_launch(in, work);
    if (std::holds_alternative<ring_job>(planned.job)) {
      add_ring(loads, island, in, planned);
      continue;
    }
    if (auto* const job = std::get_if<uniform_job>(&planned.job)) job->route = asked.way;
    if (auto* const job = std::get_if<table_params>(&planned.job)) job->route = asked.way;
    add_two_shot(loads, island, in, planned, work);
  }
  return loads;
}

/// The reference: a ring in the best order, with `amount` on each of its edges.
link_loads ring_loads(const machine& box, double amount) {
  constexpr int order[] = {0, 4, 2, 6, 1, 5, 3, 7, 0};
  link_loads loads(box);
  for (int i = 0; i < ranks; ++i) {
    loads.add(order[i], order[i + 1], amount, box.has_peer_access && i % 2 == 0);
  }
  return loads;
}

void check_within(const link_loads& ours, const link_loads& reference) {
  REQUIRE(!ours.on.empty());
  for (const auto& [link, amount] : ours.on) {
    CAPTURE(link);
    CHECK(amount <= reference.on.at(link) * 1.001);
  }
}

TEST_CASE("no link carries more of a large call than under a ring") {
  const machine& box = rig::machines[GENERATE(0, 1, 2)];
  const auto [what, on_an_edge] = GENERATE(
      Catch::Generators::table<const collective*, double>({{&all_reduce_collective, 1.75},
                                                           {&reduce_scatter_collective, 0.875},
                                                           {&all_gather_collective, 0.875},
                                                           {&broadcast_collective, 1},
                                                           {&reduce_collective, 1}}));
  CAPTURE(box.name, what->name);
  const link_loads ours = loads_of(box, {what});
  check_within(ours, ring_loads(box, on_an_edge));
  CHECK(ours.busiest() >= on_an_edge * 0.999);
  CHECK(ours.remote_reads == 0);
}

TEST_CASE("a call that only delivers blocks sends each once") {
  const machine& box = rig::machines[GENERATE(0, 1, 2)];
  const collective* const what =
      GENERATE(&all_to_all_collective, &gather_collective, &scatter_collective);
  CAPTURE(box.name, what->name);
  link_loads least(box);
  for (int pair = 0; pair < ranks * ranks; ++pair) {
    const int from = pair / ranks;
    const int to = pair % ranks;
    if ((what->pattern.from_root && from != 3) || (what->pattern.to_root && to != 3)) continue;
    least.add(from, to, 1.0 / ranks, false);
  }
  CHECK(loads_of(box, {what}).on == least.on);
}

TEST_CASE("only registered memory on NVLink is read remotely") {
  const machine& box = rig::machine_named("nvswitch");
  const link_loads ours = loads_of(box, {&all_reduce_collective, route::in_place});
  check_within(ours, ring_loads(box, 1.75));
  CHECK(ours.remote_reads == 7);  // half of all that moves
  for (const machine& next : rig::machines) {
    CHECK(layout::of(topology_of(next)).reads_peers == (next.nvlinks != 0));
  }
}

TEST_CASE("keeping the promised bits costs bytes over PCIe, and none over NVLink") {
  const request rounded_once{.what = &all_reduce_collective, .element_bytes = 2};
  const request ordered{.what = &all_reduce_collective, .reproducible = true};
  CHECK(loads_of(rig::machine_named("nvswitch"), rounded_once).busiest() == 1.75);
  CHECK(loads_of(rig::machine_named("nvswitch"), ordered).busiest() == 1.75);
  CHECK(loads_of(rig::machine_named("pcie"), rounded_once).busiest() == 2.625);
  CHECK(loads_of(rig::machine_named("pcie"), ordered).busiest() == 4);
  CHECK(loads_of(rig::machine_named("no_peer_access"), {&all_reduce_collective}).busiest() == 3.5);
}

}  // namespace
}  // namespace link_load_tests
