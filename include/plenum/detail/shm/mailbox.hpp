#pragma once

#include <plenum/detail/shm/host_barrier.hpp>
#include <plenum/detail/util/bytes.hpp>

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace plenum::detail {

/// The state that the sender or the receiver of a pair of ranks publishes. Messages are numbered
/// from 1, and only the rank that owns this end writes to it.
struct mailbox_end {
  /// Double-buffered: a rank posts its next message while its peer may still read this one.
  host_barrier::descriptor_slot slots[2];

  /// The last message for which this rank no longer needs its peer's memory.
  alignas(cache_line) std::atomic<std::uint64_t> finished;
  alignas(cache_line) std::uint64_t issued;

  void post(std::uint64_t number, const call_descriptor& mine) noexcept {
    slots[number % 2].posted = mine;
    slots[number % 2].number.store(static_cast<std::uint32_t>(number));
  }
  bool has_posted(std::uint64_t number) const noexcept {
    return slots[number % 2].number.load() == static_cast<std::uint32_t>(number);
  }
  const call_descriptor& of(std::uint64_t number) const noexcept {
    return slots[number % 2].posted;
  }
};

/// Where the hosts of device messages meet: a mailbox for each ordered pair of ranks in an island.
/// A page takes no physical memory until it is touched.
class mailboxes {
 public:
  static std::size_t bytes(int island_size) {
    const auto count = static_cast<std::size_t>(island_size);
    return count * count * 2 * sizeof(mailbox_end);
  }

  mailboxes(std::byte* shared, int island_size)
      : ends_(reinterpret_cast<mailbox_end*>(shared)), island_size_(island_size) {}

  mailbox_end& end(int from, int to, bool of_sender) const noexcept {
    return ends_[2 * (from * island_size_ + to) + (of_sender ? 1 : 0)];
  }

 private:
  mailbox_end* ends_;
  int island_size_;
};

}  // namespace plenum::detail
