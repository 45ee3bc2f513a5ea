#include "support/catch.hpp"
#include "support/topologies.hpp"

#include <plenum/detail/topology/gpu_links.hpp>

#include <string>
#include <vector>

namespace gpu_links_tests {

using namespace plenum::detail;
using plenum::gpu_path;
using rig::machine_named;

namespace {

const std::vector<int>& all_gpus() {
  static const std::vector<int> all = rig::numbers_below(8);
  return all;
}

/// "0 4> 2": a sign before each rank that gets its data through host memory.
std::string ring_of(const topology& machine) {
  std::string text;
  for (const ring_place& next : machine.ring) {
    text += concat(next.is_direct ? " " : " >", next.rank);
  }
  return text;
}

}  // namespace

TEST_CASE("GPUs on an NVSwitch use each other's memory, and as many blocks as their links need") {
  auto reports = rig::reports_of(machine_named("nvswitch"), all_gpus());
  const topology machine = rig::topology_of(reports);
  CHECK(machine.between() == fabric::gpu_links);
  CHECK(machine.slowdown_reason().empty());
  CHECK(layout::of(machine).ll_buffer == memory_kind::device);
  CHECK(layout::of(machine).shape.stripes == 24);
  CHECK(gpu_links(all_gpus(), reports)
            .describe(1, all_gpus())
            .starts_with("this rank's GPU, on NUMA node 1, has 18 NVLinks, and reaches rank 0 by "
                         "NVL, 2 by NVL"));

  reports[3].nvlinks = 12;
  CHECK(layout::of(rig::topology_of(reports)).shape.stripes == 16);
}

TEST_CASE("the blocks can be tuned, and raised") {
  topology machine = rig::topology_of(rig::reports_of(machine_named("pcie"), {0, 4}));
  const auto blocks = [&](const std::string& line, int least = 0) {
    return layout::of(machine, {.min_blocks = least},
                      tuning_file::parse("version = 1\n" + line, "t.txt"))
        .shape.stripes;
  };
  CHECK(blocks("") == 4);
  CHECK(blocks("pcie.2.blocks = 2") == 2);
  CHECK(blocks("gpu_links.2.blocks = 6") == 6);
  CHECK(blocks("gpu_links.2.blocks = 6\npcie.2.blocks = 3") == 3);
  CHECK(blocks("", 12) == 12);
  CHECK(blocks("", 1000) == 132);
  machine.whole_job = false;
  CHECK(blocks("") == 16);
}

TEST_CASE("a ring over PCIe visits each switch and socket once, and avoids the host bridges") {
  const topology machine = rig::topology_of(rig::reports_of(machine_named("pcie"), all_gpus()));
  CHECK(ring_of(machine) == " >0 4 >2 6 >1 5 >3 7");
  CHECK(machine.between() == fabric::host_memory);
  CHECK(machine.slowdown_reason() ==
        ", through pinned host memory: the GPUs of ranks 0 and 1 are SYS apart, and peer access is "
        "limited to PXB; PLENUM_PEER_ACCESS=SYS allows it; large calls go round the ring 0 4 2 6 1 "
        "5 3 7");
  CHECK(machine.writes_gpu_of(0, 4));
  CHECK(!machine.writes_gpu_of(4, 0));
  CHECK(!machine.writes_gpu_of(4, 2));
}

TEST_CASE("the strictest rank limits peer access") {
  auto reports = rig::reports_of(machine_named("pcie"), all_gpus(), gpu_path::sys);
  CHECK(ring_of(rig::topology_of(reports)) == " 0 4 2 6 1 5 3 7");
  CHECK(rig::topology_of(reports).between() == fabric::pcie);
  CHECK(!layout::of(rig::topology_of(reports)).reads_peers);
  reports[5].limit = gpu_path::phb;
  CHECK(ring_of(rig::topology_of(reports)) == " >0 4 2 6 >1 5 3 7");
  reports[2].limit = gpu_path::loc;
  CHECK(ring_of(rig::topology_of(reports)) == " >0 >4 >2 >6 >1 >5 >3 >7");
}

TEST_CASE("GPUs that share no link with a second pair need no ring") {
  for (const std::vector<int>& gpus :
       {std::vector{0, 4}, std::vector{0, 1}, std::vector{0, 4, 1}}) {
    CHECK(rig::topology_of(rig::reports_of(machine_named("pcie"), gpus)).ring.empty());
  }
  CHECK(rig::topology_of(rig::reports_of(machine_named("pcie"), {0, 1, 2, 3})).ring.size() == 4);
}

TEST_CASE("GPUs without peer access say so") {
  const topology machine =
      rig::topology_of(rig::reports_of(machine_named("no_peer_access"), {0, 4}));
  CHECK(machine.slowdown_reason().ends_with("the GPUs of ranks 0 and 1 have no peer access"));
  CHECK(layout::of(machine).tuned.between == fabric::host_memory);
}

TEST_CASE("a ring keeps NVLink bridges between its neighbours") {
  auto reports = rig::reports_of(machine_named("pcie"), {0, 4, 2, 6});
  for (std::size_t rank = 0; rank < 4; ++rank) reports[rank].with[rank ^ 2] |= gpu_report::nvlink;
  CHECK(ring_of(rig::topology_of(reports)) == " 0 2 3 1");
}

TEST_CASE("where nothing tells of NVLink, GPUs are as far apart as PCIe makes them") {
  std::vector<gpu_report> reports(2);
  reports[0].with[1] = reports[1].with[0] = gpu_report::access | gpu_report::unsure;
  CHECK(rig::topology_of(reports).slowdown_reason().ends_with(
      "PLENUM_PEER_ACCESS=PHB allows it, and with NVML or all GPUs visible, NVLink would be "
      "found"));
  CHECK(gpu_links({0, 1}, reports).describe(0, {5, 7}) ==
        "this rank's GPU reaches rank 7 by an unknown link\n");
}

}  // namespace gpu_links_tests
