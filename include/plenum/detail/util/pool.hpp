#pragma once

#include <deque>
#include <vector>

namespace plenum::detail {

/// Objects that keep their addresses and are used again, so that a steady load allocates nothing.
template <class T>
class pool {
 public:
  /// A new object, or one in the state in which it was given back.
  T& take() {
    if (idle_.empty()) {
      if (idle_.capacity() <= all_.size()) idle_.reserve(2 * all_.size() + 1);
      return all_.emplace_back();
    }
    T& found = *idle_.back();
    idle_.pop_back();
    return found;
  }

  /// It cannot throw, since `take` has made room.
  void give_back(T& object) noexcept { idle_.push_back(&object); }

  /// All objects, whether taken or not.
  auto begin() noexcept { return all_.begin(); }
  auto end() noexcept { return all_.end(); }

 private:
  std::deque<T> all_;
  std::vector<T*> idle_;
};

}  // namespace plenum::detail
