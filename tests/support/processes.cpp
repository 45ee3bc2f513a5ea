#include "support/catch.hpp"
#include "support/processes.hpp"

#include <plenum/detail/util/deadline.hpp>
#include <plenum/detail/util/serialized_error.hpp>

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <set>
#include <stdexcept>
#include <string>
#include <thread>

namespace rig {
namespace {

using plenum::detail::serialized_error;

struct blackboard {
  common shared;
  serialized_error ends[64];
};

std::chrono::steady_clock::duration slowest{};

/// How many threads, descriptors and shared mappings the process has.
std::array<std::ptrdiff_t, 3> belongings() {
  const auto entries = [](const char* folder) {
    return std::distance(std::filesystem::directory_iterator(folder), {});
  };
  std::array<std::ptrdiff_t, 3> counts{entries("/proc/self/task"), entries("/proc/self/fd")};
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    counts[2] += line.find("memfd:plenum") != std::string::npos ? 1 : 0;
  }
  return counts;
}

thread_local std::array<std::ptrdiff_t, 3> first_belongings;

void run_rank(const std::function<void()>& body, serialized_error& end, bool is_alone) {
  try {
    if (is_alone) first_belongings = belongings();
    body();
  } catch (const plenum::error& failure) {
    end.write(failure);
  } catch (const std::exception& failure) {
    end.write(plenum::error(plenum::errc::system, failure.what()));
  }
}

}  // namespace

std::vector<outcome> run_processes(const std::vector<int>& processes,
                                   const std::function<void(int, common&)>& body) {
  void* const pages =
      mmap(nullptr, sizeof(blackboard), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  auto& status_block = *static_cast<blackboard*>(pages);
  std::fflush(nullptr);
  std::map<int, pid_t> children;
  for (const int process : std::set(processes.begin(), processes.end())) {
    children[process] = fork();
    if (children[process] != 0) continue;
    for (const int signal : {SIGSEGV, SIGABRT, SIGTERM}) {
      std::signal(signal, SIG_DFL);  // Catch2's would report twice
    }
    alarm(120);
    // CUDA's start takes longer with every hardware queue, and processes start one at a time.
    if (processes.size() > 1 && std::ranges::count(processes, process) == 1) {
      unsetenv("CUDA_DEVICE_MAX_CONNECTIONS");  // NOLINT(concurrency-mt-unsafe)
    }
    std::vector<std::thread> threads;
    for (int rank = 0; const int home : processes) {
      if (home == process) {
        threads.emplace_back([&, rank] {
          run_rank([&] { body(rank, status_block.shared); }, status_block.ends[rank],
                   std::ranges::count(processes, process) == 1);
        });
      }
      ++rank;
    }
    for (std::thread& thread : threads) thread.join();
    _exit(0);
  }

  std::map<int, int> statuses;
  for (const auto& [process, child] : children) waitpid(child, &statuses[process], 0);
  std::vector<outcome> outcomes;
  outcomes.reserve(processes.size());
  for (const serialized_error* end = status_block.ends; const int process : processes) {
    outcomes.push_back(outcome::of([&] {
      const int status = statuses[process];
      if (status != 0) {
        throw plenum::error(
            plenum::errc::system,
            plenum::detail::concat(WIFSIGNALED(status) ? "killed " : "exit status ", status));
      }
      if (end->code != plenum::errc{}) throw end->read();
    }));
    ++end;
  }
  if (status_block.shared.noticed != 0) {
    slowest = std::max(slowest,
                       decltype(slowest)(status_block.shared.noticed - status_block.shared.struck));
  }
  munmap(pages, sizeof(blackboard));
  return outcomes;
}

std::chrono::duration<double> longest_delay() { return slowest; }

void expect_nothing_left() {
  expect(plenum::detail::poll_until(plenum::detail::after(std::chrono::seconds(10)),
                                    [] { return belongings() == first_belongings; }),
         "no thread, descriptor or shared memory is left");
}

void expect(bool holds, std::string_view what) {
  if (!holds) throw std::runtime_error("expected: " + std::string(what));
}

void await(const std::atomic<int>& counter, int value) {
  expect(plenum::detail::poll_until(plenum::detail::after(std::chrono::seconds(60)),
                                    [&] { return counter >= value; }),
         "the other ranks get on");
}

bool all_succeeded(const std::vector<outcome>& outcomes) {
  bool all = true;
  for (int rank = 0; const outcome& end : outcomes) {
    if (end.code) UNSCOPED_INFO("rank " << rank << ": " << end);
    all = all && !end.code;
    ++rank;
  }
  return all;
}

}  // namespace rig
