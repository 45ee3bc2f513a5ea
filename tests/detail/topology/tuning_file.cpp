#include "support/catch.hpp"
#include "support/job.hpp"

#include <plenum/detail/topology/tuning_file.hpp>

#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <string>
#include <string_view>
#include <vector>

namespace tuning_file_tests {

using plenum::algorithm;
using plenum::detail::fabric;
using plenum::detail::tuning_file;
using plenum::detail::tuning_for;
using rig::refusal;

rig::outcome reading(std::string_view text) {
  return rig::outcome::of([&] { tuning_file::parse(text, "t.txt"); });
}

/// Makes `PLENUM_TUNING` name a file with `text`, for the rest of this process.
void tune(const std::string& text) {
  const int file = memfd_create("tuning", 0);
  rig::expect(write(file, text.data(), text.size()) == std::ssize(text), "the file is written");
  // NOLINTNEXTLINE(concurrency-mt-unsafe)
  setenv("PLENUM_TUNING", ("/proc/self/fd/" + std::to_string(file)).c_str(), 1);
}

// Every later release must read this as it stands.
constexpr std::string_view version_1 =
    "# made by benchmarks/run --tune\n"
    "version = 1\n"
    "gpu_links.8.packet_limit = 65536\n"
    "gpu_links.8.packet_lane_bytes = 512\n"
    "shared_gpu.2.direct_lane_bytes = 2097152\n"
    "host.3.packet_limit = 0\n"
    "network.round_bytes = 4096\n";

TEST_CASE("a tuning file changes the values that it names, and no others") {
  const tuning_file read = tuning_file::parse(version_1, "t.txt");
  auto expected = tuning_for(fabric::gpu_links, 8);
  expected.packet_limit = 65536;
  expected.packet_lane_bytes = 512;
  CHECK(read.for_island(fabric::gpu_links, 8) == expected);
  CHECK(read.for_island(fabric::gpu_links, 7) == tuning_for(fabric::gpu_links, 7));
  CHECK(read.for_island(fabric::shared_gpu, 8) == tuning_for(fabric::shared_gpu, 8));
  CHECK(read.for_island(fabric::shared_gpu, 2).direct_lane_bytes == 2 << 20);
  CHECK(read.for_island(fabric::host, 3).packet_limit == 0);
  CHECK(read.round_bytes() == 4096);
}

TEST_CASE("a tuning file reads the same however it was typed or saved") {
  const tuning_file typed = tuning_file::parse(
      "\xEF\xBB\xBFVersion=1\r\n\r\n\tnetwork.round_bytes =4k # in 5 "
      "\u00B5s\r\nHOST.3.packet_limit= "
      "0\r"
      "shared_gpu.2.direct_lane_bytes = 2 MiB  \ngpu_links.8.packet_lane_bytes = 512 B\n"
      "gpu_links.8.packet_limit = 64KB",
      "t.txt");
  CHECK(typed.fingerprint() == tuning_file::parse(version_1, "t.txt").fingerprint());
  CHECK(typed.fingerprint() != tuning_file().fingerprint());
}

TEST_CASE("a bad tuning file is rejected with its line number") {
  CHECK(reading("") == refusal("t.txt: a tuning file begins with \"version = 1\""));
  CHECK(reading("host.2.packet_limit = 8") == refusal("t.txt:1: \"host.2.packet_limit = 8\": a"));
  CHECK(reading("\r\nversion = 2") == refusal("t.txt:2: \"version = 2\": this plenum reads"));
  CHECK(reading("version = \"1\"") == refusal("write a bare number"));
  CHECK(reading("version =\u00A01 # caf\u00E9") == refusal("perhaps a no-break space"));
  CHECK(reading({"\xFF\xFEv\0", 4}) == refusal("save it as UTF-8"));
  CHECK(reading(std::string(70'000, '\n')) == refusal("at most 64 KiB"));

  const auto with = [](const std::string& line) { return reading("version = 1\n" + line); };
  for (const std::string key :
       {"host.packet_limit", "host.0.packet_limit", "gpu.2.packet_limit", "host.2001.packet_limit",
        "host.2.direct_lane_bytes", "version", ""}) {
    CHECK(with(key + " = 64") == refusal("a key is"));
  }
  for (const std::string value :
       {"", "-1", "63", "1.5K", "65,536", "k", "1025M", "64 bits", "99999999999999999999"}) {
    CHECK(with("gpu_links.2.direct_lane_bytes = " + value) == refusal("from 64 to 1024M"));
  }
  CHECK(with("network.round_bytes") == refusal("write a key, \"=\" and a value"));
  CHECK(with("network.round_bytes = 1\nnetwork.round_bytes = 1") == refusal("t.txt:3:"));
}

TEST_CASE("PLENUM_TUNING steers calls within an island and between islands") {
  CHECK(rig::all_succeeded(rig::run_processes({0}, [](int /*rank*/, rig::common& /*shared*/) {
    const auto require = []<class Transport>(Transport* /*tag*/, algorithm expected) {
      using communicator = plenum::communicator<plenum::host_space, Transport>;
      plenum::spawn<communicator>(4, [&](communicator& comm) {
        std::vector<int> x(2000, comm.rank());
        rig::expect(plenum::all_reduce(comm, x).algorithm == expected, "the tuning is heeded");
        rig::expect(x == std::vector<int>(2000, 6), "the sum is right");
      });
    };
    plenum::transport::p2p* const within = nullptr;
    plenum::transport::tcp* const between = nullptr;
    require(within, algorithm::direct);
    require(between, algorithm::recursive_doubling);
    tune("version = 1\nhost.4.packet_limit = 8000\nnetwork.round_bytes = 1");
    require(within, algorithm::packets);
    require(between, algorithm::halving_doubling);
  })));
}

TEST_CASE("ranks must hold the same tuning, and be able to read it") {
  for (const rig::outcome& end : rig::run_processes({0, 1}, [](int rank, rig::common& shared) {
         tune("version = 1\nnetwork.round_bytes = " + std::to_string(rank + 1));
         plenum::host_communicator(rig::id_of(rank, shared), rank, 2, rig::job_options());
       })) {
    CHECK(end == rig::failure{plenum::errc::mismatch, "ranks 0 and 1 differ in their tuning"});
  }
  for (const char* path : {"no such file", "/"}) {
    CHECK(rig::run_processes({0}, [&](int /*rank*/, rig::common& /*shared*/) {
            setenv("PLENUM_TUNING", path, 1);  // NOLINT(concurrency-mt-unsafe)
            plenum::make_local<plenum::host_communicator>(2);
          })[0] == refusal("cannot read PLENUM_TUNING's file " + std::string(path)));
  }
}

}  // namespace tuning_file_tests
