#pragma once

#include <cstdint>
#include <mutex>
#include <optional>
#include <utility>

namespace plenum::detail {

/// Holds a value that other threads of the process may copy, through a handle of plain bytes.
///
/// A pointer would be unsafe: after a failure, the owner may be destroyed before a peer reads it. A
/// handle is always safe to use, and yields nothing once the owner has been destroyed.
template <class T>
class offered {
  /// Slots are reused and never freed. `version` distinguishes successive uses.
  struct slot {
    std::mutex mutex;
    std::uint64_t version = 0;
    T value = {};
    slot* next_free = nullptr;
  };

 public:
  class handle {
   public:
    handle() = default;

    std::optional<T> copy() const {
      const std::scoped_lock lock(slot_->mutex);
      return slot_->version == version_ ? std::optional(slot_->value) : std::nullopt;
    }

   private:
    friend offered;
    explicit handle(slot* place) noexcept : slot_(place), version_(place->version) {}

    slot* slot_ = nullptr;
    std::uint64_t version_ = 0;
  };

  explicit offered(T value) : slot_(take_slot()) { slot_->value = std::move(value); }

  offered(const offered&) = delete;
  offered& operator=(const offered&) = delete;

  ~offered() {
    std::unique_lock own(slot_->mutex);
    ++slot_->version;
    own.unlock();
    slot_->value = {};
    const std::scoped_lock lock(free_mutex);
    slot_->next_free = std::exchange(first_free, slot_);
  }

  handle get() const noexcept { return handle(slot_); }

 private:
  static slot* take_slot() {
    const std::scoped_lock lock(free_mutex);
    return first_free == nullptr ? new slot : std::exchange(first_free, first_free->next_free);
  }

  static inline std::mutex free_mutex;
  static inline slot* first_free = nullptr;
  slot* slot_;
};

}  // namespace plenum::detail
