#pragma once

#include <plenum/core/error.hpp>
#include <plenum/transport/detail/erased.hpp>

#include <exception>
#include <thread>

namespace plenum::detail {

void open_transport::wait(std::chrono::nanoseconds limit) {
  std::this_thread::sleep_for(limit / 100);
}

void agree_on_problem(rendezvous& ranks, int my_rank, const setup_problem& problem) {
  if (ranks.all_agree(problem.text.empty())) return;
  struct note {
    int rank;
    int peer;
    char text[rendezvous::most_bytes - 2 * sizeof(int)];
  } mine{my_rank, problem.peer, {}};
  problem.text.copy(mine.text, sizeof(mine.text) - 1);
  const table<note> all = ranks.all_gather(mine);
  // A rank's own trouble says more than what its peers have noticed of it.
  for (const bool is_own : {true, false}) {
    for (const note& theirs : all) {
      if (theirs.text[0] == '\0' || is_own == (theirs.peer >= 0 && theirs.peer < all.size())) {
        continue;
      }
      throw error(errc::unreachable, theirs.text, {is_own ? theirs.rank : all[theirs.peer].rank});
    }
  }
}

void region_exchange::run(rendezvous& ranks, int my_rank, const region& mine,
                          const std::vector<wanted_region>& wanted,
                          std::chrono::duration<double> timeout) {
  setup_problem problem;
  int source = -1;
  const auto attempt = [&](const auto& step) {
    try {
      step();
    } catch (const std::exception& cause) {
      const auto* const ours = dynamic_cast<const error*>(&cause);
      const bool is_peers =
          ours != nullptr && (ours->code() == errc::peer_lost || ours->code() == errc::timeout);
      problem = {concat("rank ", my_rank, " cannot share memory over ", name_, ": ", cause.what()),
                 is_peers ? source : -1};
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
      source = rank;
      if (theirs[handle_bytes_] != 0) *place = map(theirs, timeout);
    }
  });
  agree_on_problem(ranks, my_rank, problem);
}

}  // namespace plenum::detail
