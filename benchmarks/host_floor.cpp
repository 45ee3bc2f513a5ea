// The least that the host can spend on an all-reduce: every thread reads and writes its message
// once, in memory of its own. The variants are `loop` and `memcpy`.

#include "job.hpp"

#include <cstddef>
#include <cstring>
#include <thread>
#include <vector>

namespace {

void* copy_by_loop(void* to, const void* from, std::size_t bytes) noexcept {
  constexpr std::size_t line = 64;
  std::size_t done = 0;
  for (; done + line <= bytes; done += line) {
    std::memcpy(static_cast<char*>(to) + done, static_cast<const char*>(from) + done, line);
    asm volatile("" ::: "memory");  // or the loop would become a memcpy again
  }
  std::memcpy(static_cast<char*>(to) + done, static_cast<const char*>(from) + done, bytes - done);
  return to;
}

void copy_on_one_thread(const bench::job& given, int rank, bench::starting_line& all_ranks) {
  const auto copy = given.variant == "memcpy" ? std::memcpy : copy_by_loop;
  for (const std::size_t bytes : given.sizes) {
    const std::vector<char> in(bytes, 1);
    std::vector<char> out(bytes);
    const int calls = given.calls_for(bytes, std::size_t{1} << 27, 5000);
    const double time = bench::median_microseconds(all_ranks, [&] {
      for (int i = 0; i < calls; ++i) {
        copy(out.data(), in.data(), bytes);
        asm volatile("" ::"r"(out.data()) : "memory");  // keeps every copy
      }
    });
    if (rank == 0) given.report("all_reduce", "blocking", bytes, time / calls, 0);
  }
}

void run(const bench::job& given) {
  bench::starting_line all_ranks(given.ranks);
  std::vector<std::jthread> threads(static_cast<std::size_t>(given.ranks));
  for (int rank = 0; std::jthread& thread : threads) {
    thread = std::jthread([&, mine = rank++] { copy_on_one_thread(given, mine, all_ranks); });
  }
}

}  // namespace

int main(int argc, char** argv) { return bench::work(argc, argv, run); }
