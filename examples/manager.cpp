// A manager hands out ranges of numbers, and its workers send back the primes in each. Whoever
// answers first gets the next range. It needs no GPU and no CUDA.

#include "ranks.hpp"

#include <plenum/plenum.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <iostream>
#include <vector>

namespace {

constexpr int manager = 0;
constexpr int limit = 200'000;
constexpr int range_length = 5'000;

constexpr plenum::tag work{1};
constexpr plenum::tag stop{2};

bool is_prime(int number) {
  for (int factor = 2; factor * factor <= number; ++factor) {
    if (number % factor == 0) return false;
  }
  return number > 1;
}

void run_worker(plenum::host_communicator& comm) {
  std::array<int, 1> first{};
  while (plenum::recv(comm, first, manager, plenum::any_tag).tag != stop.value) {
    std::vector<int> primes;
    for (int number = first[0]; number < first[0] + range_length; ++number) {
      if (is_prime(number)) primes.push_back(number);
    }
    plenum::send(comm, primes, manager);
  }
}

std::vector<int> run_manager(plenum::host_communicator& comm) {
  int next = 0;
  int busy = 0;
  const auto assign = [&](int worker) {
    const bool has_work = next < limit;
    plenum::send(comm, std::array{next}, worker, has_work ? work : stop);
    next += range_length;
    busy += has_work ? 1 : 0;
  };
  for (int worker = 1; worker < comm.size(); ++worker) assign(worker);

  std::vector<int> all;
  for (std::vector<int> answer; busy > 0; --busy) {
    assign(plenum::recv(comm, plenum::resize(answer), plenum::any_source).peer);
    all.insert(all.end(), answer.begin(), answer.end());
  }
  std::ranges::sort(all);
  return all;
}

std::vector<int> primes_by_sieve() {
  std::vector<bool> is_multiple(limit);
  std::vector<int> primes;
  for (std::size_t number = 2; number < limit; ++number) {
    if (is_multiple[number]) continue;
    primes.push_back(static_cast<int>(number));
    for (std::size_t next = 2 * number; next < limit; next += number) is_multiple[next] = true;
  }
  return primes;
}

bool find_and_check(plenum::host_communicator& comm) {
  if (comm.rank() != manager) {
    run_worker(comm);
    return true;
  }
  const std::vector<int> primes = run_manager(comm);
  const bool right = primes == primes_by_sieve();
  std::cout << comm.size() - 1 << " workers found " << primes.size() << " primes, "
            << (right ? "rightly\n" : "wrongly\n");
  return right;
}

}  // namespace

int main() { return run_ranks(find_and_check); }
