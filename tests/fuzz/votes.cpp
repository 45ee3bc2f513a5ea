#include "fuzz/target.hpp"

#include <plenum/detail/control/agreement.hpp>
#include <plenum/detail/control/monitor_messages.hpp>
#include <plenum/detail/fault/membership.hpp>

#include <string>
#include <string_view>

using namespace plenum::detail;

namespace {

constexpr int ranks = 21;

template <class Message>
Message check_message(std::string_view input) {
  const auto read = Message::decode({frame::kind::shrink_vote, std::string(input)}, ranks);
  require(((read.ranks | read.gone) - rank_set::all(ranks)).empty(), "only ranks of the job");
  const auto again = Message::decode(read.encode(), ranks);
  require(again.ranks == read.ranks && again.gone == read.gone && again.turn == read.turn &&
              again.invitation == read.invitation,
          "a message survives being a frame");
  return read;
}

}  // namespace

void examine(std::string_view input) {
  const auto vote = check_message<shrink_vote>(input);
  const auto decision = check_message<shrink_decision>(input);
  const rank_set voters = vote.ranks - decision.gone;
  require(voters.empty() ||
              is_majority(decision.ranks, voters) != is_majority(voters - decision.ranks, voters),
          "exactly one of two sides has the majority");
  if (const auto lacking = agreement(ranks).join(decision.ranks, vote.ranks, decision.gone)) {
    require(!minority_error(decision.ranks, *lacking).ranks().empty(), "some rank is missing");
  }
}
