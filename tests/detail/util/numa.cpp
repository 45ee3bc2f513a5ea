#include "support/catch.hpp"
#include "support/topologies.hpp"

#include <plenum/detail/util/numa.hpp>

#include <sched.h>

#include <fstream>
#include <string>
#include <thread>
#include <vector>

namespace numa_tests {
namespace {

using plenum::detail::concat;

std::vector<std::size_t> own_cores() {
  cpu_set_t allowed;
  sched_getaffinity(0, sizeof(allowed), &allowed);
  std::vector<std::size_t> all;
  for (std::size_t core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &allowed)) all.push_back(core);
  }
  return all;
}

TEST_CASE("a thread moves to the cores of a node, but never to those that it may not use") {
  const rig::made_up_sysfs files;
  create_directory(files.root / "node1");
  const auto cores_for = [&](const std::string& list, int node = 1) {
    std::ofstream(files.root / "node1/cpulist") << list << '\n';
    std::vector<std::size_t> found;
    std::thread([&] {
      plenum::detail::move_thread_to_node(node, files.root);
      found = own_cores();
    }).join();
    return found;
  };
  const std::vector<std::size_t> all = own_cores();
  const std::size_t last = all.back();
  CHECK(cores_for(concat(last)) == std::vector{last});
  CHECK(cores_for(concat(last + 3, ",", last, "-", last + 1)) == std::vector{last});
  CHECK(cores_for(concat(all.front(), "-", last)) == all);
  CHECK(cores_for(concat(last + 1, "-99999999999")) == all);
  CHECK(cores_for("") == all);
  CHECK(cores_for(concat(last), -1) == all);
}

}  // namespace
}  // namespace numa_tests
