#include "support/catch.hpp"
#include "support/job.hpp"

#include <unistd.h>

#include <string>

namespace describe_tests {

using plenum::detail::concat;
using rig::expect;
using communicator = plenum::host_communicator;

TEST_CASE("a description says who is where, over what, and why") {
  CHECK(rig::all_succeeded(rig::run_job<communicator>(
      "a0 a0 a1 b2", rig::job_options(), [](communicator& comm, rig::common& /*shared*/) {
        const std::string text = comm.describe();
        for (const std::string& part :
             {concat("rank 0: host a, process ", getpid(), ", this rank\n"), concat(", over p2p\n"),
              concat(", over ipc (not p2p: another process)\nisland 1\n  rank 3: host b"),
              concat(", over tcp (not p2p: another process; not ipc: another host")}) {
          expect(comm.rank() != 0 || text.find(part) != std::string::npos, text);
        }
      })));
}

}  // namespace describe_tests
