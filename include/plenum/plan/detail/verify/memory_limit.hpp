#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/util/bytes.hpp>

#include <cstddef>
#include <deque>
#include <functional>
#include <map>
#include <string_view>
#include <utility>
#include <vector>

namespace plenum::detail {

/// While it exists, limits the memory that `limited_allocator` hands out on this thread.
class memory_limit {
 public:
  memory_limit(std::string_view plan_source, std::size_t bytes)
      : source_(plan_source), limit_(bytes) {
    current = this;
  }
  memory_limit(const memory_limit&) = delete;
  memory_limit& operator=(const memory_limit&) = delete;
  ~memory_limit() { current = nullptr; }

  /// Counts an allocation. Throws `invalid_argument` if it would exceed the limit.
  static void acquire(std::size_t bytes) {
    if (current == nullptr) return;
    if (bytes + overhead > current->limit_ - current->held_) {
      throw_invalid_argument(current->source_, ": the plan is too large to verify in ",
                             current->limit_ / mebibyte,
                             " MiB; verify it for fewer ranks or blocks");
    }
    current->held_ += bytes + overhead;
  }

  static void release(std::size_t bytes) noexcept {
    if (current != nullptr) current->held_ -= bytes + overhead;
  }

 private:
  static constexpr std::size_t overhead = 16;  ///< What `malloc` adds to each allocation.

  static inline thread_local memory_limit* current = nullptr;
  std::string_view source_;
  std::size_t limit_;
  std::size_t held_ = 0;
};

template <class T>
struct limited_allocator {
  using value_type = T;

  limited_allocator() = default;
  template <class Other>
  limited_allocator(limited_allocator<Other> /*other*/) noexcept {}  // NOLINT(*-explicit-*)

  // NOLINTBEGIN(bugprone-sizeof-expression): containers allocate pointers too.
  T* allocate(std::size_t count) {
    memory_limit::acquire(count * sizeof(T));
    return std::allocator<T>().allocate(count);
  }
  void deallocate(T* values, std::size_t count) noexcept {
    memory_limit::release(count * sizeof(T));
    std::allocator<T>().deallocate(values, count);
  }
  // NOLINTEND(bugprone-sizeof-expression)

  friend bool operator==(limited_allocator /*a*/, limited_allocator /*b*/) noexcept { return true; }
};

template <class T>
using limited_vector = std::vector<T, limited_allocator<T>>;

template <class T>
using limited_deque = std::deque<T, limited_allocator<T>>;

template <class Key, class T>
using limited_map = std::map<Key, T, std::less<>, limited_allocator<std::pair<const Key, T>>>;

}  // namespace plenum::detail
