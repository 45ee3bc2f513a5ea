// plenum on host threads.

#include "host_sweep.hpp"
#include "job.hpp"
#include "plenum_job.hpp"

#include <plenum/core.hpp>

#include <cstddef>

namespace {

void run(const bench::job& given) {
  using communicator = plenum::communicator<plenum::host_space, plenum::transport::p2p>;
  bench::starting_line all_ranks(given.ranks);
  plenum::spawn<communicator>(given.ranks, [&](communicator& comm) {
    const auto total = [&](std::size_t mine) { return plenum::all_reduce_value(comm, mine); };
    bench::sweep_host(given, comm.rank(), all_ranks, total, bench::plain_vector,
                      host_caller(comm, given));
  });
}

}  // namespace

int main(int argc, char** argv) { return bench::work(argc, argv, run); }
