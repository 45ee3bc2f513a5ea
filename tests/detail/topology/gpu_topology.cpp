#include "support/catch.hpp"

#include <plenum/detail/topology/gpu_topology.hpp>

#include <cstddef>
#include <numeric>
#include <vector>

namespace topology_tests {

using namespace plenum::detail;

namespace {

topology separate_gpus(std::size_t count) {
  topology machine{std::vector<int>(count), 132};
  std::iota(machine.gpus.begin(), machine.gpus.end(), 0);
  return machine;
}

}  // namespace

TEST_CASE("the blocks of all ranks on a GPU can be resident at once") {
  const std::vector<int> gpus =
      GENERATE(std::vector{0}, std::vector(7, 0), std::vector(16, 0), std::vector{0, 1, 0, 1, 0});
  const topology machine{gpus, GENERATE(16U, 40U, 132U)};
  const layout chosen = layout::of(machine);
  CHECK(chosen.shape.stripes >= 1);
  CHECK(chosen.shape.stripes * machine.most_ranks_per_gpu() <= machine.resident_stripes);
}

TEST_CASE(
    "processes are time-sliced only if each is one rank, and all are on one GPU without MPS") {
  const auto machine = [](std::vector<int> gpus, std::vector<int> processes, bool mps = false) {
    return topology{.gpus = std::move(gpus),
                    .resident_stripes = 132,
                    .processes = std::move(processes),
                    .mps = mps};
  };
  CHECK(machine({0, 0, 0}, {0, 1, 2}).time_sliced());
  CHECK(!machine({0, 0, 0}, {0, 1, 2}, true).time_sliced());
  CHECK(!machine({0, 0, 0}, {0, 1, 0}).time_sliced());
  CHECK(!machine({0, 1, 2}, {0, 1, 2}).time_sliced());

  CHECK(machine({0, 1, 2}, {0, 1, 2}).slowdown_reason().empty());
  CHECK(machine({0, 1, 0}, {0, 1, 2}).slowdown_reason().ends_with("each step costs a time slice"));
  CHECK(machine({0, 0, 0}, {0, 1, 0}).colocated_ranks(2) == std::vector{0, 2});
  CHECK(layout::of(machine({0, 0}, {0, 1})).scratch == memory_kind::device);
}

TEST_CASE("processes use packets for longer calls than threads, unless a tuning file says") {
  topology machine = separate_gpus(4);
  CHECK(layout::of(machine).tuned.packet_limit == 64 * kibibyte);
  machine.processes = machine.gpus;
  CHECK(layout::of(machine).tuned.packet_limit == 192 * kibibyte);  // two steps of 24 blocks
  const auto file = tuning_file::parse("version = 1\ngpu_links.4.packet_limit = 64K", "t.txt");
  CHECK(layout::of(machine, {}, file).tuned.packet_limit == 64 * kibibyte);
}

TEST_CASE("an LL buffer and the default scratch area stay within 32 MiB") {
  const std::size_t ranks = GENERATE(1U, 2U, 8U, 16U, 72U, 256U);
  for (const topology& machine : {separate_gpus(ranks), topology{std::vector<int>(ranks), 148}}) {
    CHECK(layout::of(machine).shape.bytes(static_cast<int>(ranks)) <= 12 * mebibyte);
  }
}

TEST_CASE("a host waits for its peers only if it shares a process with them") {
  using plenum::launch;
  topology machine = separate_gpus(3);
  CHECK(choose_host_wait(machine, launch::automatic) == host_wait::island);
  CHECK(choose_host_wait(machine, launch::independent) == host_wait::none);
  CHECK(choose_host_wait(machine, independent_on_own_gpus) == host_wait::none);
  machine.gpus = {0, 0, 2};
  CHECK(choose_host_wait(machine, independent_on_own_gpus) == host_wait::island);
  machine.processes = {0, 0, 2};
  CHECK(choose_host_wait(machine, launch::automatic) == host_wait::process);
  machine.processes = {0, 1, 2};
  CHECK(choose_host_wait(machine, launch::automatic) == host_wait::none);
}

TEST_CASE("other islands make a rank wait only if they share its process") {
  using plenum::launch;
  topology machine = separate_gpus(GENERATE(1U, 2U));
  machine.whole_job = false;
  if (machine.gpus.size() == 2) machine.processes = {0, 1};
  CHECK(choose_host_wait(machine, launch::automatic) == host_wait::none);
  machine.process_spans_islands = true;
  CHECK(choose_host_wait(machine, launch::automatic) != host_wait::none);
  CHECK(choose_host_wait(machine, independent_on_own_gpus) == host_wait::none);
  machine.other_ranks_on_gpu = 1;
  CHECK(choose_host_wait(machine, independent_on_own_gpus) != host_wait::none);
  CHECK(layout::of(machine).resident_blocks == machine.resident_stripes / 2);
}

TEST_CASE("up to 8 processes hold at most 61 MiB each in their LL buffer, scratch and FIFOs") {
  const std::size_t ranks = GENERATE(range(2U, 9U));
  const plenum::options settings{.scratch_bytes = GENERATE(16U, 40U) * mebibyte,
                                 .launch = plenum::launch::independent};
  for (const topology& machine : {separate_gpus(ranks), topology{std::vector<int>(ranks), 148}}) {
    const layout chosen = layout::of(machine, settings);
    CHECK(chosen.shape.bytes(static_cast<int>(ranks)) + settings.scratch_bytes +
              (ranks - 1) * chosen.fifo.slots * chosen.fifo.bytes_per_slot() <=
          61 * mebibyte);
  }
}

TEST_CASE("what GPUs cannot do together decides where shared memory lives") {
  topology machine = separate_gpus(8);
  CHECK(layout::of(machine).ll_buffer == memory_kind::device);
  CHECK(layout::of(machine).scratch == memory_kind::device);
  CHECK(layout::of(machine).tuned.between == fabric::gpu_links);

  machine.peer_atomics = false;
  CHECK(layout::of(machine).ll_buffer == memory_kind::pinned_host);
  CHECK(layout::of(machine).in_place);

  machine.peer_access = false;
  CHECK(layout::of(machine).scratch == memory_kind::pinned_host);
  CHECK(!layout::of(machine).in_place);

  CHECK(layout::of({{0, 0}, 132}).scratch == memory_kind::nowhere);
}

}  // namespace topology_tests
