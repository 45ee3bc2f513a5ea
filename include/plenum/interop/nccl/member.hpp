#pragma once

#include <plenum/communicator/registration.hpp>
#include <plenum/core/error.hpp>
#include <plenum/detail/comm/rank.hpp>
#include <plenum/interop/nccl/handle_table.hpp>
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

/// What a window, or the handle of registered memory, stands for.
struct registered_memory {
  void* memory = nullptr;
  registration hold = {};
};

/// What an `ncclComm_t` stands for. Its communicator is made by a job, on a thread of its own.
class member {
 public:
  /// Threads throw copies: ThreadSanitizer cannot see them let go of a shared exception.
  using failure = std::optional<error>;
  using outcome = std::shared_future<failure>;

  explicit member(configuration chosen) : config(chosen) {}

  /// Those of this process. It is never destroyed, since CUDA may be gone by then.
  static handle_table<ncclComm_t, std::shared_ptr<member>>& all() {
    static auto& table = *new handle_table<ncclComm_t, std::shared_ptr<member>>;
    return table;
  }

  static std::shared_ptr<member> of(ncclComm_t handle) { return known(all().find(handle)); }
  static std::shared_ptr<member> take(ncclComm_t handle) { return known(all().take(handle)); }

  static std::shared_ptr<member> create(configuration chosen) {
    auto made = std::make_shared<member>(chosen);
    all().add(made->handle(), made);
    return made;
  }

  ncclComm_t handle() noexcept { return reinterpret_cast<ncclComm_t>(this); }

  /// Notes a job on this member, and returns the one that it follows. The first makes it.
  outcome enqueue(const outcome& job) {
    const std::scoped_lock lock(mutex_);
    if (!making_.valid()) making_ = job;
    return std::exchange(latest_, job);
  }

  /// For the job that makes it.
  void adopt(communicator made) noexcept { comm_ = std::move(made); }

  /// Waits for a job, and throws what it threw, or that this member has been aborted.
  void await(const outcome& job) const {
    outlast(job);
    if (const failure& cause = job.get()) throw error(*cause);
  }

  /// The communicator, once it is made.
  communicator& made() {
    const outcome making = jobs().first;
    if (!making.valid()) {
      throw_invalid_argument(
          "the communicator is made when its group ends; call ncclGroupEnd before using it");
    }
    await(making);
    return comm_;
  }

  /// The same once all jobs on it have ended. One that has failed has failed the communicator.
  communicator& ready() {
    outlast(jobs().second);
    return made();
  }

  /// Whether no job is under way. Throws the communicator's failure.
  bool poll() {
    if (!has_ended(jobs().second)) return false;
    access::state(made())->error_state().throw_if_failed();
    return true;
  }

  /// Shows `abort` that a call is being made, for as long as it lives.
  class caller {
   public:
    explicit caller(std::shared_ptr<member> subject) : member_(std::move(subject)) {
      ++member_->callers_;
    }
    caller(caller&&) noexcept = default;
    caller& operator=(caller&&) = delete;
    ~caller() {
      if (member_) --member_->callers_;
    }

    member* operator->() const {
      member_->throw_if_aborted();
      return member_.get();
    }

    /// After its call is issued. Frameworks go on to make their other streams wait for it.
    void make_way() const { access::state(member_->comm_)->local().yield_to_peers(); }

   private:
    std::shared_ptr<member> member_;
  };

  /// Programs also end with an abort, when their peers may still be in the last call. So a rank
  /// with nothing under way only leaves.
  void abort() {
    is_aborted_ = true;
    const auto [making, latest] = jobs();
    if (!has_ended(making) || !comm_) return;
    if (callers_ != 0 || !has_ended(latest) || !access::state(comm_)->local().is_idle())
      comm_.abort();
  }

  const configuration config;
  handle_table<int, factor> factors;
  handle_table<const void*, std::shared_ptr<registered_memory>> registrations;

 private:
  static std::shared_ptr<member> known(std::optional<std::shared_ptr<member>> found) {
    if (!found)
      throw_invalid_argument("the communicator is null, destroyed, or not from this library");
    return std::move(*found);
  }

  static bool has_ended(const outcome& job) {
    return job.valid() && job.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  }

  void outlast(const outcome& job) const {
    while (job.valid() &&
           job.wait_for(std::chrono::milliseconds(10)) != std::future_status::ready) {
      throw_if_aborted();
    }
  }

  std::pair<outcome, outcome> jobs() const {
    const std::scoped_lock lock(mutex_);
    return {making_, latest_};
  }

  void throw_if_aborted() const {
    if (is_aborted_) throw error(errc::aborted, "another thread has called ncclCommAbort");
  }

  communicator comm_;
  mutable std::mutex mutex_;
  outcome making_;
  outcome latest_;
  std::atomic<int> callers_ = 0;
  std::atomic<bool> is_aborted_ = false;
};

}  // namespace plenum::detail::nccl
