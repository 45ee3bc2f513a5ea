#pragma once

#include <plenum/detail/call/extents.hpp>
#include <plenum/detail/call/signature.hpp>
#include <plenum/detail/protocol/kernel_status.hpp>
#include <plenum/detail/util/bytes.hpp>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>

namespace plenum::detail {

/// A rank's last calls and what it waits for. It is trivially copyable, so that it can be sent.
struct call_history {
  static constexpr std::uint32_t most_calls = 8;

  using entry = call_entry;
  using role = call_entry::role;

  entry calls[most_calls];       ///< The newest first.
  file_name files[most_calls];   ///< The source file of each.
  std::uint64_t collectives[2];  ///< The number of host and of device collectives so far.
  std::uint32_t count;
  std::int32_t awaited;  ///< The rank that it has been waiting for, or `nobody`.
  double idle_seconds;   ///< The time since it last made progress.

  /// Validates a history that was received over a network.
  bool is_sound() const noexcept {
    for (std::uint32_t i = 0; i < count && i < most_calls; ++i) {
      if (!calls[i].call.is_sound() || calls[i].part > role::receiver || calls[i].on_device > 1 ||
          files[i][sizeof(files[i]) - 1] != '\0') {
        return false;
      }
    }
    return count <= most_calls && idle_seconds >= 0;
  }
};

/// A ring buffer of the last calls that a rank's host has recorded. Each slot is a seqlock, so any
/// thread of the island may read it at any time. It starts as zero bytes.
class flight_recorder {
 public:
  /// Records a call, and numbers it if it is a collective.
  void note(call_history::entry made, const char* file) noexcept {
    if (made.part == call_history::role::collective) {
      std::atomic<std::uint64_t>& collectives = collectives_[made.on_device];
      made.number = collectives.load(std::memory_order_relaxed) + 1;
      collectives.store(made.number, std::memory_order_relaxed);
    }
    // A device communicator and its `host()` may be used at once.
    const std::uint64_t stamp = recorded_.fetch_add(1, std::memory_order_relaxed) + 1;
    slot& next = slots_[stamp % call_history::most_calls];
    std::uint64_t words[entry_words];
    std::memcpy(words, &made, sizeof(made));
    next.stamp.store(0, std::memory_order_relaxed);
    for (std::size_t i = 0; i < entry_words; ++i) {
      next.words[i].store(words[i], std::memory_order_release);
    }
    next.file.store(file, std::memory_order_release);
    next.stamp.store(stamp, std::memory_order_release);
  }

  /// How many calls have been recorded, and how many of them were collectives in one space.
  std::uint64_t recorded() const noexcept { return recorded_.load(std::memory_order_relaxed); }
  std::uint64_t collectives(bool on_device) const noexcept {
    return collectives_[on_device ? 1 : 0].load(std::memory_order_relaxed);
  }

  /// Calls `visit(note)` for each call, from the newest. Only the rank's own process can follow the
  /// pointers to file names.
  template <class Visit>
  void for_each(bool in_its_process, const Visit& visit) const noexcept {
    const std::uint64_t newest = recorded_;
    for (std::uint64_t stamp = newest; stamp != 0 && newest - stamp < call_history::most_calls;
         --stamp) {
      const slot& next = slots_[stamp % call_history::most_calls];
      if (next.stamp != stamp) continue;
      std::uint64_t words[entry_words];
      for (std::size_t i = 0; i < entry_words; ++i) words[i] = next.words[i];
      const char* const file = next.file;
      if (next.stamp != stamp) continue;
      call_note note{.entry = load_as<call_entry>(words), .stamp = stamp};
      if (in_its_process && file != nullptr) copy_file_name(note.file, file);
      visit(note);
    }
  }

 private:
  static constexpr std::size_t entry_words = sizeof(call_history::entry) / sizeof(std::uint64_t);

  struct alignas(cache_line) slot {
    std::atomic<std::uint64_t> stamp;  ///< Zero while it is written.
    std::atomic<const char*> file;
    std::atomic<std::uint64_t> words[entry_words];
  };

  slot slots_[call_history::most_calls];
  std::atomic<std::uint64_t> recorded_;
  std::atomic<std::uint64_t> collectives_[2];
};

}  // namespace plenum::detail
