#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/detail/util/leak.hpp>
#include <plenum/memory/space.hpp>
#include <plenum/transport/concepts.hpp>
#include <plenum/transport/detail/mpi_channel.hpp>

#include <mpi.h>
#include <sched.h>

#include <algorithm>
#include <any>
#include <chrono>
#include <cstddef>
#include <deque>
#include <memory>
#include <span>
#include <string_view>
#include <thread>
#include <unordered_map>
#include <utility>
#include <vector>

namespace plenum {
namespace transport {

/// Connects any two ranks over MPI's network. The communicator must come from `from_mpi`, or be
/// split or shrunk from one that does.
///
/// Below `MPI_THREAD_MULTIPLE` it serves only blocking host calls, from the thread that created the
/// communicator. A device communicator then skips it and uses its next transport.
class mpi {
 public:
  /// As shown in `stats`.
  static constexpr std::string_view name = "mpi";

  /// Where a rank receives.
  class address {
    friend mpi;

    int rank_ = 0;
    int tag_ = 0;
  };

  /// A transport that is not open.
  mpi() = default;

  mpi(const mpi&) = delete;
  mpi& operator=(const mpi&) = delete;

  /// Makes no call to MPI, which may have ended.
  ~mpi() {
    if (in_flight_ != 0) detail::leak(std::move(links_), std::move(channel_));
  }

  /// Always true.
  static bool reaches(const endpoint& /*a*/, const endpoint& /*b*/) noexcept { return true; }

  /// Throws `invalid_usage` unless the communicator comes from `from_mpi`.
  address open(const context& job) {
    const auto* const given = std::any_cast<std::shared_ptr<detail::mpi_channel>>(&job.argument);
    if (given == nullptr) {
      throw error(errc::invalid_usage,
                  "transport::mpi needs an MPI_Comm; make the communicator with from_mpi, and "
                  "leave options.transport_argument empty");
    }
    channel_ = *given;
    mine_.rank_ = channel_->rank();
    mine_.tag_ = channel_->next_tag();
    return mine_;
  }

  /// Learns where all ranks receive.
  void meet(std::span<const address> all) { addresses_.assign(all.begin(), all.end()); }

  /// Reports bytes as moved only once MPI has completed their send, because until then MPI may need
  /// this rank to keep calling it.
  std::size_t send(int peer, std::span<const std::byte> data) {
    check_caller();
    const address& there = addresses_[static_cast<std::size_t>(peer)];
    flow& direction = links_[peer].out;
    while (direction.pieces.size() < window && direction.bytes < data.size()) {
      piece& next =
          add_piece(direction, detail::lesser(data.size() - direction.bytes, piece_bytes));
      std::copy_n(data.data() + direction.bytes - next.size, next.size, next.bytes.get());
      detail::check_mpi(MPI_Isend(next.bytes.get(), static_cast<int>(next.size), MPI_BYTE,
                                  there.rank_, there.tag_, channel_->comm(), &next.request),
                        "send");
    }
    std::size_t moved = 0;
    while (!direction.pieces.empty() && is_done(direction.pieces.front())) {
      moved += direction.pieces.front().size;
      drop_piece(direction);
    }
    direction.bytes -= moved;
    return moved;
  }

  /// Receives as much as has arrived.
  std::size_t receive(int peer, std::span<std::byte> data) {
    check_caller();
    flow& direction = links_[peer].in;
    while (direction.pieces.size() < window && direction.bytes < data.size() &&
           match(peer, direction)) {
    }
    std::size_t moved = 0;
    while (!direction.pieces.empty() && moved < data.size() && is_done(direction.pieces.front())) {
      piece& next = direction.pieces.front();
      const std::size_t length = detail::lesser(next.size - next.taken, data.size() - moved);
      std::copy_n(next.bytes.get() + next.taken, length, data.data() + moved);
      moved += length;
      next.taken += length;
      if (next.taken == next.size) drop_piece(direction);
    }
    direction.bytes -= moved;
    return moved;
  }

  /// Yields or sleeps briefly: MPI cannot wake a thread, and makes progress only while it is
  /// called.
  void wait(std::chrono::nanoseconds limit) const {
    if (in_flight_ != 0) return static_cast<void>(sched_yield());
    std::this_thread::sleep_for(limit / 100);
  }

 private:
  // MPI cannot cancel a message in flight, yet a failed call must release the user's buffers. So
  // data is copied through the transport's own buffers, several at a time to hide the copies.
  static constexpr std::size_t piece_bytes = 256 * detail::kibibyte;
  static constexpr std::size_t window = 4;

  struct piece {
    std::unique_ptr<std::byte[]> bytes;
    std::size_t size = 0;
    std::size_t taken = 0;
    MPI_Request request = MPI_REQUEST_NULL;
  };

  struct flow {
    std::deque<piece> pieces;
    std::size_t bytes = 0;  ///< Bytes in `pieces` that are not yet reported as moved.
  };

  struct link {
    flow out;
    flow in;
  };

  void check_caller() const {
    if (!detail::mpi_is_running()) {
      throw error(errc::invalid_usage, "MPI has ended; make all calls before MPI_Finalize");
    }
    if (is_free_threaded_ || std::this_thread::get_id() == owner_) return;
    throw error(errc::invalid_usage,
                "an async call, or one from another thread, needs MPI_THREAD_MULTIPLE; ask "
                "MPI_Init_thread for it");
  }

  piece& add_piece(flow& direction, std::size_t size) {
    if (free_buffers_.empty()) {
      free_buffers_.push_back(std::make_unique_for_overwrite<std::byte[]>(piece_bytes));
    }
    piece& added = direction.pieces.emplace_back(piece{std::move(free_buffers_.back()), size});
    free_buffers_.pop_back();
    direction.bytes += size;
    ++in_flight_;
    return added;
  }

  void drop_piece(flow& direction) {
    free_buffers_.push_back(std::move(direction.pieces.front().bytes));
    direction.pieces.pop_front();
    --in_flight_;
  }

  static bool is_done(piece& next) {
    int has_ended = 0;
    detail::check_mpi(MPI_Test(&next.request, &has_ended, MPI_STATUS_IGNORE), "carry a message");
    return has_ended != 0;
  }

  /// Starts to receive the peer's next piece, if it has sent one.
  bool match(int peer, flow& direction) {
    int is_there = 0;
    MPI_Message message = MPI_MESSAGE_NULL;
    MPI_Status status{};
    detail::check_mpi(MPI_Improbe(addresses_[static_cast<std::size_t>(peer)].rank_, mine_.tag_,
                                  channel_->comm(), &is_there, &message, &status),
                      "look for a message");
    if (is_there == 0) return false;
    int size = 0;
    MPI_Get_count(&status, MPI_BYTE, &size);
    if (size <= 0 || std::cmp_greater(size, piece_bytes)) {
      throw error(errc::peer_lost, "it sent more than the protocol allows");
    }
    piece& next = add_piece(direction, static_cast<std::size_t>(size));
    detail::check_mpi(MPI_Imrecv(next.bytes.get(), size, MPI_BYTE, &message, &next.request),
                      "receive");
    return true;
  }

  std::shared_ptr<detail::mpi_channel> channel_;
  bool is_free_threaded_ = detail::mpi_thread_level() == MPI_THREAD_MULTIPLE;
  std::thread::id owner_ = std::this_thread::get_id();
  address mine_;
  std::vector<address> addresses_;
  std::unordered_map<int, link> links_;
  std::vector<std::unique_ptr<std::byte[]>> free_buffers_;
  std::size_t in_flight_ = 0;
};

}  // namespace transport

namespace detail {

/// `transport::mpi` for device ranks, whose proxy thread calls MPI concurrently with the user.
struct threaded_mpi : transport::mpi {
  static constexpr std::string_view obstacle = "MPI was not started with MPI_THREAD_MULTIPLE";

  static bool reaches(const transport::endpoint& /*a*/, const transport::endpoint& /*b*/) noexcept {
    return mpi_thread_level() == MPI_THREAD_MULTIPLE;
  }
};

template <>
struct implementation<transport::mpi, device_space> {
  using type = threaded_mpi;
};

}  // namespace detail
}  // namespace plenum
