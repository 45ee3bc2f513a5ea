// Four processes fit a line by gradient descent. One is killed midway, and the others continue
// without it. It is restarted, and they take it back.

#include <plenum/plenum.hpp>

#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cmath>
#include <csignal>
#include <exception>
#include <iostream>
#include <stdexcept>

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

/// Rank 0 makes the id, and writes `copies` of it into a pipe.
plenum::unique_id publish_id(int pipe_end, int copies) {
  const auto id = plenum::unique_id::create({.network_interface = "lo"});
  for (int copy = 0; copy < copies; ++copy) {
    if (write(pipe_end, &id, sizeof(id)) < 0) throw std::runtime_error("cannot pass on the id");
  }
  return id;
}

plenum::unique_id read_id(int pipe_end) {
  plenum::unique_id id;
  pollfd input{pipe_end, POLLIN, 0};
  if (poll(&input, 1, 60'000) != 1 || read(pipe_end, &id, sizeof(id)) <= 0) {
    throw std::runtime_error("no id has come");
  }
  return id;
}

/// Takes in the restarted worker, which waits for an id at the pipe.
void take_back(plenum::host_communicator& comm, int pipe_end) {
  plenum::unique_id id;
  if (comm.rank() == 0) id = publish_id(pipe_end, 1);
  plenum::broadcast(comm, plenum::host_span(&id, 1), 0);
  comm = comm.grow(id, workers);
}

bool train(plenum::host_communicator comm, int pipe_end, bool is_doomed) {
  const auto later = [](const model& a, const model& b) { return a.step < b.step ? b : a; };
  model fit;
  while (fit.step < steps) {
    try {
      // A call that fails on some ranks may have succeeded on others, which are then a step ahead.
      // A restarted worker gets the model this way too.
      fit = plenum::all_reduce_value(comm, fit, later);
      while (fit.step < (comm.size() < workers ? steps * 3 / 4 : steps)) {
        if (is_doomed && fit.step == steps / 2) raise(SIGKILL);
        descend(comm, fit);
      }
      if (comm.size() < workers) take_back(comm, pipe_end);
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
  return comm.size() == workers && std::hypot(fit.slope - 3, fit.offset + 1) < 1e-6;
}

int work(int rank, const std::array<int, 2>& pipe_ends) try {
  const plenum::unique_id id =
      rank == 0 ? publish_id(pipe_ends[1], workers - 1) : read_id(pipe_ends[0]);
  return train({id, rank, workers}, pipe_ends[1], rank == 0) ? 0 : 1;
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
  int finished = 0;
  for (int status = 0; wait(&status) > 0;) {
    // The survivors move up, so the restarted worker gets the last rank.
    const bool was_killed = WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
    if (was_killed && fork() == 0) return work(workers - 1, pipe_ends);
    finished += status == 0 ? 1 : 0;
  }
  return finished == workers ? 0 : 1;
}
