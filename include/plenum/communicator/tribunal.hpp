#pragma once

#include <plenum/bootstrap/frame.hpp>
#include <plenum/bootstrap/mesh.hpp>
#include <plenum/communicator/evidence.hpp>
#include <plenum/communicator/health.hpp>
#include <plenum/communicator/heartbeat.hpp>
#include <plenum/communicator/inquest.hpp>
#include <plenum/core/deadline.hpp>
#include <plenum/core/error.hpp>

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <vector>

namespace plenum::detail {

/// Keeps what the ranks have said of themselves, and answers petitions after a roll call.
class tribunal {
 public:
  using sender = std::function<void(int, const frame&)>;

  tribunal(const mesh& links, health& state) : mesh_(links), health_(state) {}

  /// The number of the roll call that is open, or 0.
  std::uint64_t roll() const noexcept { return is_open_ ? roll_ : 0; }

  void note(int rank, const heartbeat& beat) {
    statement& last = statements_[rank];
    last = {beat.said, after({}), beat.answers == 0 ? last.answered : beat.answers};
  }

  void file(int rank, const petition& asked) {
    docket_.push_back({rank, asked.ticket, asked.timeout_seconds, asked.suspicion.code == errc{},
                       asked.suspicion.read(), roll_ + 1, after(latecomers_grace)});
  }

  /// Returns whether it has opened a roll call. One that `cannot_wait` makes do with what it knows.
  bool sit(const sender& send, bool cannot_wait) {
    if (docket_.empty()) return false;
    if (cannot_wait || (is_open_ && all_have_answered())) {
      is_open_ = false;
      const evidence all = gather_evidence();
      std::erase_if(docket_, [&](entry& next) {
        return (cannot_wait || next.roll <= roll_) && settle(next, all, send);
      });
    }
    if (is_open_ || docket_.empty() || !has_passed(next_roll_)) return false;
    ++roll_;
    next_roll_ = after(mesh_.beat_interval() / 4);
    return is_open_ = true;
  }

  evidence gather_evidence() const {
    evidence all(mesh_.size());
    for (const auto& [rank, last] : statements_) {
      all[rank] = {last.said, witness::state::present, (after({}) - last.when).count()};
    }
    for (int rank = 0; rank < all.size(); ++rank) {
      if (all[rank].status == witness::state::unknown) all[rank].age_seconds = never;
      if (mesh_.is_silent(rank)) all[rank].status = witness::state::silent;
      if (mesh_.is_gone(rank)) all[rank].status = witness::state::gone;
    }
    return all;
  }

 private:
  /// How long a mismatch waits for ranks that have yet to make the call, and a timeout for the word
  /// of a kernel.
  static constexpr std::chrono::milliseconds latecomers_grace{500};
  static constexpr double never = 1e300;

  struct statement {
    testimony said{};
    deadline when;
    std::uint64_t answered = 0;
  };

  struct entry {
    int rank;
    std::uint64_t ticket;
    double timeout_seconds;
    bool wants_record;
    error suspicion;
    std::uint64_t roll;  ///< The first that began after it was filed.
    deadline last_orders;
  };

  bool all_have_answered() const {
    for (int rank = 0; rank < mesh_.size(); ++rank) {
      if (rank == mesh_.rank() || mesh_.is_gone(rank) || mesh_.is_silent(rank)) continue;
      const auto found = statements_.find(rank);
      if (found == statements_.end() || found->second.answered != roll_) return false;
    }
    return true;
  }

  /// False if it needs another roll call.
  bool settle(const entry& next, const evidence& all, const sender& send) const {
    ruling answer{next.ticket};
    if (next.wants_record) {
      flight_record_of(all).copy(answer.record, sizeof(answer.record) - 1);
      send(next.rank, frame::of(frame::kind::ruling, answer));
      return true;
    }
    if (health_.failed()) return true;
    if (next.suspicion.code() == errc::timeout) {
      const std::vector<int> chain = chain_of(next.suspicion, next.rank, all);
      answer.still_seconds = stillness_of(chain, all);
      if (answer.still_seconds < next.timeout_seconds) {
        send(next.rank, frame::of(frame::kind::ruling, answer));
        return true;
      }
      if (!has_passed(next.last_orders) && may_end_in_kernel(chain, next.rank, all)) return false;
    } else if (next.suspicion.code() == errc::mismatch && !has_passed(next.last_orders) &&
               disagreement(next.rank, all).lacks_voices()) {
      return false;
    }
    health_.fail(with_record(judge(next.suspicion, next.rank, all), all));
    return true;
  }

  const mesh& mesh_;
  health& health_;
  std::map<int, statement> statements_;
  std::vector<entry> docket_;
  std::uint64_t roll_ = 0;
  bool is_open_ = false;
  deadline next_roll_;
};

}  // namespace plenum::detail
