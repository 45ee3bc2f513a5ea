#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/util/bytes.hpp>

#include <cstddef>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

namespace plenum::detail {

/// Bounds what the `limited` containers of the calling thread hold, for as long as it lives.
class memory_limit {
 public:
  memory_limit(std::string_view plan_source, std::size_t bytes)
      : source_(plan_source), limit_(bytes) {
    current = this;
  }
  memory_limit(const memory_limit&) = delete;
  memory_limit& operator=(const memory_limit&) = delete;
  ~memory_limit() { current = nullptr; }

  /// Counts an allocation, or refuses the plan.
  static void take(std::size_t bytes) {
    if (current == nullptr) return;
    if (bytes + overhead > current->limit_ - current->held_) {
      throw_invalid_argument(current->source_, ": the plan is too large to verify in ",
                             current->limit_ / mebibyte,
                             " MiB; verify it for fewer ranks or blocks");
    }
    current->held_ += bytes + overhead;
  }

  static void give_back(std::size_t bytes) noexcept {
    if (current != nullptr) current->held_ -= bytes + overhead;
  }

 private:
  static constexpr std::size_t overhead = 16;  ///< Of `malloc`.

  static inline thread_local memory_limit* current = nullptr;
  std::string_view source_;
  std::size_t limit_;
  std::size_t held_ = 0;
};

template <class T>
struct limited {
  using value_type = T;

  limited() = default;
  template <class Other>
  limited(limited<Other> /*other*/) noexcept {}  // NOLINT(*-explicit-*)

  // NOLINTBEGIN(bugprone-sizeof-expression): containers allocate pointers too.
  T* allocate(std::size_t count) {
    memory_limit::take(count * sizeof(T));
    return std::allocator<T>().allocate(count);
  }
  void deallocate(T* values, std::size_t count) noexcept {
    memory_limit::give_back(count * sizeof(T));
    std::allocator<T>().deallocate(values, count);
  }
  // NOLINTEND(bugprone-sizeof-expression)

  friend bool operator==(limited /*a*/, limited /*b*/) noexcept { return true; }
};

template <class T>
using limited_vector = std::vector<T, limited<T>>;

template <class T>
using limited_deque = std::deque<T, limited<T>>;

template <class Key, class T>
using limited_map = std::map<Key, T, std::less<>, limited<std::pair<const Key, T>>>;

}  // namespace plenum::detail
