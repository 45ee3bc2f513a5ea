#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <shared_mutex>
#include <utility>

namespace plenum::detail::nccl {

/// A thread-safe map from handles to objects. A stale or foreign handle finds nothing.
template <class Handle, class Value>
class handle_table {
 public:
  void add(Handle handle, Value value) {
    const std::scoped_lock lock(mutex_);
    values_.insert_or_assign(handle, std::move(value));
  }

  std::optional<Value> find(Handle handle) const {
    const std::shared_lock lock(mutex_);
    const auto found = values_.find(handle);
    return found == values_.end() ? std::nullopt : std::optional(found->second);
  }

  /// Removes the value and returns it, so that it is destroyed outside the lock.
  std::optional<Value> take(Handle handle) {
    const std::scoped_lock lock(mutex_);
    const auto node = values_.extract(handle);
    return node ? std::optional(std::move(node.mapped())) : std::nullopt;
  }

 private:
  mutable std::shared_mutex mutex_;
  std::map<Handle, Value> values_;
};

}  // namespace plenum::detail::nccl
