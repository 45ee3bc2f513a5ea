#pragma once

#include <plenum/memory/region.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>

namespace plenum::detail {

/// Maps another process's allocation once, however many ranks and regions of this process use it,
/// and unmaps it after the last use. `key` identifies the allocation, since addresses get reused.
inline std::shared_ptr<std::byte> map_once(const std::array<std::uint64_t, 3>& key,
                                           const std::function<region()>& map) {
  static std::mutex mutex;
  // Never destroyed, since a background thread may be mapping while the process exits.
  static auto& mapped = *new std::map<std::array<std::uint64_t, 3>, std::weak_ptr<std::byte>>;

  const std::scoped_lock lock(mutex);
  if (const auto known = mapped.find(key); known != mapped.end()) {
    if (std::shared_ptr<std::byte> memory = known->second.lock()) return memory;
  }
  std::erase_if(mapped, [](const auto& entry) { return entry.second.expired(); });
  std::shared_ptr<std::byte> memory = map().memory;
  mapped[key] = memory;
  return memory;
}

}  // namespace plenum::detail
