// Random programs of messages and collectives, checked against MPI's rules for matching.

#include "support/host_job.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <iterator>
#include <random>
#include <string>
#include <utility>
#include <vector>

namespace matching_tests {
namespace {

using plenum::any_source;
using rig::expect;
using words = std::vector<std::uint32_t>;

struct message {
  int from;
  int to;
  int tag;
  std::size_t count;
  std::uint32_t seed;

  words contents() const {
    words all(count);
    for (std::uint32_t next = seed; std::uint32_t& word : all) {
      word = next = next * 1664525 + 1013904223;
    }
    return all;
  }
};

struct selector {
  int peer;
  int tag;
  bool takes_any_tag;
  std::size_t count = 0;  ///< Known unless the peer is `any_source`.
};

/// The model: the messages on their way to one rank, in the order in which each sender sent them.
class mailbox {
 public:
  mailbox(const std::vector<message>& all, int rank) {
    std::ranges::copy_if(all, std::back_inserter(waiting_),
                         [&](const message& next) { return next.to == rank; });
  }

  const std::vector<message>& waiting() const { return waiting_; }

  /// Receives take their turns in the order in which they were posted. Each gets the oldest message
  /// that it selects from `sender`, and the model leaves open which sender a wildcard hears first.
  message take(const selector& wanted, int sender) {
    const auto found = std::ranges::find_if(waiting_, [&](const message& next) {
      return next.from == sender && (wanted.takes_any_tag || next.tag == wanted.tag);
    });
    expect(found != waiting_.end() && (wanted.peer == any_source || wanted.peer == sender),
           "a receive gets a message that it selects");
    const message taken = *found;
    waiting_.erase(found);
    return taken;
  }

 private:
  std::vector<message> waiting_;
};

/// One rank's part of a round. In each round at most one kind of call blocks, so it cannot
/// deadlock.
class program {
 public:
  program(rig::host_rank& comm, std::mt19937& agreed, std::mt19937& own)
      : comm_(comm),
        own_(own),
        blocks_(static_cast<blocking>(agreed() % 4)),
        root_(static_cast<int>(agreed() % ranks())) {
    constexpr std::size_t counts[] = {0, 1, 1, 4, 5, 300, 3000, 16'384, 16'385, 90'000};
    const bool is_flood = agreed() % 8 == 0;
    for (auto left = is_flood ? 150 : agreed() % 16; left > 0; --left) {
      const int to = is_flood ? root_ : static_cast<int>(agreed() % ranks());
      all_.push_back({static_cast<int>(agreed() % ranks()), to, static_cast<int>(agreed() % 3) - 1,
                      counts[agreed() % (is_flood ? 7 : std::size(counts))],
                      static_cast<std::uint32_t>(agreed())});
    }
    choose_receives();
  }

  void run() {
    if (blocks_ == blocking::group) {
      plenum::group([this] { issue_all(); });
    } else {
      issue_all();
    }
    await_requests();
    check();
  }

 private:
  enum class blocking { nothing, sends, receives, group };

  std::size_t ranks() const { return static_cast<std::size_t>(comm_.size()); }

  /// Receives from any source come last, and those with any tag last of all. However they match,
  /// each later receive then still finds a message.
  void choose_receives() {
    mailbox model(all_, comm_.rank());
    for (auto named = own_() % (2 * model.waiting().size() + 1); !model.waiting().empty();) {
      const message like = model.waiting()[own_() % model.waiting().size()];
      const bool is_named = named > 0;
      named -= is_named ? 1 : 0;
      selector next{is_named ? like.from : any_source, like.tag, own_() % 3 == 0};
      if (!is_named && !wanted_.empty() && wanted_.back().peer == any_source &&
          wanted_.back().takes_any_tag) {
        next.takes_any_tag = true;
      }
      next.count = model.take(next, like.from).count;
      wanted_.push_back(next);
    }
  }

  void issue_all() {
    std::vector<message> sends;
    std::ranges::copy_if(all_, std::back_inserter(sends),
                         [&](const message& next) { return next.from == comm_.rank(); });
    const std::size_t collective_at = own_() % (sends.size() + wanted_.size() + 1);
    for (std::size_t sent = 0, posted = 0;;) {
      if (sent + posted == collective_at) start_collectives();
      if (sent == sends.size() && posted == wanted_.size()) return;
      const bool prefers_send =
          blocks_ == blocking::receives || (blocks_ != blocking::sends && own_() % 2 == 0);
      if (posted == wanted_.size() || (prefers_send && sent < sends.size())) {
        send_one(sends[sent++]);
      } else {
        receive_one(wanted_[posted++]);
      }
    }
  }

  void start_collectives() {
    shared_ = {static_cast<std::uint32_t>(comm_.rank())};
    total_ = {1};
    requests_.push_back(broadcast(comm_, shared_, root_, plenum::async));
    requests_.push_back(all_reduce(comm_, total_, plenum::async));
  }

  void send_one(const message& next) {
    if (blocks_ == blocking::sends) {
      send(comm_, next.contents(), next.to, plenum::tag{next.tag});
    } else {
      requests_.push_back(
          send(comm_, next.contents(), next.to, plenum::tag{next.tag}, plenum::async));
    }
  }

  void receive_one(const selector& next) {
    arrival& into = arrivals_.emplace_back();
    const auto with = [&](const auto& tag) {
      if (blocks_ == blocking::receives) {
        const bool probes = own_() % 2 == 0;
        const plenum::stats seen = probes ? probe(comm_, next.peer, tag) : plenum::stats{};
        into.contents.resize(seen.count, 0xdeadbeef);
        into.done = probes ? recv(comm_, into.contents, seen.peer, plenum::tag{seen.tag})
                           : recv(comm_, plenum::resize(into.contents), next.peer, tag);
        return;
      }
      into.contents.resize(next.count, 0xdeadbeef);
      into.request = requests_.size();
      requests_.push_back(
          next.peer == any_source
              ? recv(comm_, plenum::resize(into.contents), any_source, tag, plenum::async)
              : recv(comm_, into.contents, next.peer, tag, plenum::async));
    };
    next.takes_any_tag ? with(plenum::any_tag) : with(plenum::tag{next.tag});
  }

  void await_requests() {
    const auto way = own_() % 3;
    std::size_t reported = 0;
    while (way == 0 && wait_any(requests_) < requests_.size()) ++reported;
    expect(way != 0 || reported == requests_.size(), "wait_any returns each request once");
    while (way == 1 && !std::ranges::all_of(requests_, &plenum::request::test)) sched_yield();
    wait_all(requests_);
    barrier(comm_);  // keeps the next round from a wildcard of this one
  }

  void check() {
    mailbox model(all_, comm_.rank());
    for (std::size_t i = 0; i < wanted_.size(); ++i) {
      const arrival& got = arrivals_[i];
      const plenum::stats done =
          blocks_ == blocking::receives ? got.done : requests_[got.request].wait();
      const message due = model.take(wanted_[i], done.peer);
      expect(done.tag == due.tag && done.count == due.count && got.contents == due.contents(),
             "a receive gets the oldest message that it selects");
    }
    expect(std::cmp_equal(shared_[0], root_) && total_[0] == ranks(), "the collectives are right");
  }

  struct arrival {
    words contents;
    plenum::stats done;
    std::size_t request = 0;
  };

  rig::host_rank& comm_;
  std::mt19937& own_;
  blocking blocks_;
  int root_;
  std::vector<message> all_;
  std::vector<selector> wanted_;
  std::deque<arrival> arrivals_;
  words shared_;
  words total_;
  std::vector<plenum::request> requests_;
};

}  // namespace

TEST_CASE("random programs of messages and collectives match as MPI's do", "[ucx]") {
  const std::string places = GENERATE(filter(
      [](const std::string& next) {
        return !rig::tests_ucx() || next.find('b') != std::string::npos;
      },
      values<std::string>({"a0", "a0 a0 a0", "a0 a1", "a0 a1 a1 a2", "a0 b1 c2", "a0 b1 a0 b2"})));
  CAPTURE(places);
  plenum::options options = rig::job_options();
  options.peer_access = places != "a0 a1";
  const auto body = [&](rig::host_rank& comm, rig::common& /*shared*/) {
    std::mt19937 agreed(static_cast<unsigned>(plenum::detail::digest(places)));
    std::mt19937 own(static_cast<unsigned>(comm.rank()));
    for (int i = 0; i < rig::effort(160); ++i) program(comm, agreed, own).run();
  };
  CHECK(rig::all_succeeded(rig::run_on_host(places, body, options)));
}

}  // namespace matching_tests
