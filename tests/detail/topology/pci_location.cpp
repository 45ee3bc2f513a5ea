#include "support/catch.hpp"
#include "support/topologies.hpp"

#include <plenum/detail/topology/pci_location.hpp>

#include <string_view>

namespace pci_location_tests {

using namespace plenum::detail;
using plenum::gpu_path;

namespace {

pci_location of_gpu(int gpu) { return pci_location::of_bus_id(rig::machine::bus_id(gpu)); }

pci_location behind(std::string_view bridges) {
  pci_location made;
  bridges.copy(made.bridges, bridges.size());
  return made;
}

}  // namespace

TEST_CASE("sysfs shows the way between two GPUs") {
  const rig::made_up_sysfs files;
  CHECK(of_gpu(5).numa_node == 1);
  CHECK(of_gpu(1).path_to(of_gpu(5)) == gpu_path::pix);
  CHECK(of_gpu(1).path_to(of_gpu(3)) == gpu_path::phb);
  CHECK(of_gpu(1).path_to(of_gpu(2)) == gpu_path::sys);
}

TEST_CASE("two root ports are a host bridge apart, and nested switches are not") {
  CHECK(behind("pci0/port1/gpu1").path_to(behind("pci0/port2/gpu2")) == gpu_path::phb);
  CHECK(behind("pci0/port/up/down1/up1/down3/gpu1").path_to(behind("pci0/port/up/down2/gpu2")) ==
        gpu_path::pxb);
}

TEST_CASE("a GPU that sysfs lacks is not taken for a near one") {
  const rig::made_up_sysfs files;
  const pci_location absent = pci_location::of_bus_id("0000:FF:00.0");
  CHECK(absent.path_to(absent) == gpu_path::phb);
  CHECK(absent.path_to(of_gpu(0)) == gpu_path::sys);
}

TEST_CASE("the nearest network card is on the GPU's switch") {
  const rig::made_up_sysfs files;
  CHECK((nearest_card(of_gpu(6)) == std::pair(gpu_path::pix, std::string("mlx5_2"))));
  remove_all(files.root / "class/infiniband/mlx5_2");
  CHECK((nearest_card(of_gpu(6)) == std::pair(gpu_path::phb, std::string("mlx5_0"))));
  remove_all(files.root / "class");
  CHECK(!nearest_card(of_gpu(6)));
}

}  // namespace pci_location_tests
