#include "support/catch.hpp"
#include "support/outcome.hpp"
#include "support/variable.hpp"

#include <plenum/detail/bootstrap/pmi.hpp>
#include <plenum/plenum.hpp>

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <string>
#include <string_view>

namespace pmi_tests {

using namespace plenum::detail;

namespace {

constexpr std::string_view greeting =
    "cmd=response_to_init pmi_version=1 rc=0\ncmd=my_kvsname kvsname=kvs_7\n";

/// A socket of a launcher that has already sent `replies`.
struct scripted_launcher {
  int ends[2] = {};

  explicit scripted_launcher(const std::string& replies) {
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    REQUIRE(write(ends[0], replies.data(), replies.size()) == std::ssize(replies));
  }
  scripted_launcher(const scripted_launcher&) = delete;
  scripted_launcher& operator=(const scripted_launcher&) = delete;
  ~scripted_launcher() {
    for (const int end : ends) close(end);
  }

  /// How joining ends for rank 1 of two, in this process.
  rig::outcome join() const {
    const rig::variable set[] = {
        {"PMI_RANK", "1"}, {"PMI_SIZE", "2"}, {"PMI_FD", std::to_string(ends[1])}};
    return rig::outcome::of([] {
      plenum::from_environment<plenum::host_communicator>(
          {.timeout = std::chrono::milliseconds(50), .network_interface = "lo"});
    });
  }

  /// Whether it ends as `expected` in a child, to which this process is the launcher.
  bool child_fails_with(const rig::failure& expected) const {
    const pid_t child = fork();
    if (child == 0) _exit(join() == expected ? 0 : 1);
    int status = -1;
    waitpid(child, &status, 0);
    return status == 0;
  }
};

}  // namespace

TEST_CASE("a field of PMI is found by its whole name") {
  CHECK(pmi_field("cmd=get_result  src=3 rc=0 value=a=b", "rc") == "0");
  CHECK(pmi_field("cmd=get_result rc=0 value=a=b", "value") == "a=b");
  CHECK(pmi_field("cmd=get_result values=a", "value").empty());
}

TEST_CASE("a launcher that does not help gives an error that says why") {
  const auto fails = [](const std::string& replies, plenum::errc code, const char* message) {
    return scripted_launcher(replies).child_fails_with({code, message});
  };
  using enum plenum::errc;
  CHECK(fails("cmd=response_to_init rc=-1\n", unreachable, "refused \"init\"; set PLENUM_ROOT"));
  CHECK(fails(std::string(5000, 'x'), unreachable, "endless line; set PLENUM_ROOT"));
  CHECK(fails(std::string(greeting), timeout, "some rank did not join within 0.05 s"));
  CHECK(fails(concat(greeting, "cmd=barrier_out\ncmd=get_result rc=0 value=x\n"), invalid_argument,
              "damaged"));
  // Nothing can listen on port 0.
  CHECK(fails(concat(greeting, "cmd=barrier_out\ncmd=get_result rc=0 value=1,2,3,0,127.0.0.1\n"),
              unreachable, "at any of 127.0.0.1:0; set PLENUM_INTERFACE"));
}

TEST_CASE("a socket of the program's own that has taken PMI_FD's number is left alone") {
  const scripted_launcher own("");
  CHECK(own.join() == rig::failure{plenum::errc::unreachable, "PMI_FD is closed"});
  char sent = 0;
  CHECK(recv(own.ends[0], &sent, 1, MSG_DONTWAIT) == -1);
}

}  // namespace pmi_tests
