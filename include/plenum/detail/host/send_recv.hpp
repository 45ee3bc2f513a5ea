#pragma once

#include <plenum/core/stats.hpp>
#include <plenum/detail/call/call.hpp>
#include <plenum/detail/comm/message_end.hpp>
#include <plenum/detail/host/worker.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/detail/util/host_copy.hpp>
#include <plenum/detail/util/table.hpp>

#include <algorithm>
#include <cstddef>
#include <span>

namespace plenum::detail {

/// One end of a message in host memory. A short one waits in the mailbox. A longer one is copied by
/// its receiver: from the sender's buffer if it can map or fetch that, and else from a ring in the
/// sender's scratch.
class host_message : public message_end {
 public:
  using message_end::message_end;

  bool is_open() const noexcept { return *this && phase_ != phase::done; }

  bool advance() {
    switch (phase_) {
      case phase::held: return is_due() && open();
      case phase::posted: return is_matched() && choose();
      case phase::exported: return await_receiver();
      case phase::resolved: return pull();
      case phase::staged: return stage();
      default: return false;
    }
  }

 private:
  enum class phase { held, posted, exported, resolved, staged, done };

  static constexpr std::size_t most_ring_bytes = 256 * kibibyte;

  std::size_t bytes() const { return request().signature.bytes(); }
  bool is_short() const { return bytes() <= rank().mail().slot_bytes(); }
  std::byte* slot() const { return rank().mail().slot(from(), to(), number()); }

  bool close() {
    finish();
    phase_ = phase::done;
    return true;
  }

  bool open() {
    const bool leaves_it = request().sends && is_short();
    if (leaves_it) host_copy(slot(), request().buffers.input, bytes());
    const buffer_handles exported =
        is_short() ? buffer_handles{} : rank().export_buffers(request());
    const bool may_expose = request().sends && !leaves_it && rank().ipc() != nullptr;
    void* const exposed =
        may_expose ? rank().ipc()->expose(request().buffers.input, bytes(), exported) : nullptr;
    if (request().sends || !is_short()) post({request().signature, exported, exposed});
    phase_ = phase::posted;
    return !leaves_it || close();
  }

  bool choose() {
    if (is_short()) {
      host_copy(request().buffers.output, slot(), bytes());
      return close();
    }
    source_ = resolve();
    const void* const exposed = (request().sends ? mine() : theirs()).of(number()).handle;
    if (source_ == nullptr && exposed == nullptr) {
      phase_ = phase::staged;
    } else if (request().sends) {
      phase_ = phase::exported;
    } else if (source_ != nullptr) {
      phase_ = phase::resolved;
    } else {
      rank().ipc()->cma.fetch(peer(), request().buffers.output,
                              static_cast<const std::byte*>(exposed), bytes());
      return close();
    }
    return true;
  }

  bool await_receiver() { return peer_has_finished() && close(); }

  bool pull() {
    rank().error_state().throw_if_failed();
    const std::size_t length = lesser(64 * mebibyte, bytes() - moved_);
    host_copy(request().buffers.output + moved_, source_ + moved_, length);
    rank().island().backoff_wait().show_progress();
    moved_ += length;
    return moved_ < bytes() || close();
  }

  bool stage() {
    if (moved_ == bytes()) return await_receiver();
    const staging_buffers& scratch = rank().ipc()->scratch;
    const std::size_t room =
        lesser(most_ring_bytes, scratch.bytes() / static_cast<std::size_t>(rank().island_size()));
    const std::size_t own = mine().staged.load();
    const std::size_t ready = theirs().staged.load() + (request().sends ? room : 0) - own;
    const std::size_t length = std::min({ready, bytes() - moved_, room - own % room, room / 8});
    if (length == 0) return false;

    std::byte* const place =
        scratch.of(from()) + static_cast<std::size_t>(to()) * room + own % room;
    host_copy(request().sends ? place : request().buffers.output + moved_,
              request().sends ? request().buffers.input + moved_ : place, length);
    mine().staged.store(own + length, std::memory_order_release);
    rank().island().backoff_wait().notify();
    moved_ += length;
    return request().sends || moved_ < bytes() || close();
  }

  phase phase_ = phase::held;
  const std::byte* source_ = nullptr;
  std::size_t moved_ = 0;
};

inline void copy_own_host_messages(std::span<const issued_call> messages) {
  check_own_messages(messages);
  pair_own_messages(messages, [](rank_state& /*rank*/, const call& send, const call& receive) {
    std::copy_n(send.buffers.input, send.input_bytes, receive.buffers.output);
  });
}

/// Carries the messages of any ranks of one island at once, on the calling thread.
inline stats send_recv_on_host(std::span<const issued_call> messages) {
  rank_state& first = *messages.front().rank;
  first.error_state().throw_if_failed();
  copy_own_host_messages(messages);

  host_message few[2];
  table<host_message> many;
  if (messages.size() > std::size(few)) {
    many = table<host_message>(static_cast<int>(messages.size()));
  }
  const std::span ends(many.size() == 0 ? few : many.begin(), messages.size());
  stats done{algorithm::packets, first.island().transport_name()};
  for (std::size_t i = 0; const auto& [rank, request] : messages) {
    if (request->peer != rank->rank()) {
      ends[i] = {*rank, *request, request->peer};
      done.steps = 1;
      done.bytes += request->signature.bytes();
      if (request->signature.bytes() > rank->mail().slot_bytes()) {
        done.algorithm = algorithm::direct;
      }
    }
    ++i;
  }
  attend(first, ends, [&] {
    bool moved = false;
    for (host_message& next : ends) moved = (next.is_open() && next.advance()) || moved;
    return moved;
  });
  return done;
}

}  // namespace plenum::detail
