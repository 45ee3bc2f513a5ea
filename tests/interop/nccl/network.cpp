#include "interop/nccl/rig.hpp"

#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace nccl_network_tests {
namespace {

namespace nccl = plenum::detail::nccl;
using nccl_rig::set;
using plenum::detail::concat;

/// Runs a job of two hosts, whose ranks first run `prepare(rank)`. All must describe it with
/// `text`.
bool is_described_as(std::string_view text, const std::function<void(int)>& prepare) {
  return rig::all_succeeded(nccl_rig::run({0, 1}, [&](int rank, rig::common& shared) {
    set("PLENUM_HOST_ID", concat(rank));
    set("NCCL_IB_DISABLE", "0");
    prepare(rank);
    ncclComm_t comm = nullptr;
    SUCCEEDS(ncclCommInitRank(&comm, 2, nccl_rig::shared_id(rank, shared), rank));
    nccl_rig::expect_members(comm, rank, {0, 1});
    const std::string description = nccl::comm_state::of(comm)->made().describe();
    rig::expect(description.find(text) != std::string::npos, description);
    SUCCEEDS(ncclCommDestroy(comm));
  }));
}

}  // namespace

TEST_CASE("the RDMA ports are those that the kernel shows as active") {
  const auto folder = std::filesystem::temp_directory_path() / concat("plenum-rdma-", getpid());
  CHECK(nccl::list_rdma_ports(folder).empty());
  for (const auto& [port, state] : {std::pair{"mlx5_0/ports/1", "4: ACTIVE"},
                                    {"mlx5_0/ports/2", "1: DOWN"},
                                    {"mlx5_1/ports/1", "2: INIT"},
                                    {"rxe0/ports/12", "4: ACTIVE"}}) {
    std::filesystem::create_directories(folder / port);
    std::ofstream(folder / port / "state") << state << '\n';
  }
  std::string names;
  for (const nccl::rdma_port& port : nccl::list_rdma_ports(folder)) names += port.name() + " ";
  std::filesystem::remove_all(folder);
  CHECK(names == "mlx5_0:1 rxe0:12 ");
}

TEST_CASE("NCCL's variables choose UCX's devices, or rule it out") {
  const std::vector<nccl::rdma_port> ports{
      {"mlx5_0", "1"}, {"mlx5_1", "1"}, {"mlx5_1", "2"}, {"mlx5_10", "1"}};
  const std::string all = "mlx5_0:1,mlx5_1:1,mlx5_1:2,mlx5_10:1";
  const auto choice = [](const nccl::network_settings& given, const auto& active) {
    std::string devices;
    const rig::outcome end = rig::outcome::of([&] { devices = given.choose_devices(active); });
    return end.code == plenum::errc::unreachable ? "no: " + end.message : devices;
  };
  // NCCL_NET, NCCL_IB_DISABLE, NCCL_IB_HCA and UCX_NET_DEVICES.
  CHECK(choice({"", "", "", ""}, ports) == all);
  CHECK(choice({"IB", "0", "", "all"}, ports) == all);
  CHECK(choice({"AWS Libfabric", "", "", ""}, ports) == all);
  CHECK(choice({"", "", "mlx5_1", "eth0"}, ports) == "mlx5_1:1,mlx5_1:2,mlx5_10:1");
  CHECK(choice({"", "", "=mlx5_1:2, mlx5_0", ""}, ports) == "mlx5_0:1,mlx5_1:2");
  CHECK(choice({"", "", "^=mlx5_1", ""}, ports) == "mlx5_0:1,mlx5_10:1");
  CHECK(choice({"UCX", "", "=mlx5_1:1:0,mlx5_0::1", ""}, ports) == "mlx5_0:1,mlx5_1:1");
  CHECK(choice({"", "", "", "eth0,mlx5_1:2"}, ports) == "mlx5_1:2");
  CHECK(choice({"", "", "", "eth0"}, ports) ==
        "no: UCX_NET_DEVICES admits none of the active RDMA ports: " + all);
  CHECK(choice({"", "", "mlx4", ""}, ports) ==
        "no: NCCL_IB_HCA admits none of the active RDMA ports: " + all);
  CHECK(choice({"Socket", "", "", ""}, ports) == "no: NCCL_NET is Socket");
  CHECK(choice({"UCX", "1", "", ""}, ports) == "no: NCCL_IB_DISABLE is 1");
  CHECK(choice({"", "2", "", ""}, ports) == "no: NCCL_IB_DISABLE is 2");
  CHECK(choice({"UCX", "", "", "", true}, ports) ==
        "no: ncclSetEncryption has set a key, and UCX does not encrypt");

  const std::vector<nccl::rdma_port> none;
  CHECK(choice({"IB", "", "", ""}, none) == "no: there is no RDMA device with an active port");
  CHECK(choice({"ucx", "", "", ""}, none).empty());
}

TEST_CASE("NCCL_NET can ask for UCX, and one rank can rule it out for all", "[.ucx]") {
  CHECK(is_described_as("over ucx", [](int /*rank*/) { set("NCCL_NET", "UCX"); }));
  CHECK(is_described_as("not ucx: on rank 1, NCCL_IB_DISABLE is 1", [](int rank) {
    set("NCCL_NET", "UCX");
    if (rank == 1) set("NCCL_IB_DISABLE", "1");
  }));
}

// tests/transport/soft_roce runs it, on a machine whose only RDMA device is rxe0.
TEST_CASE("with an RDMA device, UCX is chosen without being asked for", "[.rdma]") {
  CHECK(is_described_as("over ucx", [](int /*rank*/) {
    unsetenv("UCX_NET_DEVICES");  // NOLINT(concurrency-mt-unsafe)
  }));
  CHECK(is_described_as("NCCL_IB_HCA admits none of the active RDMA ports: rxe0:1",
                        [](int /*rank*/) { set("NCCL_IB_HCA", "^rxe"); }));
}

}  // namespace nccl_network_tests
