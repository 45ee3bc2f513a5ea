#include "support/catch.hpp"
#include "support/outcome.hpp"

#include <plenum/core.hpp>

#include <array>
#include <string_view>

using plenum::transport::endpoint;
using plenum::transport::p2p;

namespace {

struct renamed : p2p {
  static constexpr std::string_view name = "renamed";
};

struct nowhere : p2p {
  static constexpr std::string_view name = "nowhere";
  static bool reaches(const endpoint& /*a*/, const endpoint& /*b*/) { return false; }
};

template <class... Transports>
std::string_view transport_used() {
  using communicator = plenum::communicator<plenum::host_space, Transports...>;
  std::string_view used;
  plenum::spawn<communicator>(2, [&](communicator& comm) {
    std::array x{comm.rank() + 1};
    const plenum::stats done = plenum::all_reduce(comm, x);
    if (comm.rank() == 0) used = x[0] == 3 ? done.transport : "a wrong sum";
  });
  return used;
}

}  // namespace

static_assert(plenum::mapping_transport<p2p> && !plenum::mapping_transport<endpoint>);

TEST_CASE("ranks talk through the first transport that reaches") {
  CHECK(transport_used<renamed, p2p>() == "renamed");
  CHECK(transport_used<nowhere, p2p, renamed>() == "p2p");
}

TEST_CASE("ranks that no transport connects are an error") {
  CHECK(rig::outcome::of(transport_used<nowhere>) ==
        rig::failure{plenum::errc::unreachable, "no transport"});
}
