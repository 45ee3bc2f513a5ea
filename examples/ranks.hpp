#pragma once

#include <plenum/plenum.hpp>

#include <atomic>
#include <exception>
#include <iostream>

/// Runs `body(comm)` on the processes of a launcher's job, or else on four threads, and returns the
/// program's exit status. The body returns whether its result is right.
template <class Comm>
int run_ranks(bool (*body)(Comm&)) try {
  auto job = plenum::from_environment<Comm>();
  if (job.size() > 1) return body(job) ? 0 : 1;

  std::atomic<int> failures = 0;
  plenum::spawn<Comm>(4, [&](Comm& comm) { failures += body(comm) ? 0 : 1; });
  return failures;
} catch (const std::exception& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
