#include "support/bare_island.hpp"
#include "support/catch.hpp"

#include <plenum/detail/init/join.hpp>
#include <plenum/detail/shm/island_registrar.hpp>
#include <plenum/detail/shm/registrar.hpp>
#include <plenum/detail/util/threads.hpp>
#include <plenum/detail/util/ticker.hpp>

#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <optional>
#include <random>
#include <stdexcept>
#include <utility>
#include <vector>

namespace registrar_tests {

namespace detail = plenum::detail;
using detail::registrar;
using detail::registration_table;
using plenum::region;
using rig::expect;
using namespace std::chrono_literals;

namespace {

using hold = std::shared_ptr<std::byte>;

/// Longer than any test may take, so a wait that ends has not run out of time.
constexpr registrar::patience endless{1h, 1h, 1h};

template <class Condition>
bool soon(const Condition& happened) {
  return detail::poll_until(detail::after(30s), happened);
}

/// Stands for GPU memory. It has a part for the owner, and one for each rank that maps it.
struct memory {
  static constexpr std::size_t size = 100;

  std::byte views[5][size] = {};
  std::atomic<int> mappings = 0;
  std::atomic<int> offers = 0;
  std::atomic<bool> is_freed = false;
  bool is_shareable = true;

  std::byte* data() { return views[0]; }
  std::byte* seen_by(int rank) { return views[1 + rank]; }
  region whole() {
    return {{data(), [this](std::byte* /*start*/) { is_freed = true; }}, size};
  }
};

/// Ranks on threads, which take each other for processes as `processes` says.
class job {
 public:
  struct faults {
    std::atomic<bool> refuses = false;       ///< It cannot map.
    std::atomic<bool> is_stopped = false;    ///< Its monitor does not tick.
    std::atomic<bool> call_runs = false;     ///< Its last call has not ended.
    std::atomic<bool> driver_hangs = false;  ///< Closing does not return.
  };

  explicit job(const std::vector<int>& processes, registrar::patience limits = endless)
      : faults_(static_cast<int>(processes.size())), ranks_(faults_.size()) {
    const int size = ranks_.size();
    const registration_table shared(
        detail::allocate_host(registration_table::bytes(size, sizeof(void*)),
                              detail::sharing_scope::process),
        size, sizeof(void*));
    for (int rank = 0; const int mine : processes) {
      std::vector<int> remote;
      for (int peer = 0; const int theirs : processes) {
        if (theirs != mine) remote.push_back(peer);
        ++peer;
      }
      ranks_[rank] = std::make_shared<registrar>(shared, rank, remote, hooks_of(rank), limits);
      ++rank;
    }
    monitor_.emplace([this] {
      for (int rank = 0; rank < ranks_.size(); ++rank) {
        if (!faults_[rank].is_stopped) ranks_[rank]->poll();
      }
      return true;
    });
  }

  job(const job&) = delete;
  job& operator=(const job&) = delete;

  ~job() {
    detail::run_on_threads(
        ranks_.size(), [this](int rank) { ranks_[rank]->close(); }, [](int /*rank*/) {});
  }

  registrar& operator[](int rank) { return *ranks_[rank]; }
  faults& faults_of(int rank) { return faults_[rank]; }
  hold add(int rank, memory& x) { return ranks_[rank]->add(x.whole(), false); }
  std::uint64_t handle(int rank, memory& x) {
    return ranks_[rank]->handle_of(x.data(), memory::size);
  }

  std::atomic<bool> has_failed = false;

 private:
  struct name {
    memory* named;
  };

  registrar::rank_hooks hooks_of(int rank) {
    faults& mine = faults_[rank];
    const auto share = [](const region& whole, std::span<std::byte> offer) {
      auto* const x = detail::start_of<memory>(whole);
      if (!x->is_shareable) throw std::runtime_error("not shareable");
      detail::store_as(offer.data(), name{x});
      ++x->offers;
      return std::shared_ptr<const void>(x, [](memory* offered) { --offered->offers; });
    };
    const auto map = [&mine, rank](int /*owner*/, std::span<const std::byte> offer) {
      if (mine.refuses) throw std::runtime_error("cannot map");
      auto* const x = detail::load_as<name>(offer.data()).named;
      ++x->mappings;
      const auto close = [&mine, x](std::byte* /*start*/) {
        soon([&] { return !mine.driver_hangs; });
        --x->mappings;
      };
      return region{{x->seen_by(rank), close}, memory::size};
    };
    return {.share = share,
            .map = map,
            .prepare_thread = [] {},
            .settle = [&mine] { soon([&] { return !mine.call_runs; }); },
            .has_failed = [this] { return has_failed.load(); },
            .timeout = [] { return 10h; }};
  }

  detail::table<faults> faults_;
  detail::table<std::shared_ptr<registrar>> ranks_;
  std::optional<detail::ticker> monitor_;
};

}  // namespace

TEST_CASE("the handle of a registration is its own, although another covers its memory") {
  memory x;
  job ranks({0, 1});
  const hold first = ranks.add(0, x);
  const std::uint64_t own = ranks.handle(0, x);
  const hold second = ranks.add(0, x);
  REQUIRE(own != 0);
  CHECK(ranks[0].handle_of(first) == own);
  CHECK(ranks[0].handle_of(second) != own);
  CHECK(ranks[0].handle_of(nullptr) == 0);
}

TEST_CASE("one rank registers, and all ranks know where each has mapped it") {
  memory x;
  job ranks({0, 0, 1, 2});
  CHECK(ranks.handle(1, x) == 0);
  hold held = ranks.add(1, x);
  CHECK(x.mappings == 2);
  CHECK(soon([&] { return x.offers == 0; }));

  const std::uint64_t handle = ranks[1].handle_of(x.data() + 10, 90);
  REQUIRE(handle != 0);
  for (int asker = 0; asker < 4; ++asker) {
    for (int user = 0; user < 4; ++user) {
      CHECK(ranks[asker].address_of(1, handle, user) ==
            (user < 2 ? x.data() : x.seen_by(user)) + 10);
    }
  }
  CHECK(ranks[1].handle_of(x.data() + 10, 91) == 0);
  CHECK(ranks[1].handle_of(x.data() + 100, 1) == 0);
  CHECK(ranks[1].handle_of(nullptr, 0) == 0);
  CHECK(ranks[1].address_of(1, 0, 2) == nullptr);
  CHECK(ranks.handle(2, x) == 0);

  held = nullptr;
  CHECK(x.mappings == 0);
  CHECK(ranks.handle(1, x) == 0);
}

TEST_CASE("memory that cannot be shared, or that a peer cannot map, has no handle") {
  memory x;
  job ranks({0, 1, 2});
  x.is_shareable = false;
  CHECK(ranks.add(0, x) == nullptr);
  x.is_shareable = true;
  ranks.faults_of(2).refuses = true;
  const hold held = ranks.add(0, x);
  CHECK(x.mappings == 1);
  CHECK(ranks.handle(0, x) == 0);
}

TEST_CASE("a full table refuses registrations until one ends") {
  std::vector<memory> all(registration_table::slots);
  memory x;
  job ranks({0, 1}, {0s, 1h, 1h});
  std::vector<hold> held;
  held.reserve(all.size());
  for (memory& next : all) held.push_back(ranks.add(0, next));
  CHECK(soon([&] { return ranks.handle(0, all.back()) != 0 && ranks.handle(0, all[7]) != 0; }));
  CHECK(ranks.add(0, x) == nullptr);
  CHECK(x.offers == 0);
  held[7] = nullptr;
  held[7] = ranks.add(0, x);
  CHECK(soon([&] { return ranks.handle(0, x) != 0; }));
  CHECK(ranks.handle(0, all[7]) == 0);
  ranks[1].close();
}

TEST_CASE("a late peer maps later, and is not awaited for what it has never seen") {
  memory x;
  memory y;
  job ranks({0, 1}, {10ms, 1h, 1h});
  ranks.faults_of(1).is_stopped = true;
  const hold held = ranks.add(0, x);
  CHECK(ranks.add(0, y) != nullptr);
  CHECK(y.offers == 0);
  CHECK(ranks.handle(0, x) == 0);
  ranks.faults_of(1).is_stopped = false;
  CHECK(soon([&] { return ranks.handle(0, x) != 0; }));
  CHECK(y.mappings == 0);
}

TEST_CASE("a peer whose call waits for this rank does not hold up the end of a registration") {
  memory x;
  job ranks({0, 1}, {1h, 1h, 10ms});
  hold held = ranks.add(0, x);
  ranks.faults_of(1).call_runs = true;
  held = nullptr;
  CHECK(x.mappings == 1);
  ranks.faults_of(1).call_runs = false;
  CHECK(soon([&] { return x.mappings == 0; }));
}

TEST_CASE("owned memory is freed only once the peers have closed it") {
  memory x;
  job ranks({0, 1}, {10ms, 1h, 1h});
  hold held = ranks[0].add(x.whole(), true);
  REQUIRE(soon([&] { return x.mappings == 1; }));
  ranks.faults_of(1).driver_hangs = true;
  held = nullptr;
  detail::deferred_free::collect();
  CHECK(!x.is_freed);
  ranks.faults_of(1).driver_hangs = false;
  CHECK(soon([&] {
    detail::deferred_free::collect();
    return x.is_freed.load();
  }));
  CHECK(x.mappings == 0);
}

TEST_CASE("a dead peer counts as having closed, and a departed one has") {
  memory x;
  job ranks({0, 1, 2});
  hold held = ranks.add(0, x);
  ranks[1].close();
  CHECK(x.mappings == 1);
  CHECK(ranks.handle(0, x) == 0);
  ranks.faults_of(2).is_stopped = true;
  ranks[0].mark_gone(2);
  held = nullptr;
  CHECK(ranks.add(0, x) != nullptr);
}

TEST_CASE("a registration outlives its rank") {
  memory x;
  hold held;
  {
    job ranks({0, 1});
    held = ranks[0].add(x.whole(), true);
    ranks[0].close();
    CHECK(x.mappings == 0);
  }
  CHECK(!x.is_freed);
  held = nullptr;
  CHECK(x.is_freed);
}

TEST_CASE("after a failure, mappings stay until their rank ends") {
  memory x;
  job ranks({0, 1}, {50ms, 1h, 1h});
  hold held = ranks.add(0, x);
  REQUIRE(soon([&] { return x.mappings == 1; }));
  ranks.has_failed = true;
  held = nullptr;
  CHECK(x.mappings == 1);
  CHECK(ranks.add(0, x) == nullptr);
  ranks[1].close();
  CHECK(x.mappings == 0);
}

TEST_CASE("two threads of each rank register and end at random") {
  constexpr int size = 3;
  std::vector<memory> all(std::size_t{2} * size * 4);
  job ranks({0, 1, 2});
  const auto churn = [&, seed = rig::seed()](int thread) {
    const int rank = thread / 2;
    std::mt19937 random(seed + static_cast<unsigned>(thread));
    hold held[4];
    for (int turn = 0; turn < rig::effort(400); ++turn) {
      const std::size_t i = random() % 4;
      memory& x = all[static_cast<std::size_t>(thread) * 4 + i];
      held[i] = held[i] ? nullptr : ranks.add(rank, x);
      expect(x.mappings == (held[i] ? size - 1 : 0), "mapped exactly while it is registered");
      const int user = (rank + 1) % size;
      expect(ranks[user].address_of(rank, ranks.handle(rank, x), user) ==
                 (held[i] ? x.seen_by(user) : nullptr),
             "the peer's address");
    }
  };
  detail::run_on_threads(2 * size, churn, [](int /*thread*/) {});
}

TEST_CASE("processes map over their transports at the monitor's tick") {
  const auto body = [](const rig::island_pointer& members, detail::rendezvous& world,
                       rig::common& /*shared*/) {
    const std::shared_ptr<registrar> mine = detail::start_registrar(*members, world, [] {}, [] {});
    const int me = world.rank();
    region pages;
    hold held;
    std::uint64_t handle = 0;
    if (me == 1) {
      pages = detail::allocate_host(4096, detail::sharing_scope::host);
      std::memset(pages.memory.get(), 0xee, pages.size);
      held = mine->add(pages, false);
      expect(soon([&] { return (handle = mine->handle_of(pages.memory.get() + 8, 4)) != 0; }),
             "a handle");
    }
    handle = world.all_gather(handle)[1];
    mine->address_of(1, handle, me)[me] = static_cast<std::byte>(me + 1);
    world.barrier();
    expect(me != 1 || std::memcmp(pages.memory.get() + 7, "\xee\1\2\3\4\xee", 6) == 0, "the bytes");
    held = nullptr;
    world.barrier();
    detail::stop_registrar(*members, *mine);
  };
  CHECK(rig::all_succeeded(
      rig::run_bare_island<plenum::host_space>({0, 1, 1, 2}, detail::make_host_island, body)));
}

TEST_CASE("memory that a killed process had mapped is freed") {
  const auto body = [](const rig::island_pointer& members, detail::rendezvous& world,
                       rig::common& shared) {
    const std::shared_ptr<registrar> mine = detail::start_registrar(*members, world, [] {}, [] {});
    if (world.rank() == 1) {
      rig::await(shared.counters[0], 1);
      _exit(0);
    }
    region pages = detail::allocate_host(4096, detail::sharing_scope::host);
    const std::weak_ptr<std::byte> watch = pages.memory;
    hold held = mine->add(std::exchange(pages, {}), true);
    expect(soon([&] { return mine->handle_of(held.get(), 1) != 0; }), "a handle");
    ++shared.counters[0];
    expect(soon([&] { return members->error_state().failed(); }), "the death is noticed");
    held = nullptr;
    detail::stop_registrar(*members, *mine);
    detail::deferred_free::collect();
    expect(watch.expired(), "the memory is freed");
  };
  CHECK(rig::all_succeeded(
      rig::run_bare_island<plenum::host_space>({0, 1}, detail::make_host_island, body)));
}

}  // namespace registrar_tests
