#include "support/catch.hpp"

#include <plenum/detail/util/lease_lock.hpp>

#include <chrono>
#include <optional>
#include <thread>

namespace lease_lock_tests {

using plenum::detail::lease_lock;

TEST_CASE("a lease lock is free again after its holder") {
  lease_lock::state shared = 0;
  {
    const lease_lock held(shared);
    CHECK(shared % 2 == 1);
  }
  CHECK(shared % 2 == 0);
}

TEST_CASE("a holder that blocks loses the lock after its lease, and cannot free the next one's") {
  lease_lock::state shared = 0;
  std::optional<lease_lock> blocked(shared);
  std::optional<lease_lock> next;
  const auto began = std::chrono::steady_clock::now();
  std::jthread([&] { next.emplace(shared); }).join();
  CHECK(std::chrono::steady_clock::now() - began >= lease_lock::lease);
  blocked.reset();
  CHECK(shared % 2 == 1);
  next.reset();
  CHECK(shared % 2 == 0);
}

}  // namespace lease_lock_tests
