#include "support/catch.hpp"
#include "support/processes.hpp"
#include "support/tls.hpp"

#include <plenum/detail/socket/openssl.hpp>

#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstddef>
#include <thread>
#include <vector>

namespace openssl_tests {

using namespace std::chrono_literals;
using namespace plenum::detail;
using rig::expect;

TEST_CASE("fork waits for a thread that is in OpenSSL, and both sides can then encrypt") {
  CHECK(rig::all_succeeded(rig::run_processes({0}, [](int /*rank*/, rig::common& /*shared*/) {
    std::atomic<int> stage = 0;
    const std::jthread holder([&] {
      const openssl_guard guard;
      stage = 1;
      std::this_thread::sleep_for(100ms);
      stage = 2;
    });
    rig::await(stage, 1);
    const pid_t child = fork();
    if (child == 0) _exit(stage == 2 && rig::tls_pair().handshake() ? 0 : 1);
    int status = -1;
    waitpid(child, &status, 0);
    expect(status == 0 && rig::tls_pair().handshake(), "handshakes on both sides");
  })));
}

TEST_CASE("a session that outlives OpenSSL's clean-up fails, and touches nothing") {
  CHECK(rig::all_succeeded(rig::run_processes({0}, [](int /*rank*/, rig::common& /*shared*/) {
    rig::tls_pair ends;
    expect(ends.handshake(), "a handshake");
    // OpenSSL 4 has no clean-up at `exit`, and so no way to announce one.
    void* const library = dlopen("libssl.so.3", RTLD_NOW | RTLD_NOLOAD);
    library == nullptr ? openssl_guard::before_clean_up()
                       : reinterpret_cast<void (*)()>(dlsym(library, "OPENSSL_cleanup"))();
    const rig::failure too_late{plenum::errc::peer_lost, "is exiting"};
    const std::vector<std::byte> data(1);
    expect(rig::outcome::of([&] { ends.client.encrypt(data, ends.to_server); }) == too_late &&
               rig::outcome::of([] { rig::tls_pair(); }) == too_late,
           "errors");
  })));
}

}  // namespace openssl_tests
