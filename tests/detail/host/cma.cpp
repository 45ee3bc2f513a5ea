#include "support/catch.hpp"
#include "support/job.hpp"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstddef>
#include <fstream>
#include <iterator>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

namespace reading {
namespace {

using communicator =
    plenum::communicator<plenum::host_space, plenum::transport::p2p, plenum::transport::ipc>;

constexpr std::size_t count = 1 << 18;

/// The steps that a broadcast of private memory took: 2 if peers read it directly, and more if it
/// was staged.
std::size_t broadcast_steps(communicator& comm) {
  std::vector<int> sent(count);
  std::iota(sent.begin(), sent.end(), 7);
  std::vector<int> received(count, -1);
  const std::size_t steps = plenum::broadcast(comm, sent, received, 1).steps;
  rig::expect(received == sent, "the right result");
  return steps;
}

/// The same for a gather in which the first rank has only `few` elements.
std::size_t gather_steps(communicator& comm, std::size_t few) {
  std::vector<int> whole(few + count);
  std::iota(whole.begin(), whole.end(), 7);
  const std::span all(std::as_const(whole));
  std::vector<int> received(whole.size(), -1);
  const auto mine = comm.rank() == 0 ? all.first(few) : all.last(count);
  const std::size_t steps = plenum::all_gather_v(comm, mine, received, {few, count}).steps;
  rig::expect(received == whole, "the right result");
  return steps;
}

void forbid_reading() {
  sock_filter rules[] = {{BPF_LD | BPF_W | BPF_ABS, 0, 0, offsetof(seccomp_data, nr)},
                         {BPF_JMP | BPF_JEQ | BPF_K, 0, 1, SYS_process_vm_readv},
                         {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_KILL_PROCESS},
                         {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ALLOW}};
  const sock_fprog filter{std::size(rules), rules};
  rig::expect(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
                  prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0,
              "a seccomp filter");
}

/// Two processes, of which rank 1 calls `prepare` on its options first.
std::vector<rig::outcome> run(void (*prepare)(plenum::options&), void (*body)(communicator&)) {
  return rig::run_processes({0, 1}, [&](int rank, rig::common& shared) {
    prctl(PR_SET_PTRACER, getppid());  // fails where there is no Yama to ask
    plenum::options options = rig::job_options();
    if (rank == 1) prepare(options);
    communicator comm(rig::id_of(rank, shared), rank, 2, options);
    body(comm);
  });
}

void expect_staging(communicator& comm) { rig::expect(broadcast_steps(comm) > 2, "staging"); }

}  // namespace
}  // namespace reading

TEST_CASE("no rank reads another's private memory if one has peer access off") {
  const auto disable = [](plenum::options& options) { options.peer_access = false; };
  CHECK(rig::all_succeeded(reading::run(disable, reading::expect_staging)));
}

TEST_CASE("a rank that seccomp would kill for reading a peer does not try") {
  const auto confine = [](plenum::options& /*options*/) { reading::forbid_reading(); };
  CHECK(rig::all_succeeded(reading::run(confine, reading::expect_staging)));
}

TEST_CASE("private memory is read directly, and a page that cannot be read is an error",
          "[.apart]") {
  int yama_scope = 0;
  std::ifstream("/proc/sys/kernel/yama/ptrace_scope") >> yama_scope;
  if (yama_scope > 1 || prctl(PR_GET_SECCOMP) != 0) _exit(77);
  const auto body = [](reading::communicator& comm) {
    rig::expect(reading::broadcast_steps(comm) == 2, "fetching");
    for (const std::size_t few : {0U, 100U, 5000U}) {
      rig::expect(reading::gather_steps(comm, few) == 2, "fetching beside a short block");
    }
    constexpr std::size_t bytes = 1 << 20;
    auto* const memory = static_cast<std::byte*>(
        mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    if (comm.rank() == 0) {
      plenum::recv(comm, std::span(memory, bytes), 1);
    } else {
      rig::expect(mprotect(memory + bytes / 2, bytes / 2, PROT_NONE) == 0, "a hole");
      plenum::send(comm, std::span(memory, bytes), 0);
    }
  };
  for (const rig::outcome& end : reading::run([](plenum::options& /*options*/) {}, body)) {
    CHECK(end == rig::failure{plenum::errc::system,
                              "rank 0 cannot read the memory of rank 1 (Bad address)"});
  }
}
