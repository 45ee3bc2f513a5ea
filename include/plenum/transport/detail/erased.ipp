#pragma once

#include <plenum/core/error.hpp>
#include <plenum/transport/detail/erased.hpp>

#include <algorithm>
#include <cstdint>
#include <exception>

namespace plenum::detail {

std::optional<error> find_problem(rendezvous& ranks, int my_rank, const setup_problem& problem) {
  if (ranks.all_agree(problem.text.empty())) return std::nullopt;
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
      return error(errc::unreachable, theirs.text, {is_own ? theirs.rank : all[theirs.peer].rank});
    }
  }
  return std::nullopt;
}

void agree_on_problem(rendezvous& ranks, int my_rank, const setup_problem& problem) {
  if (const auto found = find_problem(ranks, my_rank, problem)) throw error(*found);
}

/// Every rank's address. A round of the rendezvous carries little, so long ones take several.
inline std::vector<transport::network_address> gather_addresses(rendezvous& ranks,
                                                                transport::network_address mine) {
  const table<std::uint64_t> lengths = ranks.all_gather<std::uint64_t>(mine.size());
  const std::size_t longest = *std::max_element(lengths.begin(), lengths.end());
  std::vector<transport::network_address> all(static_cast<std::size_t>(ranks.size()));
  std::vector<std::byte> parts(all.size() * lesser(longest, rendezvous::most_bytes));
  for (std::size_t start = 0; start < longest; start += rendezvous::most_bytes) {
    const std::size_t bytes = lesser(longest - start, rendezvous::most_bytes);
    mine.resize(std::max(mine.size(), start + bytes));
    ranks.all_gather_bytes(&mine[start], bytes, parts.data());
    const std::byte* part = parts.data();
    for (int rank = 0; transport::network_address& theirs : all) {
      theirs.insert(theirs.end(), part, part + lesser(bytes, lengths[rank++] - theirs.size()));
      part += bytes;
    }
  }
  return all;
}

std::optional<error> any_transport::connect(erased_network& link, rendezvous& ranks,
                                            const transport::context& job) const {
  const auto attempt = [&](const auto& step) -> std::optional<error> {
    setup_problem problem;
    try {
      step();
    } catch (const error& cause) {
      if (!may_decline || cause.code() != errc::unreachable) throw;
      problem.text = concat("on rank ", job.rank, ", ", cause.what());
    }
    return may_decline ? find_problem(ranks, job.rank, problem) : std::nullopt;
  };
  transport::network_address mine;
  if (auto declined = attempt([&] { mine = link.open(job); })) return declined;
  const std::vector<transport::network_address> all = gather_addresses(ranks, std::move(mine));
  return attempt([&] { link.meet(all); });
}

void region_exchange::run(rendezvous& ranks, int my_rank, const region* mine,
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
    if (mine == nullptr) return;
    share(*mine, offer.data());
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
