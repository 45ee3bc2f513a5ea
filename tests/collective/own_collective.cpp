// A collective that the library lacks, defined outside it.

#include "support/catch.hpp"
#include "support/job.hpp"
#include "transport/conformance.hpp"

#include <cstddef>
#include <cstdint>
#include <random>
#include <string>
#include <utility>
#include <vector>

namespace own_collective {

inline constexpr plenum::detail::collective prefix_gather_collective{
    .name = "prefix_gather",
    .pattern = {.splits_output = true, .is_scan = true},
    .between_islands = plenum::detail::pairwise_between_islands};
inline const plenum::detail::collective_name<prefix_gather_collective> prefix_gather_name;

/// Gives rank r the blocks of ranks 0 to r, and leaves the rest of its `out` alone.
template <class Comm, class In, class Out, class... Arguments,
          bool PerThread = PLENUM_PER_THREAD_STREAM>
auto prefix_gather(Comm& comm, In&& in, Out&& out, const Arguments&... arguments) {
  constexpr bool irregular = false;  // a `_v` call would pass true
  return plenum::detail::make_call<prefix_gather_collective, irregular, PerThread>(
      comm, std::forward<In>(in), std::forward<Out>(out), {}, plenum::detail::nothing{},
      arguments...);
}

namespace {

using communicator = plenum::communicator<rig::space, plenum::transport::p2p,
                                          plenum::transport::ipc, plenum::transport::tcp>;
using values = std::vector<std::uint32_t>;
using rig::expect;

constexpr std::uint32_t poison = 0xdeadbeef;

values input_of(int rank, std::size_t count) {
  std::mt19937 random(static_cast<unsigned>(rank) + 1);
  values drawn(count);
  for (std::uint32_t& next : drawn) next = static_cast<std::uint32_t>(random());
  return drawn;
}

/// A copy of `initial` in the communicator's space.
struct held {
  held(communicator& comm, const values& initial)
      : memory(conformance::plain_memory(comm, initial.size() * sizeof(initial[0]))) {
    rig::transfer(memory.memory.get(), initial.data(), memory.size);
  }

  auto span() const {
    return plenum::detail::space_span<std::uint32_t, rig::space>(
        plenum::detail::start_of<std::uint32_t>(memory), memory.size / sizeof(poison));
  }

  plenum::region memory;
};

void finish([[maybe_unused]] const communicator& comm) {
#if defined(__CUDACC__)
  comm.synchronize();
#endif
}

TEST_CASE("a new collective runs on threads, processes and TCP") {
  const std::string places = GENERATE("a0 a0 a0", "a0 a1 a2", "a0 b1 c2", "a0 b2 a1 b3");
  CAPTURE(places);
  const auto body = [](communicator& comm, rig::common& /*shared*/) {
    for (const std::size_t count : {1U, 300U, 70'001U}) {
      values expected;
      for (int rank = 0; rank < comm.size(); ++rank) {
        const values block = rank <= comm.rank() ? input_of(rank, count) : values(count, poison);
        expected.insert(expected.end(), block.begin(), block.end());
      }
      values result(expected.size(), poison);
      const held in(comm, input_of(comm.rank(), count));
      const held out(comm, result);
      prefix_gather(comm, in.span(), out.span());
      finish(comm);
      rig::transfer(result.data(), out.memory.memory.get(), out.memory.size);
      expect(result == expected, "the blocks up to the rank's own arrive, and no others");
    }
  };
  CHECK(rig::all_succeeded(rig::run_job<communicator>(places, rig::job_options(), body)));
}

TEST_CASE("a mismatch names a new collective") {
  const std::string places = GENERATE("a0 a1", "a0 b1");
  CAPTURE(places);
  const auto body = [](communicator& comm, rig::common& /*shared*/) {
    const held in(comm, values(4));
    const held out(comm, values(8));
    comm.rank() == 0 ? prefix_gather(comm, in.span(), out.span())
                     : plenum::all_gather(comm, in.span(), out.span());
    finish(comm);
    plenum::barrier(comm);  // On the host, the first rank of a scan has not waited.
  };
  for (const rig::outcome& rank : rig::run_job<communicator>(places, rig::job_options(), body)) {
    CHECK(rank == rig::failure{plenum::errc::mismatch, "prefix_gather(4 x uint32)"});
  }
}

}  // namespace
}  // namespace own_collective
