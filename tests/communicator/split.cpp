#include "support/catch.hpp"
#include "transport/conformance.hpp"

#include <string>
#include <vector>

TEST_CASE("a split orders ranks by key, leaves some out, and outlives its parent") {
  using whole = plenum::communicator<rig::space, plenum::transport::p2p, plenum::transport::ipc,
                                     plenum::transport::tcp>;
  const std::string places = rig::on_device
                                 ? GENERATE("a0 a0 a0 a0 a0", "a0 b1 a0 a0 b1")
                                 : GENERATE("a0 a0 a0 a0 a0", "a0 a1 a2 a3 a4", "a0 b1 a0 c2 b3");
  CAPTURE(places);
  CHECK(rig::all_succeeded(
      rig::run_job<whole>(places, rig::job_options(), [](whole& comm, rig::common& shared) {
        const int rank = comm.rank();
        whole part = comm.split(rank == 4 ? plenum::no_color : rank % 2, -rank);
        rig::expect(plenum::all_reduce_value(comm, rank, plenum::maximum) == 4,
                    "the parent still works");
        comm = {};
        rig::expect(part.size() == (rank == 4 ? 0 : 2), "the size of the part");
        if (!part) return;
        rig::expect(part.rank() == 1 - rank / 2, "the order of the keys");
        rig::expect(plenum::all_reduce_value(part, rank) == 2 + rank % 2 * 2,
                    "the ranks of one colour");
        conformance::examiner tests(part, shared);
        plenum::buffer<std::byte, rig::space> x(part, 8000);
        tests.check_sum(x.data(), x.data(), 1000);
        rig::expect(part.split(0).rank() == part.rank(), "equal keys keep the order");
      })));
}
