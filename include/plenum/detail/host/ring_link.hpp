#pragma once

#include <plenum/detail/host/message_link.hpp>
#include <plenum/detail/shm/island.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/detail/util/host_copy.hpp>
#include <plenum/detail/util/prefetch.hpp>
#include <plenum/detail/util/table.hpp>

#include <algorithm>
#include <atomic>
#include <bit>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace plenum::detail {

/// The `message_link` inside an island: a ring buffer in shared memory for each ordered pair of
/// ranks. A ring holds records, which start on a cache line with their length. The reader polls
/// that word, so a short message costs it a single cache miss.
class ring_link final : public message_link {
 public:
  /// The shared memory that it needs. A page takes no physical memory until it is touched.
  static std::size_t bytes(int island_size) {
    const auto ranks = static_cast<std::size_t>(island_size);
    return ranks * (flag_bytes(ranks) + ranks * (line + ring_bytes(ranks)));
  }

  ring_link(island& members, std::byte* shared)
      : island_(members), shared_(shared), positions_(members.island_size()) {}

  std::string_view transport_name() const override { return island_.transport_name(); }
  bool allows_buffering() const override { return true; }
  std::size_t piece_bytes() const override { return 256 * kibibyte; }

  bool has_room(int peer, std::size_t payload_bytes) override {
    // A record may be cut short by the end of the ring, and each needs a word and padding.
    const std::size_t records = payload_bytes / longest_record + 3;
    const std::size_t needed = sizeof(envelope) + payload_bytes + records * line;
    return free_bytes(index_of(peer), needed) >= needed;
  }

  std::size_t write(int peer, const envelope& head, std::span<const std::byte> payload,
                    std::size_t done) override {
    const int to = index_of(peer);
    position& mine = positions_[to];
    const std::size_t total = sizeof(head) + payload.size();
    const std::size_t before = done;
    while (done < total) {
      const std::size_t at = mine.written & (ring_bytes_ - 1);
      const std::size_t wanted =
          std::min({round_up(sizeof(word) + total - done, line), longest_record, ring_bytes_ - at});
      const std::size_t room = lesser(wanted, free_bytes(to, wanted));
      if (room == 0) break;
      if (mine.written == 0) flag_of(to, me_).store(1);
      const std::size_t length = lesser(room - sizeof(word), total - done);
      fill(ring(me_, to) + at + sizeof(word), length, head, payload, done);
      done += length;
      mine.written += room;
      // The reader looks there next, and must not take the data of an earlier lap for a length.
      length_at(me_, to, mine.written).store(0, std::memory_order_relaxed);
      length_at(me_, to, at).store(length, std::memory_order_release);
    }
    prefetch_for_store(ring(me_, to) + ((mine.written + 2 * line) & (ring_bytes_ - 1)));
    if (head.is_message()) mine.end_of_messages = mine.written;
    return done - before;
  }

  std::size_t read(int peer, std::span<std::byte> rest) override {
    const int from = index_of(peer);
    position& mine = positions_[from];
    if (mine.read == 0 && !has_written(peer)) return 0;  // keeps its pages untouched
    const std::size_t length = length_at(from, me_, mine.read).load(std::memory_order_acquire);
    const std::size_t bytes = lesser(rest.size(), length - mine.read_of_record);
    if (bytes == 0) return 0;
    const std::byte* const record = ring(from, me_) + (mine.read & (ring_bytes_ - 1));
    host_copy(rest.data(), record + sizeof(word) + mine.read_of_record, bytes);
    mine.read_of_record += bytes;
    if (mine.read_of_record == length) {
      mine.read_of_record = 0;
      mine.read += round_up(sizeof(word) + length, line);
      state_of(from, me_).read.store(mine.read, std::memory_order_release);
    }
    return bytes;
  }

  bool is_closed(int peer) override {
    return island_.error_state().status_block().status_of(index_of(peer)).left.load();
  }
  bool has_left(int /*peer*/) const override { return false; }  // See `has_missed_message`.
  bool wait(int /*peer*/, std::chrono::nanoseconds /*limit*/) override { return false; }
  void throw_if_closed(int /*peer*/) override {}
  void ignore_errors() noexcept override {}
  void abandon() noexcept override {}

  /// Set while the rank `reader` copies from the buffer of the rank `owner`.
  std::atomic<bool>& is_copying(int owner, int reader) const {
    return state_of(index_of(owner), index_of(reader)).is_copying;
  }

  /// The `ticket` of the one location that `owner` has offered to `reader` and may revoke, or 0.
  std::atomic<std::uint64_t>& open_ticket(int owner, int reader) const {
    return state_of(index_of(owner), index_of(reader)).open_ticket;
  }

  /// Whether `peer` has ever written to this rank.
  bool has_written(int peer) const { return flag_of(me_, index_of(peer)).load() != 0; }

  /// Says that this rank is about to read its rings for the last time.
  void announce_end() const { flag_of(me_, island_.island_size()).store(1); }

  /// Whether a message to `peer` has come too late for that.
  bool has_missed_message(int peer) const {
    const int to = index_of(peer);
    if (positions_[to].end_of_messages == 0) return false;
    return flag_of(to, island_.island_size()).fetch_or(0) != 0 &&
           state_of(me_, to).read.load() < positions_[to].end_of_messages;
  }

 private:
  using word = std::uint64_t;

  static constexpr std::size_t line = 64;

  /// The reader copies one record while the writer fills the next.
  static constexpr std::size_t longest_record = 8 * kibibyte;

  /// What the reader of a ring shows to its writer.
  struct alignas(line) reader_state {
    std::atomic<std::uint64_t> read;
    std::atomic<std::uint64_t> open_ticket;
    std::atomic<bool> is_copying;
  };

  /// This rank's places in the two rings that it shares with a peer, in bytes since the start.
  struct position {
    std::uint64_t written = 0;
    std::uint64_t seen_read = 0;  ///< The peer's `read`, as it was at the last look.
    std::uint64_t end_of_messages = 0;
    std::uint64_t read = 0;
    std::size_t read_of_record = 0;
  };

  /// Large islands get smaller rings, to keep the whole within 512 MiB of addresses.
  static std::size_t ring_bytes(std::size_t ranks) {
    return std::clamp(std::bit_floor(512 * mebibyte / (ranks * ranks)), 4 * line, 128 * kibibyte);
  }

  /// A rank has a flag for each rank, which says that it has written, and one for its own end.
  static std::size_t flag_bytes(std::size_t ranks) { return round_up(ranks + 1, line); }

  static void fill(std::byte* to, std::size_t length, const envelope& head,
                   std::span<const std::byte> payload, std::size_t done) {
    const std::size_t of_head = done < sizeof(head) ? lesser(length, sizeof(head) - done) : 0;
    if (of_head != 0) std::copy_n(raw_bytes(&head).data() + done, of_head, to);
    if (of_head == length) return;
    host_copy(to + of_head, payload.data() + (done + of_head - sizeof(head)), length - of_head);
  }

  /// Looks at the reader's line only if it must. One line stays free for the next length.
  std::size_t free_bytes(int to, std::size_t wanted) {
    position& mine = positions_[to];
    const auto known = [&] { return ring_bytes_ - line - (mine.written - mine.seen_read); };
    if (known() < wanted) mine.seen_read = state_of(me_, to).read.load(std::memory_order_acquire);
    return known();
  }

  int index_of(int peer) const { return island_.peer_table().places().island_rank_of(peer); }

  std::atomic_ref<std::uint8_t> flag_of(int owner, int index) const {
    auto* const flags = reinterpret_cast<std::uint8_t*>(shared_);
    return std::atomic_ref(flags[static_cast<std::size_t>(owner) * flag_bytes(ranks_) +
                                 static_cast<std::size_t>(index)]);
  }

  reader_state& state_of(int from, int to) const {
    const std::size_t pair = static_cast<std::size_t>(from) * ranks_ + static_cast<std::size_t>(to);
    return *reinterpret_cast<reader_state*>(shared_ + ranks_ * flag_bytes(ranks_) +
                                            pair * (line + ring_bytes_));
  }

  std::byte* ring(int from, int to) const {
    return reinterpret_cast<std::byte*>(&state_of(from, to) + 1);
  }

  std::atomic_ref<word> length_at(int from, int to, std::uint64_t place) const {
    return std::atomic_ref(*reinterpret_cast<word*>(ring(from, to) + (place & (ring_bytes_ - 1))));
  }

  island& island_;
  std::byte* shared_;
  int me_ = island_.island_rank();
  std::size_t ranks_ = static_cast<std::size_t>(island_.island_size());
  std::size_t ring_bytes_ = ring_bytes(ranks_);
  table<position> positions_;
};

}  // namespace plenum::detail
