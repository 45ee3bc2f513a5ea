#pragma once

#include <iterator>
#include <list>
#include <utility>

namespace plenum::detail {

/// Keeps the nodes that leave some lists for those that join them, so that a steady load allocates
/// nothing.
template <class T>
class spare_nodes {
  using list = std::list<T>;

 public:
  typename list::iterator push_back(list& to, T value) {
    if (spare_.empty()) return to.insert(to.end(), std::move(value));
    to.splice(to.end(), spare_, spare_.begin());
    to.back() = std::move(value);
    return std::prev(to.end());
  }

  void erase(list& from, typename list::iterator place) noexcept {
    spare_.splice(spare_.begin(), from, place);
  }

 private:
  list spare_;
};

}  // namespace plenum::detail
