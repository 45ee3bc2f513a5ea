#pragma once

#include <plenum/core/error.hpp>
#include <plenum/transport/detail/erased.hpp>

#include <exception>
#include <thread>

namespace plenum::detail {

void open_transport::wait(std::chrono::nanoseconds limit) {
  std::this_thread::sleep_for(limit / 100);
}

void agree_on_problem(rendezvous& ranks, const std::string& problem) {
  if (ranks.all_agree(problem.empty())) return;
  struct note {
    char text[rendezvous::most_bytes];
  } mine{};
  problem.copy(mine.text, sizeof(mine.text) - 1);
  for (const note& theirs : ranks.all_gather(mine)) {
    if (theirs.text[0] != '\0') throw error(errc::unreachable, theirs.text);
  }
}

void region_exchange::run(rendezvous& ranks, int my_rank, const region& mine,
                          const std::vector<wanted_region>& wanted,
                          std::chrono::duration<double> timeout) {
  std::string problem;
  const auto attempt = [&](const auto& step) {
    try {
      step();
    } catch (const std::exception& cause) {
      problem = concat("rank ", my_rank, " cannot share memory over ", name_, ": ", cause.what());
    }
  };

  // Each rank offers its handle, followed by a byte that says whether the handle is valid.
  std::string offer(handle_bytes_ + 1, '\0');
  attempt([&] {
    if (wanted.empty()) return;
    share(mine, offer.data());
    offer.back() = 1;
  });
  std::string offers(offer.size() * static_cast<std::size_t>(ranks.size()), '\0');
  ranks.all_gather_bytes(offer.data(), offer.size(), offers.data());
  attempt([&] {
    for (const auto [rank, place] : wanted) {
      const char* const theirs = &offers[offer.size() * static_cast<std::size_t>(rank)];
      if (theirs[handle_bytes_] != 0) *place = map(theirs, timeout);
    }
  });
  agree_on_problem(ranks, problem);
}

}  // namespace plenum::detail
