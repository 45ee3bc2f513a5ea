#pragma once

#include <plenum/communicator/registration.hpp>
#include <plenum/core/error.hpp>
#include <plenum/detail/comm/rank.hpp>
#include <plenum/interop/nccl/handle_table.hpp>
#include <plenum/interop/nccl/one_sided.hpp>
#include <plenum/interop/nccl/platform.hpp>
#include <plenum/interop/nccl/results.hpp>
#include <plenum/interop/nccl/settings.hpp>

#include <atomic>
#include <chrono>
#include <cstddef>
#include <future>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

namespace plenum::detail::nccl {

/// The factor of a pre-multiplied sum.
struct factor {
  ncclDataType_t type;
  const void* on_device = nullptr;
  std::byte value[sizeof(double)] = {};
};

/// The object behind an `ncclWindow_t`, or behind a handle from `ncclCommRegister`.
struct registered_memory {
  void* memory = nullptr;
  registration hold = {};
  window_ends window = {};  ///< Empty unless it is a window.
};

/// The object behind an `ncclComm_t`. A `task` creates its communicator, on another thread.
class comm_state {
 public:
  /// Each thread throws its own copy, because ThreadSanitizer cannot see the reference counting of
  /// a shared `exception_ptr`.
  using failure = std::optional<error>;
  using outcome = std::shared_future<failure>;

  explicit comm_state(configuration chosen) : config(chosen) {}

  /// This process's communicators. The table is never destroyed, since CUDA may be gone at exit.
  static handle_table<ncclComm_t, std::shared_ptr<comm_state>>& all() {
    static auto& table = *new handle_table<ncclComm_t, std::shared_ptr<comm_state>>;
    return table;
  }

  static std::shared_ptr<comm_state> of(ncclComm_t handle) { return known(all().find(handle)); }
  static std::shared_ptr<comm_state> take(ncclComm_t handle) { return known(all().take(handle)); }

  static std::shared_ptr<comm_state> create(configuration chosen) {
    auto made = std::make_shared<comm_state>(chosen);
    all().add(made->handle(), made);
    return made;
  }

  ncclComm_t handle() noexcept { return reinterpret_cast<ncclComm_t>(this); }

  /// Registers a task, and returns the previous one, which it must wait for. The first task creates
  /// the communicator.
  outcome enqueue(const outcome& task) {
    const std::scoped_lock lock(mutex_);
    if (!creation_.valid()) creation_ = task;
    is_ready_ = false;
    return std::exchange(latest_, task);
  }

  /// Called by the task that creates the communicator.
  void adopt(communicator made) noexcept { comm_ = std::move(made); }

  /// Waits for a task and rethrows its error. Throws `aborted` if `abort` is called meanwhile.
  void await(const outcome& task) const {
    wait_unless_aborted(task);
    if (const failure& cause = task.get()) throw error(*cause);
  }

  /// Waits until the communicator has been created, and returns it.
  communicator& made() {
    const outcome creation = tasks().first;
    if (!creation.valid()) {
      throw_invalid_argument(
          "the communicator is made when its group ends; call ncclGroupEnd before using it");
    }
    await(creation);
    return comm_;
  }

  /// Waits for all tasks and returns the communicator, which has failed if any task has.
  communicator& ready() {
    if (is_ready_) return comm_;
    wait_unless_aborted(tasks().second);
    communicator& comm = made();
    const std::scoped_lock lock(mutex_);
    is_ready_ = has_ended(latest_);
    return comm;
  }

  /// For a task, which all ranks run.
  one_sided_channel& set_up_one_sided_calls() {
    if (!one_sided_) one_sided_.emplace(comm_, config.signals, config.contexts);
    return *one_sided_;
  }

  one_sided_channel& one_sided_calls() {
    if (!one_sided_) {
      misuse("one-sided calls are not set up; register a window, or set the config's rmaEagerInit");
    }
    return *one_sided_;
  }

  /// Whether all tasks have ended. If so, it throws the communicator's failure, unless that is
  /// revoked.
  bool poll() {
    if (!has_ended(tasks().second)) return false;
    error_state& errors = access::state(made())->error_state();
    if (!is_revoked_) errors.throw_if_failed();
    return true;
  }

  /// While it lives, `abort` knows that a call is in progress.
  class call_guard {
   public:
    explicit call_guard(std::shared_ptr<comm_state> target) : state_(std::move(target)) {
      ++state_->active_calls_;
    }
    call_guard(call_guard&&) noexcept = default;
    call_guard& operator=(call_guard&&) = delete;
    ~call_guard() {
      if (state_) --state_->active_calls_;
    }

    comm_state* operator->() const {
      state_->throw_if_aborted();
      if (state_->is_revoked_) misuse("the communicator is revoked; shrink, split or destroy it");
      return state_.get();
    }

    /// `comm_state::ready`, for a call.
    communicator& ready() const {
      communicator& comm = (*this)->ready();
      if (state_->is_suspended) misuse("the communicator is suspended; call ncclCommResume");
      return comm;
    }

    /// Called after issuing the call, because frameworks then make other streams wait for it.
    void yield_to_peers() const { access::state(state_->comm_)->local().yield_to_peers(); }

   private:
    std::shared_ptr<comm_state> state_;
  };

  /// Programs also call `ncclCommAbort` to shut down normally, while their peers may still be in
  /// the last call. So an idle rank only leaves, without failing the communicator.
  void abort() {
    is_aborted_ = true;
    end_calls();
  }

  void revoke() {
    if (is_revoked_.exchange(true)) throw_invalid_argument("the communicator is revoked already");
    end_calls();
  }

  bool is_revoked() const noexcept { return is_revoked_; }

  const configuration config;
  handle_table<int, factor> factors;
  handle_table<const void*, std::shared_ptr<registered_memory>> registrations;
  std::atomic<bool> is_suspended = false;
  std::atomic<std::size_t> suspended_bytes = 0;

 private:
  static std::shared_ptr<comm_state> known(std::optional<std::shared_ptr<comm_state>> found) {
    if (!found) {
      throw_invalid_argument("the communicator is null, destroyed, or not from this library");
    }
    return std::move(*found);
  }

  void end_calls() {
    const auto [creation, latest] = tasks();
    if (!has_ended(creation) || !comm_) return;
    const rank_state& rank = *access::state(comm_);
    // A call that has completed here may still be leaving, which takes no time if its peers are
    // well.
    const auto has_sent_all = [&] { return rank.peers().one_island() || rank.net().is_idle(); };
    if (active_calls_ != 0 || !has_ended(latest) || !rank.local().is_idle() ||
        !poll_until(after(std::chrono::seconds(1)), has_sent_all)) {
      comm_.abort();
    }
  }

  static bool has_ended(const outcome& task) {
    return task.valid() && task.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  }

  void wait_unless_aborted(const outcome& task) const {
    while (task.valid() &&
           task.wait_for(std::chrono::milliseconds(10)) != std::future_status::ready) {
      throw_if_aborted();
    }
  }

  std::pair<outcome, outcome> tasks() const {
    const std::scoped_lock lock(mutex_);
    return {creation_, latest_};
  }

  void throw_if_aborted() const {
    if (is_aborted_) throw error(errc::aborted, "another thread has called ncclCommAbort");
  }

  communicator comm_;
  std::optional<one_sided_channel> one_sided_;
  mutable std::mutex mutex_;
  outcome creation_;
  outcome latest_;
  std::atomic<int> active_calls_ = 0;
  std::atomic<bool> is_aborted_ = false;
  std::atomic<bool> is_revoked_ = false;
  std::atomic<bool> is_ready_ = false;  ///< Spares each call the lock and the futures.
};

}  // namespace plenum::detail::nccl
