#pragma once

#include <plenum/detail/call/call.hpp>

#include <mutex>
#include <utility>

namespace plenum::detail {

/// The kernel tables of all calls that the program contains. Loading a kernel waits for the running
/// ones, which may wait for a peer that waits for this rank's next call. So a rank whose calls only
/// enqueue loads them all when it is created.
class kernel_list {
 public:
  using getter = const kernel_table& (*)();

  /// Is in the list for as long as it lives, which ends early in a library that is unloaded.
  class entry {
   public:
    explicit entry(getter get) noexcept : get_(get) {
      const std::scoped_lock lock(mutex);
      next_ = std::exchange(first, this);
    }
    entry(const entry&) = delete;
    entry& operator=(const entry&) = delete;

    ~entry() {
      const std::scoped_lock lock(mutex);
      entry** link = &first;
      while (*link != this) link = &(*link)->next_;
      *link = next_;
    }

   private:
    friend kernel_list;

    getter get_;
    entry* next_ = nullptr;
  };

  template <class Visit>
  static void for_each(const Visit& visit) {
    const std::scoped_lock lock(mutex);
    for (const entry* next = first; next != nullptr; next = next->next_) visit(next->get_());
  }

 private:
  static inline std::mutex mutex;
  static inline entry* first = nullptr;
};

/// The one copy of the table that `Make()` returns. A program that can call `get` has it in the
/// `kernel_list` from its start.
template <auto Make>
class listed_kernels {
 public:
  static const kernel_table& get() {
    static const auto kernels = Make();
    static_cast<void>(&listed);
    return kernels;
  }

 private:
  static inline kernel_list::entry listed{get};  // NOLINT(bugprone-throwing-static-initialization)
};

}  // namespace plenum::detail
