#include "support/catch.hpp"
#include "support/job.hpp"

#include <plenum/channel/channel.hpp>
#include <plenum/detail/trace/clock_sync.hpp>
#include <plenum/detail/trace/timeline.hpp>

#include <nlohmann/json.hpp>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <string>
#include <thread>
#include <vector>

// NOLINTBEGIN(concurrency-mt-unsafe): no other thread runs meanwhile.
namespace timeline_tests {

using namespace std::chrono_literals;
using nlohmann::json;
using plenum::host_communicator;
using rig::refusal;

/// Has the jobs that start while it lives traced.
class trace {
 public:
  explicit trace(const char* events = "") {
    std::ofstream(path_) << "what an earlier run has left";
    setenv("PLENUM_TRACE", (" " + path_ + "\r").c_str(), 1);
    setenv("PLENUM_TRACE_EVENTS", events, 1);
  }
  trace(const trace&) = delete;
  trace& operator=(const trace&) = delete;
  ~trace() {
    unsetenv("PLENUM_TRACE");
    unsetenv("PLENUM_TRACE_EVENTS");
    unlink(path_.c_str());
  }

  /// The events of one phase whose names begin so, by rank.
  std::map<int, std::vector<json>> find(const std::string& phase, const std::string& name) const {
    std::map<int, std::vector<json>> found;
    for (const json& next : json::parse(std::ifstream(path_))) {
      if (next["ph"] != phase || !next["name"].get<std::string>().starts_with(name)) continue;
      found[next["pid"].get<int>() % 65'536].push_back(next);
    }
    return found;
  }

 private:
  std::string path_ =
      std::filesystem::temp_directory_path() / ("plenum trace " + std::to_string(getpid()));
};

struct odd_site {
  static const char* file_name() { return "a \"b\\\n\xff.cpp"; }
  static int line() { return 7; }
};

TEST_CASE(
    "one trace shows the calls, steps and transfers of all ranks, and who kept them waiting") {
  const trace written;
  REQUIRE(rig::all_succeeded(rig::run_job<host_communicator>(
      "a0 a1 b2", rig::job_options(), [](host_communicator& comm, rig::common& /*shared*/) {
        std::vector<float> x(100'000);
        if (comm.rank() == 1) std::this_thread::sleep_for(200ms);
        plenum::all_reduce(comm, x, odd_site{});
        const plenum::channel<char, plenum::host_space> bytes(comm, 12'345);
        const auto link = bytes.view().thread_link(2 - comm.rank());
        if (comm.rank() == 0) link.put_with_signal(0, 0, bytes.size());
        if (comm.rank() == 2) rig::expect(link.wait(), "a signal");
      })));

  auto calls = written.find("X", "all_reduce");
  REQUIRE(calls.size() == 3);
  for (const auto& [rank, mine] : calls) {
    REQUIRE(mine.size() == 1);
    CHECK(mine[0]["args"] == json{{"bytes", 400'000},
                                  {"call", "all_reduce(100000 x float, sum)"},
                                  {"site", "a \"b\\??.cpp:7"}});
    CHECK(mine[0]["ts"].get<double>() + mine[0]["dur"].get<double>() >
          calls[1][0]["ts"].get<double>());
  }
  CHECK(written.find("X", "wait for rank 1").contains(0));
  CHECK(written.find("X", "reduce").contains(2));
  CHECK(written.find("M", "process_name")[2][0]["args"]["name"] == "rank 2 of 3 on b");
  for (const auto& [name, rank] : {std::pair("send", 0), {"receive", 2}}) {
    const std::vector<json> transfers = written.find("b", name)[rank];
    CHECK(transfers.size() == written.find("e", name)[rank].size());
    CHECK(transfers.size() > 3);
    CHECK(std::ranges::count(transfers, json{{"bytes", 12'345}, {"peer", 2 - rank}},
                             [](const json& next) { return next["args"]; }) == 1);
  }
}

TEST_CASE("a trace shows the copy of a small broadcast") {
  const trace written;
  REQUIRE(rig::all_succeeded(rig::run_job<host_communicator>(
      "a0 a1", rig::job_options(), [](host_communicator& comm, rig::common& /*shared*/) {
        std::vector<char> x(100);
        plenum::broadcast(comm, x, 0);
      })));
  const std::vector<json> copies = written.find("X", "copy")[1];
  REQUIRE(copies.size() == 1);
  CHECK(copies[0]["args"]["bytes"] == 100);
}

TEST_CASE(
    "a full buffer says what it dropped, and later communicators add to the file, even at exit") {
  const trace written("10");
  rig::run_processes({0}, [](int /*rank*/, rig::common& /*shared*/) {
    plenum::spawn<host_communicator>(1, [](host_communicator& comm) {
      for (int i = 0; i < 25; ++i) plenum::barrier(comm);
    });
    static std::vector<host_communicator>& kept =
        *new auto(plenum::make_local<host_communicator>(1));
    plenum::barrier(kept[0]);
    std::exit(0);
  });
  CHECK(written.find("X", "barrier")[0].size() == 11);
  CHECK(written.find("i", "dropped 15 events").size() == 1);
}

TEST_CASE("settings that name no file or no number are refused") {
  using plenum::detail::trace_settings;
  for (const char* off : {"Off", "0", "no", "N", "none", "false", "disabled", "\"no\""}) {
    CHECK(trace_settings::parse(off, "x").path.empty());
  }
  CHECK(trace_settings::parse("no.json", "").path == "no.json");
  CHECK(rig::outcome::of([] { trace_settings::parse("yes", ""); }) == refusal("set it to a file"));
  CHECK(rig::outcome::of([] { trace_settings::parse("1", ""); }) == refusal("set it to a file"));
  for (const char* events : {"0", "-1", "1e6", "10000000"}) {
    CHECK(rig::outcome::of([&] { trace_settings::parse("t.json", events); }) ==
          refusal("from 1 to 9999999"));
  }
  CHECK(rig::outcome::of([] { plenum::detail::trace_file("/no such folder/t.json"); }) ==
        refusal("No such file"));
}

TEST_CASE("a rank finds its clock's offset from rank 0's") {
  constexpr std::int64_t hour = 3'600'000'000'000;
  std::int64_t offsets[3] = {1, 1, 1};
  plenum::spawn<host_communicator>(3, [&](host_communicator& comm) {
    using namespace plenum::detail;
    host_rendezvous ranks(*plenum::detail::access::state(comm));
    offsets[comm.rank()] = clock_offset(
        ranks, comm.rank() == 2 ? [] { return timeline::now() + hour; } : timeline::now);
  });
  CHECK((offsets[0] == 0 && offsets[1] == 0));
  CHECK(std::abs(offsets[2] + hour) < hour / 3600);
}

}  // namespace timeline_tests
// NOLINTEND(concurrency-mt-unsafe)
