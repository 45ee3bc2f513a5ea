// Four processes fit a line by gradient descent. One is killed midway, and the others continue.

#include <plenum/plenum.hpp>

#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cmath>
#include <csignal>
#include <exception>
#include <iostream>

namespace {

constexpr int workers = 4;
constexpr int samples = 1000;
constexpr int steps = 400;

struct model {
  int step = 0;
  double slope = 0;
  double offset = 0;
};

/// The samples lie on y = 3 x - 1, and are divided among the current ranks.
void descend(plenum::host_communicator& comm, model& fit) {
  std::array<double, 2> gradient{};
  for (int sample = comm.rank(); sample < samples; sample += comm.size()) {
    const double x = 2.0 * sample / samples - 1;
    const double miss = fit.slope * x + fit.offset - (3 * x - 1);
    gradient[0] += miss * x / samples;
    gradient[1] += miss / samples;
  }
  plenum::all_reduce(comm, gradient);
  fit = {fit.step + 1, fit.slope - 0.2 * gradient[0], fit.offset - 0.2 * gradient[1]};
}

bool train(plenum::host_communicator comm) {
  const bool is_doomed = comm.rank() == 0;
  const auto later = [](const model& a, const model& b) { return a.step < b.step ? b : a; };
  model fit;
  for (bool is_done = false; !is_done;) {
    try {
      // A call that fails on some ranks may have succeeded on others, which are then a step ahead.
      fit = plenum::all_reduce_value(comm, fit, later);
      while (fit.step < steps) {
        if (is_doomed && fit.step == steps / 2) raise(SIGKILL);
        descend(comm, fit);
      }
      is_done = true;
    } catch (const plenum::error& failure) {
      if (failure.code() != plenum::errc::peer_lost) throw;
      comm = comm.shrink();
      if (comm.rank() == 0) std::cout << "step " << fit.step << ": " << failure.what() << '\n';
    }
  }
  if (comm.rank() == 0) {
    std::cout << comm.size() << " ranks found slope " << fit.slope << ", offset " << fit.offset
              << '\n';
  }
  return comm.size() == workers - 1 && std::hypot(fit.slope - 3, fit.offset + 1) < 1e-6;
}

/// Rank 0 makes the id, and writes a copy for every rank into a pipe.
int work(int rank, const std::array<int, 2>& pipe_ends) try {
  plenum::unique_id id;
  if (rank == 0) id = plenum::unique_id::create({.network_interface = "lo"});
  for (int copy = 0; rank == 0 && copy < workers; ++copy) {
    if (write(pipe_ends[1], &id, sizeof(id)) < 0) return 1;
  }
  close(pipe_ends[1]);
  if (read(pipe_ends[0], &id, sizeof(id)) <= 0) return 1;
  return train({id, rank, workers}) ? 0 : 1;
} catch (const std::exception& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}

}  // namespace

int main() {
  std::array<int, 2> pipe_ends{};
  if (pipe(pipe_ends.data()) != 0) return 1;
  for (int rank = 0; rank < workers; ++rank) {
    if (fork() == 0) return work(rank, pipe_ends);
  }
  close(pipe_ends[1]);
  int finished = 0;
  for (int status = 0; wait(&status) > 0;) finished += status == 0 ? 1 : 0;
  return finished == workers - 1 ? 0 : 1;
}
