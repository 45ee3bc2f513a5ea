// Started by mpirun with 4 ranks, for one case at a time.

#include "support/catch.hpp"
#include "transport/conformance.hpp"
#include "transport/requests.hpp"

#include <plenum/interop/mpi.hpp>

#include <mpi.h>

#include <chrono>
#include <cstdlib>
#include <memory>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

namespace mpi_tests {
namespace {

using plenum::errc;
using rig::expect;
using rig::failure;
using communicator = plenum::communicator<rig::space, plenum::transport::ipc,
                                          plenum::transport::mpi, plenum::transport::tcp>;

int rank_in(MPI_Comm ranks) {
  int rank = 0;
  MPI_Comm_rank(ranks, &rank);
  return rank;
}

/// `hosts` has a letter for each rank of the world.
communicator join(std::string_view hosts, MPI_Comm ranks = MPI_COMM_WORLD) {
  plenum::options options = rig::job_options();
  options.scratch_bytes = 1 << 20;
  options.host_id = hosts.substr(static_cast<std::size_t>(rank_in(MPI_COMM_WORLD)), 1);
  return plenum::from_mpi<communicator>(ranks, options);
}

void expect_outcome(const rig::outcome& got, const failure& expected) {
  expect(got == expected, std::string(expected.text) + ", not " + got.message);
}

void check_conformance(std::string_view hosts, std::string_view transport) {
  void* memory = nullptr;
  MPI_Win window = MPI_WIN_NULL;
  MPI_Aint size = sizeof(rig::common);
  int unit = 1;
  MPI_Win_allocate_shared(size, unit, MPI_INFO_NULL, MPI_COMM_WORLD, static_cast<void*>(&memory),
                          &window);
  std::construct_at(static_cast<rig::common*>(memory));
  MPI_Win_shared_query(window, 0, &size, &unit, static_cast<void*>(&memory));

  // A message of the user's is under way all the while, and a receive that would take any.
  int mine = -1;
  MPI_Request own = MPI_REQUEST_NULL;
  MPI_Irecv(&mine, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &own);
  communicator comm = join(hosts);
  conformance::examiner(comm, *static_cast<rig::common*>(memory)).check_everything(transport);
  const bool can_register =
      transport == "mpi" &&
      (!rig::on_device || plenum::detect_mpi_device_support().takes_device_pointers);
  expect(conformance::check_requests(comm) == can_register, "MPI works in place where it can");
  if (rig::on_device && transport == "mpi" && plenum::detail::wants_gpu_direct({})) {
    expect(comm.describe().find("buffers are in GPU memory") != std::string::npos, comm.describe());
  }
  const int rank = comm.rank();
  MPI_Send(&rank, 1, MPI_INT, rank ^ 1, 0, MPI_COMM_WORLD);
  MPI_Wait(&own, MPI_STATUS_IGNORE);
  expect(mine == (rank ^ 1), "the user's own message");
  MPI_Win_free(&window);
}

auto& host_of(communicator& comm) { return plenum::detail::access::host_side(comm); }

void check_ranks() {
  const int me = rank_in(MPI_COMM_WORLD);
  MPI_Comm node = MPI_COMM_NULL;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
  expect(join("aaaa").local_rank() == rank_in(node), "the rank within the node");
  MPI_Comm_free(&node);

  MPI_Comm reversed = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, me % 2, -me, &reversed);
  communicator half = join("abcd", reversed);
  MPI_Comm_free(&reversed);
  expect(half.rank() == 1 - me / 2 && plenum::all_reduce_value(half, me) == 2 + 2 * (me % 2),
         "the ranks of an MPI communicator that is gone");
}

void check_failures() {
  communicator comm = join("abcd");
  const int me = comm.rank();
  std::vector<float> x(me == 2 ? 409'598 : 409'600);
  expect_outcome(rig::outcome::of([&] { plenum::all_reduce(host_of(comm), x); }),
                 {errc::mismatch, "rank 2 called all_reduce(409598"});

  communicator rest = comm.shrink().split(0, -me);
  expect(plenum::all_reduce_value(rest, me) == 6 && rest.rank() == 3 - me,
         "what a failure has left unread disturbs no descendant");

  expect_outcome(rig::outcome::of([] { plenum::from_mpi<communicator>(MPI_COMM_NULL); }),
                 rig::refusal("intra-communicator"));
  expect_outcome(rig::outcome::of([] {
                   plenum::from_mpi<communicator>(MPI_COMM_WORLD,
                                                  {.network_interface = "nonesuch0"});
                 }),
                 rig::refusal("nonesuch0"));
  using only_mpi = plenum::communicator<plenum::host_space, plenum::transport::mpi>;
  expect_outcome(rig::outcome::of([] { plenum::make_local<only_mpi>(2); }),
                 {errc::invalid_usage, "with from_mpi"});
}

void check_threads(bool are_free) {
  communicator comm = join("abcd");
  std::vector<int> x(100'000, 1);  // The waiting thread would run a small call itself.
  const auto end =
      rig::outcome::of([&] { plenum::all_reduce(host_of(comm), x, plenum::async).wait(); });
  if (are_free || rig::on_device) {
    return expect(!end.code && x == std::vector(x.size(), 4), end.message);
  }
  expect_outcome(end, {errc::invalid_usage, "needs MPI_THREAD_MULTIPLE"});
}

/// MPI keeps a message of this size until its receive, and no thread may be left to see to that.
void check_late_receiver() {
  communicator comm = join("abcd");
  std::vector<int> x(8000, comm.rank());
  for (int i = 0; i < 20; ++i) {
    if (comm.rank() % 2 == 0) {
      plenum::send(host_of(comm), x, comm.rank() + 1);
      continue;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
    plenum::recv(host_of(comm), x, comm.rank() - 1);
  }
  plenum::barrier(host_of(comm));
  expect(x == std::vector(8000, comm.rank() / 2 * 2), "the messages");
}

/// Nor when it has work inside the island, while this thread waits for another island.
void check_background_thread_stays_in_island() {
  communicator comm = join("aabb");
  const int near = comm.rank() ^ 1;
  const int far = comm.rank() ^ 2;
  std::vector<int> sent(15'000, comm.rank());
  std::vector<int> got(sent.size(), -1);
  for (int round = 0; round < 5; ++round) {
    // They overfill the ring, so the rest is left to the background thread.
    for (int i = 0; i < 3; ++i) plenum::send(host_of(comm), sent, near);
    if (comm.rank() >= 2) std::this_thread::sleep_for(std::chrono::milliseconds(20));
    plenum::send_recv(host_of(comm), sent, far, got, far);
    expect(got == std::vector(sent.size(), far), "the message from the other island");
    for (int i = 0; i < 3; ++i) plenum::recv(host_of(comm), got, near);
    expect(got == std::vector(sent.size(), near), "the messages from this island");
  }
}

void check_device_support() {
  const plenum::mpi_device_support found = plenum::detect_mpi_device_support();
  expect(found.reason.starts_with("MPIX_Query_cuda_support says") &&
             found.takes_device_pointers == (MPIX_Query_cuda_support() != 0),
         found.reason);
  // NOLINTNEXTLINE(concurrency-mt-unsafe)
  setenv("PLENUM_MPI_DEVICE_POINTERS", found.takes_device_pointers ? "0" : " 1\r", 1);
  expect(plenum::detect_mpi_device_support().takes_device_pointers != found.takes_device_pointers,
         "the override");

  // Nothing is posted here, so the memory need not be on a GPU.
  communicator comm = join("abcd");
  plenum::detail::rank_state& host = *plenum::detail::access::state(host_of(comm));
  plenum::detail::host_rendezvous world(host);
  plenum::detail::network links(world, host.island(), {1, 2});
  plenum::region memory = plenum::detail::allocate_host(8, plenum::detail::sharing_scope::process);
  memory.device = 0;
  using owner = plenum::detail::network::owner;
  const bool may_take = links.transport_name() == "mpi" && !found.takes_device_pointers;
  expect(links.register_memory(memory, owner::library) == may_take, "the transport heeds it");
  expect(!links.register_memory(memory, owner::program), "but never for the program's memory");
  unsetenv("PLENUM_MPI_DEVICE_POINTERS");  // NOLINT(concurrency-mt-unsafe)
}

void check_all(int wanted_level) {
  expect_outcome(rig::outcome::of([] { plenum::from_mpi<communicator>(MPI_COMM_WORLD); }),
                 rig::refusal("MPI is not running"));
  int level = MPI_THREAD_SINGLE;
  MPI_Init_thread(nullptr, nullptr, wanted_level, &level);
  const bool are_free = level == MPI_THREAD_MULTIPLE;
  expect(level == wanted_level, "the thread level");

  check_device_support();
  check_conformance(are_free ? "abcd" : "abba", are_free || !rig::on_device ? "mpi" : "tcp");
  check_ranks();
  check_failures();
  check_threads(are_free);
  check_late_receiver();
  check_background_thread_stays_in_island();

  communicator last = join("abcd");
  MPI_Finalize();
  if (rig::on_device && !are_free) return;
  expect_outcome(rig::outcome::of([&] { plenum::barrier(host_of(last)); }),
                 {errc::invalid_usage, "MPI has ended"});
}

}  // namespace

TEST_CASE("plenum runs over an MPI that any thread may call", "[multiple]") {
  CHECK_NOTHROW(check_all(MPI_THREAD_MULTIPLE));
}

TEST_CASE("plenum runs over an MPI that one thread may call", "[funneled]") {
  CHECK_NOTHROW(check_all(MPI_THREAD_FUNNELED));
}

}  // namespace mpi_tests
