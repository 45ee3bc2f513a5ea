#pragma once

#include <plenum/detail/shm/deferred_free.hpp>
#include <plenum/detail/shm/peer_mappings.hpp>
#include <plenum/detail/shm/registration_table.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/detail/util/deadline.hpp>
#include <plenum/detail/util/exit_hook.hpp>
#include <plenum/detail/util/table.hpp>
#include <plenum/memory/region.hpp>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <shared_mutex>
#include <span>
#include <thread>
#include <utility>
#include <vector>

namespace plenum::detail {

/// Publishes a rank's registrations in a `registration_table`, and maps those of its peers. It
/// knows nothing of CUDA. Any thread may call any member, but not `add` from `close` on.
///
/// Mapping and closing can wait for the process's kernels, and these for a peer. So no caller's
/// thread does either before `close`: a worker does, which starts when there is work and ends when
/// there is none. For the same reason, every wait for a peer's worker is bounded.
class registrar : public std::enable_shared_from_this<registrar> {
 public:
  using seconds = std::chrono::duration<double>;

  /// What the registrar needs of its rank. It uses none of them after `close`.
  struct rank_hooks {
    /// Writes an offer of `memory`, which is valid while the result lives. Throws if it cannot.
    std::function<std::shared_ptr<const void>(const region& memory, std::span<std::byte> offer)>
        share;
    peer_mappings::map_function map;
    std::function<void()> prepare_thread;  ///< The worker runs it first. It does not throw.
    std::function<void()> settle;          ///< Waits for the rank's last call.
    std::function<bool()> has_failed;
    std::function<seconds()> timeout;
  };

  /// How long a rank waits for its peers.
  struct patience {
    /// For what only costs speed or memory if it comes later.
    seconds brief{0.25};

    /// For them to close the caller's memory, which it may free next.
    seconds closing{2};

    /// For a peer whose worker waits for a call. This rank's calls have ended, so that is most
    /// likely one which this rank has yet to make.
    seconds behind_call{0.1};
  };

  /// `remote` lists the ranks of other processes.
  registrar(registration_table shared, int rank, std::vector<int> remote, rank_hooks hooks,
            patience limits)
      : table_(std::move(shared)),
        rank_(rank),
        remote_(std::move(remote)),
        hooks_(std::move(hooks)),
        limits_(limits) {}

  /// Registers `memory` while the result lives, or returns null. If `is_owned`, the result takes
  /// over the memory, and frees it once the peers have closed it.
  std::shared_ptr<std::byte> add(const region& memory, bool is_owned) {
    const std::optional<entry> made = publish(memory);
    if (!made) return nullptr;
    std::shared_ptr<std::byte> hold(
        memory.memory.get(), remover{shared_from_this(), *made, is_owned ? memory : region()});
    await_peers(limits_.brief, [&](int user) { return table_.is_unanswered(*made, user); });
    return hold;
  }

  /// 0 unless the range lies in a live registration that all peers have mapped. It takes no lock.
  std::uint64_t handle_of(const std::byte* data, std::size_t bytes) const noexcept {
    for (int slot = live_end_; slot-- > 0;) {
      if (!ranges_[slot].offset_of(data, bytes)) continue;
      // Another thread may be reusing the slot, so read the range again between two versions.
      const entry found = table_.current(rank_, slot);
      const std::optional<std::size_t> offset = ranges_[slot].offset_of(data, bytes);
      if (offset && is_usable(found)) return handle_at(slot, *offset);
    }
    return 0;
  }

  /// The same for the start of one result of `add`. It stays valid for as long as `hold` lives,
  /// whatever becomes of other registrations of that memory.
  std::uint64_t handle_of(const std::shared_ptr<std::byte>& hold) const noexcept {
    const remover* const own = std::get_deleter<remover>(hold);
    return own != nullptr && is_usable(own->which) ? handle_at(own->which.slot, 0) : 0;
  }

  /// The address, in the process of `user`, of what `handle_of` has named on `owner`.
  std::byte* address_of(int owner, std::uint64_t handle, int user) const noexcept {
    if (handle == 0) return nullptr;
    const int slot = static_cast<int>(handle >> offset_bits) - 1;
    return table_.address(owner, slot, user).load() + handle % (std::uint64_t{1} << offset_bits);
  }

  /// Starts the worker if there is work. It calls no hook and does not block.
  void poll() noexcept {
    if (mine().doorbell == served_ || is_working_.exchange(true)) return;
    try {
      if (!is_stopping_) return std::thread([self = shared_from_this()] { self->work(); }).detach();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the next poll tries again.
    }
    is_working_ = false;
  }

  /// Counts a rank that has died or left as having closed everything.
  void mark_gone(int rank) const noexcept { table_.mark_gone(rank); }

  /// Ends the rank's part: waits for its last call, withdraws its registrations, and closes its
  /// mappings. Calling it again does nothing.
  void close() noexcept {
    if (!hooks_.settle) return;
    hooks_.settle();
    std::vector<entry> published;
    for (int slot = 0; slot < mine().slots_used; ++slot) {
      published.push_back(latest(slot));
      withdraw(published.back());
    }
    stop_worker(deadline::max());
    mappings_.close_all();
    table_.mark_gone(rank_);
    at_exit_.reset();

    // After a failure this is when the peers close, so give them time to get here too.
    poll_until(after(limits_.brief), [&] {
      return std::none_of(published.begin(), published.end(),
                          [this](const entry& next) { return table_.is_held(next); });
    });
    const std::scoped_lock lock(hooks_mutex_);
    if (hooks_.has_failed()) limits_.closing = {};
    hooks_ = {};
  }

 private:
  using entry = registration_table::entry;

  // A handle has the slot plus one in its high bits, and an offset in its low bits.
  static constexpr int offset_bits = 48;

  /// The deleter of what `add` returns.
  struct remover {
    std::shared_ptr<registrar> self;
    entry which;
    region owned;

    void operator()(std::byte* /*start*/) { self->remove(which, std::move(owned)); }
  };

  /// The memory of a slot. It is empty unless the slot is published.
  struct range {
    std::atomic<std::uintptr_t> start;
    std::atomic<std::size_t> size;

    std::optional<std::size_t> offset_of(const std::byte* data, std::size_t bytes) const noexcept {
      const std::size_t offset = detail::address_of(data) - start;
      const std::size_t length = size;
      return offset < length && bytes <= length - offset ? std::optional(offset) : std::nullopt;
    }
  };

  /// Since when this rank has seen a peer's worker at the same step.
  struct sighting {
    std::optional<std::uint64_t> activity;
    deadline since;
  };

  registration_table::member& mine() const noexcept { return table_.of(rank_); }

  static std::uint64_t handle_at(int slot, std::size_t offset) noexcept {
    return static_cast<std::uint64_t>(slot + 1) << offset_bits | offset;
  }

  bool is_usable(const entry& which) const noexcept {
    const auto has_mapped = [&](int user) {
      return table_.stage_of(which, user) == registration_table::stage::mapped;
    };
    return std::ranges::all_of(remote_, has_mapped) && table_.is_published(which);
  }

  /// The last publication of a slot that has been used.
  entry latest(int slot) const noexcept {
    return {rank_, slot, (table_.version(rank_, slot) - 1) | 1};
  }

  std::optional<entry> publish(const region& memory) {
    if (memory.size == 0 || memory.size >> offset_bits != 0 || hooks_.has_failed()) return {};
    std::vector<std::byte> offer(table_.offer_bytes());
    std::shared_ptr<const void> offered;
    try {
      // The worker may be the last to hold the offer, and must not be the one to free the memory.
      region borrowed = memory;
      borrowed.memory = {std::shared_ptr<void>(), memory.memory.get()};
      offered = hooks_.share(borrowed, offer);
    } catch (const std::exception&) {
      return {};
    }

    const std::scoped_lock lock(mutex_);
    int slot = 0;
    while (slot < mine().slots_used && (ranges_[slot].size != 0 || table_.is_held(latest(slot)))) {
      ++slot;
    }
    if (slot == registration_table::slots) return {};
    const entry made{rank_, slot, table_.version(rank_, slot) + 1};
    offers_.emplace_back(made, std::move(offered));
    std::copy(offer.begin(), offer.end(), table_.offer(made).begin());
    for (int user = 0; user < table_.ranks(); ++user) {
      table_.address(rank_, slot, user) = memory.memory.get();  // remote users replace it
    }
    ranges_[slot].start = detail::address_of(memory.memory.get());
    ranges_[slot].size = memory.size;
    live_end_ = std::max(live_end_.load(), slot + 1);
    mine().slots_used = std::max(mine().slots_used.load(), slot + 1);
    table_.version(rank_, slot) = made.version;
    table_.ring_all();
    return made;
  }

  void withdraw(const entry& which) {
    std::unique_lock lock(mutex_);
    if (!table_.is_published(which)) return;
    ++table_.version(rank_, which.slot);
    ranges_[which.slot].size = 0;
    while (live_end_ > 0 && ranges_[live_end_ - 1].size == 0) --live_end_;
    table_.ring_all();
    lock.unlock();
    drop_spent_offers();
  }

  void remove(const entry& which, region owned) noexcept {
    std::shared_lock lock(hooks_mutex_);
    seconds limit = owned.memory ? limits_.brief : limits_.closing;
    if (hooks_.settle) {
      hooks_.settle();
      if (hooks_.has_failed()) limit = std::min(limit, limits_.brief);
    }
    withdraw(which);
    lock.unlock();
    await_peers(limit, [&](int user) { return table_.holds(which, user); });
    if (!owned.memory) return;
    deferred_free::add(
        {std::move(owned), [shared = table_, which] { return !shared.is_held(which); }});
  }

  /// Waits while a peer `is_awaited`. The peers may be waiting for this rank too, so it polls.
  void await_peers(seconds limit, const std::function<bool(int)>& is_awaited) {
    if (const std::shared_lock lock(hooks_mutex_); hooks_.timeout) {
      // A peer's kernel may be waiting for this rank, and must not time out meanwhile.
      limit = std::min(limit, hooks_.timeout() / 4);
    }
    poll_until(after(limit), [&] {
      poll();
      const std::scoped_lock lock(mutex_);
      bool is_over = true;
      for (const int user : remote_) {
        if (!is_awaited(user)) {
          sightings_[user] = {};
        } else if (!has_stalled(user, limit)) {
          is_over = false;
        }
      }
      return is_over;
    });
  }

  /// Earlier waits count too, so that many registrations in a row pay for a stalled peer only once.
  bool has_stalled(int user, seconds limit) {
    const registration_table::member& peer = table_.of(user);
    if (peer.awaits_call) limit = std::min(limit, limits_.behind_call);
    sighting& last = sightings_[user];
    const std::uint64_t activity = peer.activity;
    if (last.activity != activity) last = {activity, after({})};
    return has_passed(last.since + limit);
  }

  /// An offer may hold a thread and descriptors, so it goes as soon as no peer needs it.
  void drop_spent_offers() {
    std::vector<std::shared_ptr<const void>> spent;  // destroyed outside the lock
    const std::scoped_lock lock(mutex_);
    for (auto& next : offers_) {
      const auto needs = [&](int user) { return table_.is_unanswered(next.first, user); };
      if (!table_.is_published(next.first) || std::none_of(remote_.begin(), remote_.end(), needs)) {
        spent.push_back(std::move(next.second));
        next.first.version = 0;
      }
    }
    std::erase_if(offers_, [](const auto& next) { return next.first.version == 0; });
  }

  void work() noexcept {
    hooks_.prepare_thread();
    while (!is_stopping_ && mine().doorbell != served_) {
      served_ = mine().doorbell.load();
      drop_spent_offers();
      // After a failure, an owner's call may have ended while a kernel here still has its address,
      // even one of a graph that is launched later. So all mappings stay until `close`.
      if (hooks_.has_failed()) continue;
      ++mine().activity;
      close_withdrawn();
      for (const int owner : remote_) mappings_.open_published(owner, hooks_.map);
    }
    is_working_ = false;
  }

  void close_withdrawn() {
    if (!mappings_.pick_withdrawn()) return;
    // Closing would wait for the call as well, but inside the driver, where it could hold up this
    // rank's launches and the owners could not tell why.
    mine().awaits_call = true;
    hooks_.settle();
    mine().awaits_call = false;
    ++mine().activity;
    if (!hooks_.has_failed()) mappings_.close_picked();
  }

  void stop_worker(deadline limit) {
    is_stopping_ = true;
    poll_until(limit, [this] { return !is_working_; });
  }

  registration_table table_;
  int rank_;
  std::vector<int> remote_;
  std::shared_mutex hooks_mutex_;  ///< Keeps `close` from dropping a hook that is in use.
  rank_hooks hooks_;
  patience limits_;

  std::mutex mutex_;  ///< For changes to the members below. No hook runs under it.
  table<range> ranges_{registration_table::slots};
  std::atomic<int> live_end_ = 0;  ///< No slot from here on is published.
  std::vector<std::pair<entry, std::shared_ptr<const void>>> offers_;
  table<sighting> sightings_{table_.ranks()};

  peer_mappings mappings_{table_, rank_};  ///< The worker's.
  std::atomic<std::uint64_t> served_ = 0;  ///< The doorbell as the worker last saw it.
  std::atomic<bool> is_working_ = false;
  std::atomic<bool> is_stopping_ = false;

  /// The worker should be out of the driver before that shuts down.
  std::optional<exit_hook> at_exit_{std::in_place, [this] { stop_worker(after(limits_.brief)); }};
};

}  // namespace plenum::detail
