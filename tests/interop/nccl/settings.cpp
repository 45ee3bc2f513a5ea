#include "interop/nccl/rig.hpp"
#include "support/variable.hpp"

#include <unistd.h>

#include <chrono>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>
#include <string_view>
#include <thread>

namespace nccl_settings_tests {

using namespace std::chrono_literals;
using nccl_rig::set;
using plenum::detail::concat;
using rig::expect;
namespace nccl = plenum::detail::nccl;

TEST_CASE("NCCL_SOCKET_IFNAME lists prefixes or names, to use or to avoid") {
  const auto [list, admitted] =
      GENERATE(table<std::string, std::string>({{"eth", "eth0 eth10 eth1 "},
                                                {"=eth1", "eth1 "},
                                                {"=eth0,lo", "eth0 lo "},
                                                {"ib, lo,", "ib0 lo "},
                                                {"^eth,lo", "ib0 docker0 "},
                                                {"^=eth1,docker0", "eth0 eth10 ib0 lo "},
                                                {"^", "eth0 eth10 eth1 ib0 docker0 lo "},
                                                {",", ""}}));
  std::string found;
  for (const char* name : {"eth0", "eth10", "eth1", "ib0", "docker0", "lo"}) {
    if (nccl::admits(list, name)) found += concat(name, " ");
  }
  CAPTURE(list);
  CHECK(found == admitted);
}

TEST_CASE("an interface is found by its prefix, or the message lists those there are") {
  CHECK(nccl::interface_for("absent,lo") == "lo");
  CHECK(nccl::interface_for("").empty());
  CHECK(rig::outcome::of([] { nccl::interface_for("=l"); }) == rig::refusal(" lo (127.0.0.1)"));
}

TEST_CASE("NCCL_P2P_LEVEL is a name or one of NCCL's numbers, and NCCL_P2P_DISABLE overrides it") {
  using plenum::gpu_path;
  const auto limit = [](const char* level, const char* disabled = "") {
    const rig::variable first("NCCL_P2P_LEVEL", level);
    const rig::variable second("NCCL_P2P_DISABLE", disabled);
    return nccl::options_from_environment().peer_access_limit;
  };
  CHECK(limit("") == gpu_path::pxb);
  CHECK(limit("nvl", "0") == gpu_path::nvl);
  CHECK(limit("0") == gpu_path::loc);
  CHECK(limit("1") == gpu_path::pix);
  CHECK(limit("\"3\"") == gpu_path::phb);
  CHECK(limit("5") == gpu_path::sys);
  CHECK(limit("SYS", "1") == gpu_path::loc);
  CHECK(rig::outcome::of([&] { limit("far"); }) == rig::refusal("NCCL_P2P_LEVEL is"));
  CHECK(rig::outcome::of([&] { limit("", "maybe"); }) == rig::refusal("NCCL_P2P_DISABLE is"));
}

TEST_CASE("NCCL_MAX_CTAS and NCCL_MIN_CTAS count blocks") {
  const rig::variable most("NCCL_MAX_CTAS", " 6\r");
  const rig::variable least("NCCL_MIN_CTAS", "4");
  CHECK(nccl::configuration::of(nullptr, {.max_blocks = 9}).max_blocks == 6);
  CHECK(nccl::options_from_environment().min_blocks == 4);
  const rig::variable wrong("NCCL_MIN_CTAS", GENERATE("-1", "4x", "99999999999"));
  CHECK(rig::outcome::of(nccl::options_from_environment) == rig::refusal("NCCL_MIN_CTAS is"));
}

TEST_CASE("the timeout is a number of seconds") {
  CHECK(nccl::timeout_for("") == 30min);
  CHECK(nccl::timeout_for("0.25") == 250ms);
  CHECK(nccl::timeout_for("90 s") == 90s);
  CHECK(nccl::timeout_for("inf") == std::chrono::duration<double>::max());
  for (const char* text : {"0", "-1", "nan", "5m", "500ms", "s", "1e999"}) {
    CHECK(rig::outcome::of([&] { nccl::timeout_for(text); }) ==
          rig::refusal("PLENUM_NCCL_TIMEOUT is"));
  }
}

TEST_CASE("each level of NCCL_DEBUG adds to the one before") {
  const auto [word, shown] = GENERATE(table<std::string, std::size_t>(
      {{"", 0}, {"NONE", 0}, {"VERSION", 1}, {"warn\r", 2}, {"INFO", 3}, {"Trace", 4}}));
  CAPTURE(word);
  CHECK(nccl_rig::alone([word = word, shown = shown] {
    const std::string stem = std::filesystem::temp_directory_path() / "plenum-log-";
    set("NCCL_DEBUG", word);
    set("NCCL_DEBUG_FILE", stem + "%p%%");
    ncclResetDebugInit();
    ncclComm_t comm = nullptr;
    SUCCEEDS(ncclCommInitAll(&comm, 1, nullptr));
    nccl_rig::expect_members(comm, 0, {0});
    GIVES(ncclInvalidUsage, "device API", ncclDevCommCreate());
    SUCCEEDS(ncclCommDestroy(comm));

    const std::string path = concat(stem, getpid(), "%");
    const std::string text = (std::ostringstream() << std::ifstream(path).rdbuf()).str();
    std::filesystem::remove(path);
    std::size_t level = 0;
    for (const char* line : {"NCCL version 2.27.7+plenum\n", " NCCL WARN plenum does not offer",
                             " NCCL INFO ", " NCCL INFO rank 0: all_gather of 1 x int32\n"}) {
      expect((text.find(line) != std::string::npos) == (level++ < shown),
             concat(line, " in ", text));
    }
  }));
}

TEST_CASE("with NCCL_COMM_ID, ranks need no common id") {
  CHECK(rig::all_succeeded(nccl_rig::run({0, 1}, [](int rank, rig::common& shared) {
    namespace asio = plenum::detail::asio;
    if (rank == 0) {
      asio::io_context context;
      const asio::ip::tcp::acceptor any_port(context, {asio::ip::address_v4::loopback(), 0});
      shared.counters[0] = any_port.local_endpoint().port();
    }
    if (rank == 0) shared.counters[1] = 1;
    rig::await(shared.counters[1], 1);
    ncclUniqueId id;
    ncclComm_t comm = nullptr;
    set("NCCL_COMM_ID", "127.0.0.1");
    SUCCEEDS(ncclGetUniqueId(&id));
    GIVES(ncclInvalidArgument, "NCCL_COMM_ID is", ncclCommInitRank(&comm, 2, id, rank));
    set("NCCL_COMM_ID", concat("127.0.0.1:", shared.counters[0].load()));
    GIVES(ncclInvalidArgument, "set PLENUM_SECRET", ncclCommInitRank(&comm, 2, id, rank));
    set("PLENUM_SECRET", "ours");
    SUCCEEDS(ncclCommInitRank(&comm, 2, id, rank));
    nccl_rig::expect_members(comm, rank, {0, 1});
    SUCCEEDS(ncclCommDestroy(comm));
  })));
}

TEST_CASE("a thread reads its own last error first, and then the process's") {
  const auto says = [](std::string_view text) {
    return std::string_view(ncclGetLastError(nullptr)).find(text) != std::string_view::npos;
  };
  int ranks = 0;
  REQUIRE(ncclCommCount(nullptr, &ranks) == ncclInvalidArgument);
  std::thread([] { ncclGroupEnd(); }).join();
  CHECK(says("communicator is null"));
  CHECK(says("group"));
}

}  // namespace nccl_settings_tests
