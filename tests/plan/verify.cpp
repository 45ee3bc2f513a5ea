#include "plan/corpus.hpp"
#include "plan/own_plans.hpp"
#include "support/catch.hpp"
#include "support/outcome.hpp"

#include <plenum/plan/verify.hpp>

#include <filesystem>
#include <functional>
#include <set>
#include <string>
#include <string_view>

namespace verify_tests {

using builder = plenum::plan_builder;
using own_plans::block;
using plenum::plan_fault;

/// Verifies a plan of two ranks, each with one block that `body(builder, block, link, rank, peer)`
/// fills.
plenum::plan_report diagnose(
    plenum::plan_options top,
    const std::function<void(builder&, block&, builder::link, int, int)>& body,
    builder::over way = builder::over::memory) {
  top.ranks = 2;
  builder made(top);
  own_plans::clique both(made, 2, way);
  for (const int rank : {0, 1}) body(made, both[rank], both.links[{0, 1}], rank, 1 - rank);
  return plenum::verify(made.build());
}

void check_fault(const plenum::plan_report& report, plan_fault fault, std::string_view text) {
  CAPTURE(report.message, text);
  CHECK(report.fault == fault);
  CHECK(report.message.find(text) != std::string::npos);
}

const plenum::plan_options swap{.collective = "sendrecv"};

TEST_CASE("sound plans are accepted") {
  const int ranks = GENERATE(2, 5);
  std::vector<plenum::plan> plans = own_plans::over_memory(ranks);
  std::ranges::copy(own_plans::over_ports(ranks), std::back_inserter(plans));
  plans.push_back(own_plans::packet_all_reduce(ranks, plenum::maximum));
  for (const plenum::plan& plan : plans) {
    check_fault(plenum::verify(plan), plan_fault::none, "it computes " + plan.collective());
  }
  check_fault(diagnose({.collective = "mine"}, [](auto&&...) {}), plan_fault::none,
              "its result is not checked");
}

TEST_CASE("a race names both operations") {
  check_fault(diagnose(swap,
                       [](builder&, block& mine, auto link, int rank, int peer) {
                         mine.signal(link).copy(builder::input(rank, 0), builder::scratch(peer, 0));
                         mine.wait(link).copy(builder::scratch(rank, 0), builder::output(rank, 0));
                       }),
              plan_fault::race,
              "gpus[0].threadblocks[0].ops[3] (put) and gpus[1].threadblocks[0].ops[7] (copy) "
              "conflict: the first writes scratch chunk 0 of rank 1");
  check_fault(diagnose(swap,
                       [](builder&, block& mine, auto link, int rank, int peer) {
                         mine.signal(link).wait(link).copy(builder::input(peer, 0),
                                                           builder::output(rank, 0));
                       }),
              plan_fault::race,
              "the start of rank 1's call and, in another call, gpus[0].threadblocks[0].ops[5] "
              "(get) conflict: the first writes input chunk 0 of rank 1");
  check_fault(diagnose({.collective = "mine", .input_chunks = 3, .output_chunks = 3},
                       [](builder&, block& mine, auto, int rank, int) {
                         mine.copy(builder::output(rank, 0, 2), builder::output(rank, 1, 2));
                       }),
              plan_fault::race, "its own operands overlap");
}

TEST_CASE("a port reads its source until it is flushed") {
  const bool flushes = GENERATE(false, true);
  check_fault(diagnose(
                  swap,
                  [&](builder&, block& mine, auto link, int rank, int peer) {
                    mine.put(link, builder::input(rank, 0), builder::output(peer, 0)).signal(link);
                    if (flushes) mine.flush(link);
                    mine.copy(builder::scratch(rank, 0), builder::input(rank, 0)).wait(link);
                  },
                  builder::over::port),
              flushes ? plan_fault::none : plan_fault::race,
              flushes ? "sendrecv" : "the first reads input chunk 0 of rank 0");
}

TEST_CASE("a packet does not make earlier writes visible, and is written once a call") {
  check_fault(diagnose(swap,
                       [](builder&, block& mine, auto, int rank, int peer) {
                         mine.copy(builder::input(rank, 0), builder::output(peer, 0));
                         mine.copy(builder::input(rank, 0), builder::packets(peer, 0));
                         mine.copy(builder::packets(rank, 0), builder::scratch(rank, 1));
                       }),
              plan_fault::race, "use a signal");
  check_fault(diagnose(swap,
                       [](builder&, block& mine, auto, int rank, int) {
                         mine.copy(builder::input(rank, 0), builder::packets(rank, 0));
                         mine.copy(builder::output(rank, 0), builder::packets(rank, 0));
                       }),
              plan_fault::race, "under one flag");
}

TEST_CASE("a fault that needs a large message is found") {
  const plenum::plan_report report = plenum::verify(own_plans::pooled_send_recv(2, false));
  check_fault(
      report, plan_fault::race,
      "the first writes scratch chunk 16383 of rank 0, and nothing orders the second after it");
  CHECK(report.sizes.back() > 4096);
}

TEST_CASE("pipelines whose pass counts agree only at some sizes are found") {
  builder made({.collective = "mine"});
  const builder::semaphore ready = made.add_semaphore(0);
  made.add_block(0).pipeline(1040, 1, [&](block& each) { each.release(ready); });
  made.add_block(0).pipeline(1024, 1, [&](block& each) { each.acquire(ready); });
  check_fault(plenum::verify(made.build()), plan_fault::deadlock,
              "at 1040 bytes, nothing ends the wait of gpus[0].threadblocks[1]");
}

TEST_CASE("a sendrecv must give each rank the input of another") {
  check_fault(
      diagnose(swap, [](builder&, block& mine, auto, int rank,
                        int) { mine.copy(builder::input(rank, 0), builder::output(rank, 0)); }),
      plan_fault::wrong_result, "of rank 0, but sendrecv gives input chunk 0 of rank 1");
}

TEST_CASE("unordered signals or waits are a race, unless one block takes the signals in a row") {
  const int shape = GENERATE(0, 1, 2);
  const auto report = diagnose({.collective = "mine", .output_chunks = 2}, [&](builder& made,
                                                                               block& mine, auto,
                                                                               int rank, int) {
    const builder::semaphore done = made.add_semaphore(rank);
    for (const int i : {0, 1}) {
      made.add_block(rank).copy(builder::input(rank, 0), builder::scratch(rank, i)).release(done);
    }
    mine.acquire(done);
    if (shape == 1) mine.copy(builder::scratch(rank, 0), builder::output(rank, 0));
    (shape == 2 ? made.add_block(rank) : mine).acquire(done);
    if (shape != 2) mine.copy(builder::scratch(rank, 1), builder::output(rank, 1));
  });
  constexpr const char* texts[] = {"no race", "either may end the wait that is meant for the other",
                                   "either may take what is meant for the other"};
  check_fault(report, shape == 0 ? plan_fault::none : plan_fault::race, texts[shape]);

  check_fault(diagnose({.collective = "mine"},
                       [](builder& made, block&, auto, int rank, int) {
                         for (int i = 0; i < 4; ++i) made.add_block(rank).barrier(0, 2);
                       }),
              plan_fault::race, "either may fill the barrier");
}

TEST_CASE("a deadlock names the waits") {
  check_fault(diagnose(swap, [](builder&, block& mine, auto link, int,
                                int) { mine.wait(link).signal(link); }),
              plan_fault::deadlock,
              "gpus[0].threadblocks[0].ops[1] (wait), gpus[1].threadblocks[0].ops[1] (wait)");
  check_fault(diagnose(swap, [](builder&, block& mine, auto, int, int) { mine.barrier(0, 2); }),
              plan_fault::deadlock, "(barrier)");
  check_fault(
      diagnose({.collective = "mine"}, [](builder& made, block& mine, auto, int rank,
                                          int) { mine.acquire(made.add_semaphore(rank, 100)); }),
      plan_fault::deadlock, "acquired more often");
}

TEST_CASE("a wrong result names the chunk and its last writer") {
  const auto reduce = [](int terms, builder::operation second) {
    return diagnose({}, [=](builder&, block& mine, auto link, int rank, int peer) {
      std::vector from{builder::input(rank, 0)};
      from.resize(static_cast<std::size_t>(terms), builder::input(peer, 0));
      mine.reduce(from, {builder::output(rank, 0)}, rank == 0 ? plenum::sum : second)
          .signal(link)
          .wait(link);
    });
  };
  check_fault(reduce(2, plenum::sum), plan_fault::none, "allreduce");
  check_fault(reduce(1, plenum::sum), plan_fault::wrong_result,
              "output chunk 0 of rank 1 ends as input chunk 0 of rank 1, but allreduce gives "
              "sum(input chunk 0 of rank 0, input chunk 0 of rank 1); "
              "gpus[1].threadblocks[0].ops[1] (re) wrote it last");
  check_fault(reduce(3, plenum::sum), plan_fault::wrong_result, "no reduction of the inputs");
  check_fault(reduce(2, plenum::minimum), plan_fault::wrong_result, "but allreduce gives min(");
  check_fault(diagnose({.collective = "broadcast"},
                       [](builder&, block& mine, auto, int rank, int) {
                         mine.copy(builder::input(rank, 0), builder::output(rank, 0));
                       }),
              plan_fault::wrong_result, "but broadcast gives input chunk 0 of rank 0");
}

TEST_CASE("a plan that is too long to verify is rejected") {
  const plenum::plan plan = own_plans::pooled_send_recv(2);
  CHECK(rig::outcome::of([&] {
          plenum::detail::verify_within(*plenum::detail::program_of(plan), 10'000);
        }) == rig::refusal("too long to verify"));
}

TEST_CASE("a collective is checked however it is spelt") {
  const auto idle = [](auto&&...) {};
  for (const char* name : {"AllReduce", "all_reduce", "ALL-REDUCE", "All Reduce"}) {
    check_fault(diagnose({.collective = name}, idle), plan_fault::wrong_result,
                "but allreduce gives");
  }
  check_fault(diagnose({.collective = "AllGather"}, idle), plan_fault::wrong_result,
              "do not suit allgather");
}

TEST_CASE("a short plan with very many blocks is rejected before it takes much memory") {
  builder made({.ranks = 8});
  for (int i = 0; i < 8 * 1024; ++i) made.add_block(i % 8);
  const plenum::plan plan = made.build();
  CHECK(rig::outcome::of([&] { static_cast<void>(plenum::verify(plan)); }) ==
        rig::refusal("too large to verify in 71 MiB"));
}

TEST_CASE("the corpus verifies within the limits, and only one of its plans races", "[.corpus]") {
  CHECK(!corpus().empty());
  for (const std::filesystem::path& file : corpus()) {
    const plenum::plan_report report = plenum::verify(plenum::plan::load(file));
    if (file.stem() == "default_reducescatter_8r") {
      // Two of its blocks write one chunk, and only a packet orders them.
      check_fault(report, plan_fault::race,
                  "at 128 bytes, gpus[3].threadblocks[6].ops[0] (recpkt) and "
                  "gpus[3].threadblocks[0].ops[1] (upkt) conflict: the first writes input chunk 3 "
                  "of rank 3, and a packet or a flush does not show that to the second");
    } else {
      check_fault(report, plan_fault::none, "it computes");
    }
  }
}

TEST_CASE("each known-bad plan has its own fault", "[.corpus]") {
  const std::vector<std::filesystem::path> files = corpus("known-bad");
  REQUIRE(!files.empty());
  std::set unchecked(files.begin(), files.end());
  const auto load = [&](const char* name) {
    const std::filesystem::path file = files.front().parent_path() / name;
    unchecked.erase(file);
    return plenum::plan::load(file);
  };
  const auto check_rejected = [&](const char* name, const std::string& text) {
    CHECK(rig::outcome::of([&] { load(name); }) == rig::refusal(name + (": " + text)));
  };

  check_rejected("legacy_sendrecv.json",
                 "gpus[0]: \"inputChunks\" is of the dialect of MSCCL++ 0.7");
  check_rejected(
      "unfused_glre.json",
      "gpus[0].threadblocks[0].ops[0].name: \"glre\" is no operation of a finished plan");
  check_rejected("upstream_allreduce_pipeline.json",
                 "gpus[0].channels[0]: \"buffer_type\" is missing");

  // Above 64 MiB the producer wraps around the scratch pool, and nothing holds it back.
  check_fault(plenum::verify(load("allreduce_pipeline_2r.json")), plan_fault::race,
              "at 136314912 bytes, gpus[0].threadblocks[1].ops[0].ops[2] (glres) and "
              "gpus[0].threadblocks[0].ops[0].ops[0] (copy) conflict: the first writes scratch "
              "chunk 0 of rank 0, and nothing orders the second after it");
  // A block signals the peer without a barrier with the other block of its group.
  check_fault(plenum::verify(load("upstream_reduce_tbg.json")), plan_fault::race,
              "at 64 bytes, gpus[1].threadblocks[1].ops[0] (copy) and "
              "gpus[0].threadblocks[0].ops[7] (get) conflict: the first writes scratch chunk 1 of "
              "rank 1, and nothing orders the second after it");

  for (const std::filesystem::path& file : unchecked) FAIL_CHECK("no fault is listed for " << file);
}

}  // namespace verify_tests
