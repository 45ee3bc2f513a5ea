#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/detail/util/leak.hpp>
#include <plenum/detail/util/pool.hpp>
#include <plenum/memory/region.hpp>
#include <plenum/memory/space.hpp>
#include <plenum/transport/concepts.hpp>
#include <plenum/transport/detail/mpi_channel.hpp>
#include <plenum/transport/detail/request_queue.hpp>

#include <mpi.h>
#include <sched.h>

#include <algorithm>
#include <any>
#include <array>
#include <chrono>
#include <cstddef>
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

  /// MPI cannot cancel a message. So it works in place only on registered memory, and everything
  /// else is copied through the transport's own buffers.
  static constexpr bool cancels_requests = false;

  /// The program may end MPI as soon as a call has returned, and may allow no other thread to use
  /// it.
  static constexpr bool works_between_calls = false;

  /// A transport that is not open.
  mpi() = default;

  mpi(const mpi&) = delete;
  mpi& operator=(const mpi&) = delete;

  /// Makes no call to MPI, which may have ended.
  ~mpi() {
    if (in_flight_ != 0) detail::leak(std::move(flows_), std::move(copies_), std::move(channel_));
  }

  /// Always true.
  static bool reaches(const endpoint& /*a*/, const endpoint& /*b*/) noexcept { return true; }

  /// Throws `invalid_usage` unless the communicator comes from `from_mpi`.
  network_address open(const context& job) {
    const auto* const given = std::any_cast<std::shared_ptr<detail::mpi_channel>>(&job.argument);
    if (given == nullptr) {
      throw error(errc::invalid_usage,
                  "transport::mpi needs an MPI_Comm; make the communicator with from_mpi, and "
                  "leave options.transport_argument empty");
    }
    channel_ = *given;
    mine_ = {channel_->rank(), channel_->next_tag()};
    network_address bytes(sizeof(mine_));
    detail::store_as(bytes.data(), mine_);
    return bytes;
  }

  /// Learns where all ranks receive.
  void meet(std::span<const network_address> all) {
    for (network_address theirs : all) {
      theirs.resize(sizeof(mailbox));
      mailboxes_.push_back(detail::load_as<mailbox>(theirs.data()));
    }
  }

  /// Queues a send.
  void* post_send(int peer, std::span<const std::byte> data, void* registration) {
    return post(detail::queued_request::of(peer, data, registration));
  }

  /// Queues a receive.
  void* post_receive(int peer, std::span<std::byte> data, void* registration) {
    return post(detail::queued_request::of(peer, data, registration));
  }

  /// Counts bytes as moved only once MPI has completed them, because until then MPI may need this
  /// rank to keep calling it.
  std::size_t test(void* request) {
    check_caller();
    auto& tested = *static_cast<detail::queued_request*>(request);
    flow& direction = flow_of(tested);
    if (!tested.has_ended()) advance(direction);
    if (tested.has_ended()) {
      requests_.give_back(tested);
    } else if (direction.has_wrong_length && direction.begun == direction.ended) {
      throw error(errc::peer_lost, "it sent a message of another length than expected");
    }
    return tested.moved;
  }

  /// Lets MPI use `memory` in place. If a request in it is abandoned, it is never freed.
  static std::shared_ptr<void> register_memory(const region& memory) {
    return std::make_shared<region>(memory);
  }

  /// What `detect_mpi_device_support` said when `from_mpi` ran.
  bool takes_device_pointers() const noexcept { return channel_->takes_device_pointers(); }

  /// Yields or sleeps briefly: MPI cannot wake a thread, and makes progress only while it is
  /// called.
  void wait(std::chrono::nanoseconds limit) const {
    if (in_flight_ != 0) return static_cast<void>(sched_yield());
    std::this_thread::sleep_for(limit / 100);
  }

 private:
  // A message travels in pieces, several at a time, which hides the copies. Both ends cut it alike,
  // whether or not they copy.
  static constexpr std::size_t piece_bytes = 256 * detail::kibibyte;
  static constexpr std::size_t window = 4;

  using piece_copy = std::array<std::byte, piece_bytes>;

  struct mailbox {
    int rank = 0;
    int tag = 0;
  };

  struct piece {
    detail::queued_request* owner = nullptr;
    std::span<std::byte> place;  ///< Its part of the owner's buffer.
    piece_copy* copy = nullptr;  ///< Null if MPI works in place.
    std::shared_ptr<std::byte> kept_alive;
    MPI_Request request = MPI_REQUEST_NULL;

    std::byte* for_mpi() const { return copy == nullptr ? place.data() : copy->data(); }
  };

  /// The traffic to or from one peer.
  struct flow {
    detail::request_queue waiting;  ///< Those with pieces that have not begun.
    std::size_t offset = 0;         ///< Of the first such piece, in its request.
    std::array<piece, window> pieces;
    std::size_t begun = 0;
    std::size_t ended = 0;
    bool has_wrong_length = false;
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

  flow& flow_of(const detail::queued_request& request) {
    return flows_[2 * request.peer + (request.sends ? 1 : 0)];
  }

  void* post(const detail::queued_request& request) {
    detail::queued_request& kept = requests_.take() = request;
    flow_of(kept).waiting.push(kept);
    return &kept;
  }

  void advance(flow& direction) {
    while (direction.begun - direction.ended < window && direction.waiting.front() != nullptr &&
           (direction.waiting.front()->sends ? begin_send(direction) : begin_receive(direction))) {
    }
    while (direction.ended != direction.begun &&
           try_to_end(direction.pieces[direction.ended % window])) {
      ++direction.ended;
    }
  }

  static std::span<std::byte> next_place(const flow& direction) {
    const std::span<std::byte> rest = direction.waiting.front()->data.subspan(direction.offset);
    return rest.first(detail::lesser(rest.size(), piece_bytes));
  }

  piece& add_piece(flow& direction) {
    detail::queued_request& owner = *direction.waiting.front();
    const auto* const registered = static_cast<const region*>(owner.registration);
    piece& added = direction.pieces[direction.begun % window];
    added = {&owner, next_place(direction), registered == nullptr ? &copies_.take() : nullptr,
             registered == nullptr ? nullptr : registered->memory};
    ++direction.begun;
    ++in_flight_;
    direction.offset += added.place.size();
    if (direction.offset == owner.data.size()) {
      direction.offset = 0;
      direction.waiting.pop();
    }
    return added;
  }

  bool begin_send(flow& direction) {
    piece& next = add_piece(direction);
    if (next.copy != nullptr) std::copy_n(next.place.data(), next.place.size(), next.for_mpi());
    const mailbox& there = mailboxes_[static_cast<std::size_t>(next.owner->peer)];
    detail::check_mpi(MPI_Isend(next.for_mpi(), static_cast<int>(next.place.size()), MPI_BYTE,
                                there.rank, there.tag, channel_->comm(), &next.request),
                      "send");
    return true;
  }

  /// Begins only once the peer has sent the piece. A receive that MPI knew of earlier would stay
  /// there after a failure, and could take a later communicator's message.
  bool begin_receive(flow& direction) {
    if (direction.has_wrong_length) return false;
    const mailbox& there = mailboxes_[static_cast<std::size_t>(direction.waiting.front()->peer)];
    int is_there = 0;
    MPI_Message message = MPI_MESSAGE_NULL;
    MPI_Status status{};
    detail::check_mpi(
        MPI_Improbe(there.rank, mine_.tag, channel_->comm(), &is_there, &message, &status),
        "look for a message");
    if (is_there == 0) return false;
    int size = 0;
    MPI_Get_count(&status, MPI_BYTE, &size);
    direction.has_wrong_length = std::cmp_not_equal(size, next_place(direction).size());
    if (direction.has_wrong_length) return false;
    piece& next = add_piece(direction);
    detail::check_mpi(MPI_Imrecv(next.for_mpi(), size, MPI_BYTE, &message, &next.request),
                      "receive");
    return true;
  }

  bool try_to_end(piece& oldest) {
    int has_ended = 0;
    detail::check_mpi(MPI_Test(&oldest.request, &has_ended, MPI_STATUS_IGNORE), "carry a message");
    if (has_ended == 0) return false;
    if (oldest.copy != nullptr) {
      if (!oldest.owner->sends) {
        std::copy_n(oldest.for_mpi(), oldest.place.size(), oldest.place.data());
      }
      copies_.give_back(*oldest.copy);
    }
    oldest.owner->moved += oldest.place.size();
    oldest.kept_alive = nullptr;
    --in_flight_;
    return true;
  }

  std::shared_ptr<detail::mpi_channel> channel_;
  bool is_free_threaded_ = detail::mpi_thread_level() == MPI_THREAD_MULTIPLE;
  std::thread::id owner_ = std::this_thread::get_id();
  mailbox mine_;
  std::vector<mailbox> mailboxes_;
  std::unordered_map<int, flow> flows_;
  detail::pool<detail::queued_request> requests_;
  detail::pool<piece_copy> copies_;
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
