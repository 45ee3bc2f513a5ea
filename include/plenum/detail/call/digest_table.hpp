#pragma once

#include <atomic>
#include <cstdint>
#include <utility>

namespace plenum::detail {

/// Maps the digests in signatures back to text, for error messages. Entries are never removed, so
/// any thread may read the table at any time, even during `exit`.
template <class Value>
class digest_table {
 public:
  static void add(std::uint32_t digest, Value value) {
    auto* const added = new entry{digest, std::move(value)};
    while (!newest().compare_exchange_weak(added->older, added)) {
    }
  }

  /// Null if only another process knows this digest.
  static const Value* find(std::uint32_t digest) noexcept {
    const entry* next = newest();
    while (next != nullptr && next->digest != digest) next = next->older;
    return next == nullptr ? nullptr : &next->value;
  }

 private:
  struct entry {
    std::uint32_t digest;
    Value value;
    const entry* older = nullptr;
  };

  static std::atomic<const entry*>& newest() noexcept {
    static std::atomic<const entry*> head = nullptr;
    return head;
  }
};

}  // namespace plenum::detail
