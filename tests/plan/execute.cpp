#include "plan/corpus.hpp"
#include "plan/own_plans.hpp"
#include "support/rank_tools.hpp"

#if defined(__CUDACC__)
#include <plenum/plan/plan.cuh>
#else
#include <plenum/plan/plan.hpp>
#endif

#if __has_include(<cuda_fp16.h>)
#include <cuda_fp16.h>
#endif

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <random>
#include <string>
#include <thread>
#include <vector>

namespace execute_tests {

using namespace std::chrono_literals;
using fold = plenum::detail::plan_fold;
using plenum::errc;
using rig::bytes;
using rig::expect;
using rig::failure;
using rig::outcome;
using rig::refusal;
using rig::whole;

/// Twelve bytes, which divide no plan's alignment.
struct triple {
  explicit triple(int value = 0) {
    for (int i = 0; i < 3; ++i) parts[i] = (2 * i - 1) * value;
  }
  PLENUM_HOST_DEVICE friend triple operator+(triple a, const triple& b) {
    for (int i = 0; i < 3; ++i) a.parts[i] += b.parts[i];
    return a;
  }
  int parts[3];
};

/// An element type. Its values are small whole numbers, which every type adds exactly.
struct element {
  std::size_t size;
  void (*encode)(std::byte*, int);
  void (*execute)(rig::rank_tools&, const plenum::plan&, std::span<std::byte>,
                  std::span<std::byte>);

  template <class T, class Through = T>
  static element of() {
    return {sizeof(T),
            [](std::byte* to, int value) {
              plenum::detail::store_as(to, T(static_cast<Through>(value)));
            },
            [](rig::rank_tools& mine, const plenum::plan& plan, std::span<std::byte> in,
               std::span<std::byte> out) {
              CALL(mine, execute, plan,
                   std::span(reinterpret_cast<const T*>(in.data()), in.size() / sizeof(T)),
                   std::span(reinterpret_cast<T*>(out.data()), out.size() / sizeof(T)));
            }};
  }
};

/// One rank's buffers for one call, and what they should hold after it.
class trial {
 public:
  struct setting {
    std::size_t count;  ///< Of a block.
    element type = element::of<int>();
    fold by = fold::sum;
    bool in_buffer = false;
  };

  trial(rig::rank_tools& mine, const plenum::plan& plan, const setting& asked, unsigned seed)
      : mine_(mine), plan_(plan), asked_(asked), seed_(seed) {
    const std::string& name = plan.collective();
    const std::size_t block = asked.count * asked.type.size;
    const std::size_t input = (name == "reducescatter" || name == "alltoall" ? ranks() : 1) * block;
    const std::size_t output = (name == "allgather" || name == "alltoall" ? ranks() : 1) * block;
    const std::size_t inner =
        input == output ? 0 : static_cast<std::size_t>(mine.comm.rank()) * block;
    // One element in front keeps the buffers from being aligned any better.
    const std::size_t front = asked.in_buffer ? 0 : asked.type.size;
    input_at_ = front + (plan.in_place() && input < output ? inner : 0);
    const std::size_t within_input = input > output ? inner : 0;
    output_at_ = front + (plan.in_place() ? within_input : input);
    input_ = input;
    output_ = output;

    image_ = bytes(front + input + output + 64, rig::memory::poison);
    encode(input_of(mine.comm.rank(), input / asked.type.size), input_at_);
    memory_ = mine.copy_of(image_, asked.in_buffer);
  }

  void run() const {
    asked_.type.execute(mine_, plan_, {memory_.get() + input_at_, input_},
                        {memory_.get() + output_at_, output_});
  }

  /// A plan names neither the root nor the senders, so any other rank will do.
  bool is_right() {
    bytes found(image_.size());
    rig::transfer(found.data(), memory_.get(), found.size());
    if (plan_.in_place()) std::copy_n(found.data() + input_at_, input_, image_.data() + input_at_);
    for (int sender = 0; sender < plan_.ranks(); ++sender) {
      if (plan_.collective() == "sendrecv" && sender == mine_.comm.rank()) continue;
      encode(expected(sender), output_at_);
      if (found == image_) return true;
      if (plan_.collective() != "sendrecv") break;
    }
    return false;
  }

 private:
  std::size_t ranks() const { return static_cast<std::size_t>(plan_.ranks()); }

  std::vector<int> input_of(int rank, std::size_t count) const {
    std::minstd_rand random(seed_ * 100 + static_cast<unsigned>(rank) + 1);
    std::vector<int> values(count);
    for (int& next : values) next = static_cast<int>(random() % 199) - 99;
    return values;
  }

  void encode(const std::vector<int>& values, std::size_t at) {
    for (const int next : values) {
      asked_.type.encode(image_.data() + std::exchange(at, at + asked_.type.size), next);
    }
  }

  std::vector<int> expected(int sender) const {
    const std::string& name = plan_.collective();
    const std::size_t count = asked_.count;
    if (name == "broadcast" || name == "sendrecv") return input_of(sender, count);
    const bool has_blocks = name == "reducescatter" || name == "alltoall";
    const std::size_t first = has_blocks ? static_cast<std::size_t>(mine_.comm.rank()) * count : 0;
    std::vector<int> all;
    for (int rank = 0; rank < plan_.ranks(); ++rank) {
      const std::vector<int> theirs = input_of(rank, first + count);
      for (std::size_t i = 0; i < count; ++i) {
        const int next = theirs[first + i];
        if (rank == 0 || name == "allgather" || name == "alltoall") {
          all.push_back(next);
        } else if (asked_.by == fold::sum) {
          all[i] += next;
        } else {
          all[i] = asked_.by == fold::min ? std::min(all[i], next) : std::max(all[i], next);
        }
      }
    }
    return all;
  }

  rig::rank_tools& mine_;
  const plenum::plan& plan_;
  setting asked_;
  unsigned seed_;
  std::size_t input_at_, output_at_, input_, output_;
  bytes image_;
  std::shared_ptr<std::byte> memory_;
};

/// Three calls back to back.
void check_plan(rig::rank_tools& mine, const plenum::plan& plan, const trial::setting& asked) {
  std::vector<trial> calls;
  calls.reserve(3);
  for (unsigned seed = 0; seed < 3; ++seed) calls.emplace_back(mine, plan, asked, seed);
  for (const trial& next : calls) next.run();
  mine.finish();
  for (trial& next : calls) {
    expect(next.is_right(), plenum::detail::concat(plan.name(), " on ", asked.count,
                                                   " elements of ", asked.type.size, " bytes"));
  }
}

void check_sizes(rig::rank_tools& mine, const std::vector<plenum::plan>& plans) {
  for (const plenum::plan& plan : plans) {
    // 2,520 is divided by any chunks here, and the last size outgrows the plan's memory.
    for (const std::size_t count : {2520U, 0U, 1U, 1001U, 2520 + rig::effort(20'160U)}) {
      check_plan(mine, plan, {count});
    }
    check_plan(mine, plan, {.count = 2520, .in_buffer = true});
    check_plan(mine, plan, {777, element::of<triple, int>()});
  }
}

TEST_CASE("plans give the right results on odd numbers of ranks, wherever these are") {
  const rig::layout where = GENERATE(from_range(rig::layouts(
      {"a0 a0 a0", "a0 a1 a2"}, {"a0 a0 a0 a0 a0", "a0 a1 a0", "a0 b1 c2", "a0 b1 a2 a0 b1"})));
  CAPTURE(where);
  CHECK(rig::all_succeeded(where.run([&](rig::rank_tools& mine) {
    check_sizes(mine, own_plans::over_ports(mine.comm.size()));
    if (where.is_one_host()) check_sizes(mine, own_plans::over_memory(mine.comm.size()));
  })));
}

TEST_CASE("plans reduce by min and max, and on bytes at any address") {
  CHECK(rig::all_succeeded(rig::layout{"a0 a0 a0"}.run([&](rig::rank_tools& mine) {
    const std::pair<fold, own_plans::builder::operation> all[] = {
        {fold::min, plenum::minimum}, {fold::max, plenum::maximum}, {fold::sum, plenum::sum}};
    for (const auto& [by, op] : all) {
      for (const auto& plan :
           {own_plans::direct_all_reduce(3, op), own_plans::packet_all_reduce(3, op)}) {
        check_plan(mine, plan, {2520, element::of<int>(), by});
        check_plan(mine, plan, {4800, element::of<std::int8_t>(), by});
      }
    }
  })));
}

TEST_CASE("packets outlive the wrap of their epoch") {
  CHECK(rig::all_succeeded(rig::layout{"a0 a0"}.run([&](rig::rank_tools& mine) {
    using namespace plenum::detail;
    const plenum::plan plan = own_plans::packet_all_reduce(2, plenum::sum);
    check_plan(mine, plan, {5000});
    // Two small calls take the epoch round, and then it comes to those of these packets again.
    const plan_job& job = plan_workspaces::of(*access::state(mine.comm))
                              .find({program_of(plan)->digest, 16, 1})
                              ->job();
    const packet epochs[] = {0xffff'fffe, 0xffff'fffe};
    rig::transfer(job.epochs, epochs, sizeof(epochs));
    plenum::barrier(access::host_side(mine.comm));
    std::vector<trial> calls;
    calls.reserve(5);
    for (unsigned i = 0; i < 5; ++i) {
      calls.emplace_back(mine, plan, trial::setting{i < 2 ? 8U : 5000U}, i + 7);
    }
    for (const trial& next : calls) {
      if (mine.comm.rank() == 1) std::this_thread::sleep_for(5ms);
      next.run();
    }
    mine.finish();
    expect(std::ranges::all_of(calls, &trial::is_right), "no stale packet is taken");
  })));
}

TEST_CASE("a call that does not suit its plan is refused, and changes nothing") {
  const auto ends = rig::layout{"a0 b1"}.run([&](rig::rank_tools& mine) {
    const auto memory = mine.copy_of(bytes(4096), false);
    const auto refuses = [&](const plenum::plan& plan, std::span<std::byte> in,
                             std::span<std::byte> out, std::string_view text,
                             element type = element::of<int>()) {
      const outcome end = outcome::of([&] { type.execute(mine, plan, in, out); });
      expect(end == refusal(text), end.message);
    };
    const std::span all(memory.get(), 4096);
    const plenum::plan scatter = own_plans::port_reduce_scatter(2);
    refuses({}, all, all, "the plan is empty");
    refuses(own_plans::port_reduce_scatter(3), all, all,
            "ports: gpus: the plan is for 3 ranks, but the communicator has 2");
    refuses(own_plans::switch_all_reduce(2), all, all,
            "switch: gpus[0]: it loads or stores the memory of rank 1");
    refuses(scatter, all.first(64), all.last(64), "the input has 16 elements and the output 16");
    refuses(scatter, all.first(128), all.first(64), "ports: inplace: the plan is not in place");
    refuses(own_plans::port_packet_all_gather(2), all.first(64), all.last(128),
            "of the output as the input");

    using builder = plenum::plan_builder;
    builder bounded(
        {.collective = "mine", .ranks = 2, .min_message_size = 32, .max_message_size = 96});
    bounded.add_block(0).reduce({builder::input(0, 0), builder::input(0, 0)},
                                {builder::output(0, 0)}, plenum::minimum);
    refuses(bounded.build(), all.first(16), all.last(16),
            "min_message_size: the plan is for 32 to 96 bytes, not 16");
    refuses(bounded.build(), all.first(112), all.last(112), "max_message_size");
    refuses(bounded.build(), all.first(36), all.last(36), "cannot be padded");
    refuses(bounded.build(), all.first(48), all.last(48), "give the type operator<",
            element::of<triple, int>());
    check_plan(mine, scatter, {100});
  });
  CHECK(rig::all_succeeded(ends));
}

TEST_CASE(
    "ranks with different plans or sizes get a mismatch, at a first call and at a later one") {
  const rig::layout where{GENERATE("a0 a0", "a0 b1")};
  const bool is_warm = GENERATE(false, true);
  CAPTURE(where, is_warm);
  for (const outcome& end : where.run([&](rig::rank_tools& mine) {
         const plenum::plan plan = own_plans::port_packet_all_gather(2);
         if (is_warm) check_plan(mine, plan, {100});
         const bool is_odd = mine.comm.rank() == 1;
         check_plan(mine, is_odd && !is_warm ? own_plans::pooled_send_recv(2) : plan,
                    {is_odd && is_warm ? 50U : 100U});
       })) {
    CHECK(end == failure{errc::mismatch, "execute(100 x int32, a plan with digest"});
  }
}

TEST_CASE("a plan that deadlocks ends by the timeout, or by an abort") {
  const bool aborts = GENERATE(false, true);
  plenum::plan_builder made({.ranks = 2, .in_place = true});
  const auto link = made.add_link(0, 1);
  for (const int rank : {0, 1}) {
    made.add_block(rank)
        .wait(link)
        .copy(plenum::plan_builder::input(rank, 0), plenum::plan_builder::input(1 - rank, 0))
        .signal(link);
  }
  const plenum::plan plan = made.build();
  for (const outcome& end : rig::layout{"a0 a0"}.run([&](rig::rank_tools& mine) {
         const trial call(mine, plan, {64}, 0);
         plenum::barrier(plenum::detail::access::host_side(mine.comm));
         if (!aborts) mine.comm.set_timeout(500ms);
         const std::jthread other([&] {
           std::this_thread::sleep_for(300ms);
           if (aborts) mine.comm.abort();
         });
         call.run();
         mine.finish();
       })) {
    CHECK(end ==
          failure{aborts ? errc::aborted : errc::timeout, aborts ? "aborted" : "waited 0.5 s"});
  }
}

TEST_CASE("one thread runs a plan on all ranks in a group, or later") {
  const auto ends = rig::run_processes({0}, [](int /*rank*/, rig::common& /*shared*/) {
    const plenum::plan plan = own_plans::direct_all_reduce(3, plenum::sum);
    for (const rig::way& way : rig::ways()) {
      rig::team ranks(3, way.options);
      std::vector<rig::array<int>> x = rig::numbered(ranks, 1200);
      const auto issue = [&](rig::member& mine) { CALL(mine, execute, plan, x[mine.index()]); };
      plenum::group([&] { std::for_each(ranks.begin(), ranks.end(), issue); });
      for (const rig::member& mine : ranks) mine.finish();
      expect(rig::all_are(x, 6), "a group's first call makes the plan's memory");
#if defined(__CUDACC__)
      ranks.each([&](rig::member& mine) {
        using plenum::detail::check;
        cudaGraph_t graph = nullptr;
        cudaGraphExec_t program = nullptr;
        check(cudaStreamBeginCapture(mine.stream.get(), cudaStreamCaptureModeThreadLocal),
              "capture");
        issue(mine);
        check(cudaStreamEndCapture(mine.stream.get(), &graph), "capture");
        check(cudaGraphInstantiate(&program, graph), "instantiate");
        check(cudaGraphUpload(program, mine.stream.get()), "upload");
        mine.finish();
        plenum::barrier(mine.comm.host());
        for (int i = 0; i < 2; ++i) check(cudaGraphLaunch(program, mine.stream.get()), "launch");
        mine.finish();
        plenum::barrier(mine.comm.host());
        check(cudaGraphExecDestroy(program), "destroy");
        check(cudaGraphDestroy(graph), "destroy");
      });
#else
      ranks.each([&](rig::member& mine) {
        const plenum::request first = plenum::execute(mine.comm, plan, x[mine.index()], plenum::async);
        const plenum::request second = plenum::execute(mine.comm, plan, x[mine.index()], plenum::async);
        expect(second.wait().bytes == std::size_t{4} * 400 * sizeof(int), "the bytes of peers");
      });
#endif
      expect(rig::all_are(x, 54), "two more calls");
    }
  });
  CHECK(rig::all_succeeded(ends));
}

TEST_CASE("every plan of the corpus gives the right result", "[.corpus]") {
  const std::filesystem::path file = GENERATE(from_range(corpus()));
  const plenum::plan plan = plenum::plan::load(file);
  const auto& program = *plenum::detail::program_of(plan);
  const bool needs_mapping =
      std::ranges::any_of(program.programs, [](const auto& rank) { return !rank.mapped.empty(); });
  const bool has_two_nodes = file.string().find("2node") != std::string::npos ||
                             file.stem().string().starts_with("default_");

  std::vector<std::string> places(3);
  for (int rank = 0; rank < plan.ranks(); ++rank) {
    const int host = needs_mapping ? 2 * rank / plan.ranks() : rank;
    places[0] += "a0 ";
    places[1] += plenum::detail::concat("a", rank, " ");
    places[2] += plenum::detail::concat(std::string(1, static_cast<char>('a' + host)), host, " ");
  }
  if (needs_mapping && !has_two_nodes) places.pop_back();
  if (rig::on_device && plan.ranks() > 2) {
    places.erase(places.begin() + 1);  // each would start CUDA
  }
  for (const std::string& where : places) {
    CAPTURE(file, where);
    const auto ends = rig::layout{where}.run([&](rig::rank_tools& mine) {
      check_plan(mine, plan, {4096});
      check_plan(mine, plan, {.count = 16'384, .in_buffer = true});
      check_plan(mine, plan, {1001, element::of<triple, int>()});
      if (plan.to_string().find("\"pipeline\"") != std::string::npos) {
        check_plan(mine, plan, {700'000});
      }
#if __has_include(<cuda_fp16.h>)
      if (plan.ranks() == 2 && plan.collective() == "allreduce") {
        check_plan(mine, plan,
                   {.count = 1 << 19, .type = element::of<__half, float>(), .in_buffer = true});
      }
#endif
    });
    CHECK(rig::all_succeeded(ends));
  }
}

}  // namespace execute_tests
