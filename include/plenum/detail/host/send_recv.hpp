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

/// A send or a receive in host memory. A short message is sent eagerly, through the mailbox. A
/// longer one is copied by the receiver: straight from the sender's buffer if that is mapped or
/// readable by CMA, and otherwise through a ring in the sender's staging buffer.
class host_message : public message_end {
 public:
  using message_end::message_end;

  bool is_pending() const noexcept { return *this && phase_ != phase::done; }

  /// Takes one step without blocking, and returns whether it made progress.
  bool advance() {
    switch (phase_) {
      case phase::queued: return may_post() && start();
      case phase::posted: return is_matched() && choose_path();
      case phase::awaits_receiver: return await_receiver();
      case phase::copying: return copy_chunk();
      case phase::staging: return stage_chunk();
      default: return false;
    }
  }

 private:
  enum class phase { queued, posted, awaits_receiver, copying, staging, done };

  static constexpr std::size_t most_ring_bytes = 256 * kibibyte;

  std::size_t bytes() const { return call().signature.bytes(); }
  bool is_short() const { return bytes() <= rank().mail().slot_bytes(); }
  std::byte* slot() const { return rank().mail().slot(from(), to(), number()); }

  bool complete() {
    finish();
    phase_ = phase::done;
    return true;
  }

  bool start() {
    const bool is_eager_send = call().sends && is_short();
    if (is_eager_send) host_copy(slot(), call().buffers.input, bytes());
    const buffer_handles exported = is_short() ? buffer_handles{} : rank().export_buffers(call());
    const bool may_expose = call().sends && !is_eager_send && rank().ipc() != nullptr;
    void* const exposed =
        may_expose ? rank().ipc()->expose(call().buffers.input, bytes(), exported) : nullptr;
    if (call().sends || !is_short()) post({call().signature, exported, exposed});
    phase_ = phase::posted;
    return !is_eager_send || complete();
  }

  bool choose_path() {
    if (is_short()) {
      host_copy(call().buffers.output, slot(), bytes());
      return complete();
    }
    source_ = resolve();
    const void* const exposed = (call().sends ? mine() : theirs()).of(number()).handle;
    if (source_ == nullptr && exposed == nullptr) {
      phase_ = phase::staging;
    } else if (call().sends) {
      phase_ = phase::awaits_receiver;
    } else if (source_ != nullptr) {
      phase_ = phase::copying;
    } else {
      rank().ipc()->cma.fetch(peer(), call().buffers.output, static_cast<const std::byte*>(exposed),
                              bytes());
      return complete();
    }
    return true;
  }

  bool await_receiver() { return peer_has_finished() && complete(); }

  bool copy_chunk() {
    rank().error_state().throw_if_failed();
    const std::size_t length = lesser(64 * mebibyte, bytes() - copied_);
    host_copy(call().buffers.output + copied_, source_ + copied_, length);
    rank().island().backoff_wait().show_progress();
    copied_ += length;
    return copied_ < bytes() || complete();
  }

  bool stage_chunk() {
    if (copied_ == bytes()) return await_receiver();
    const staging_buffers& scratch = rank().ipc()->scratch;
    const std::size_t ring_bytes =
        lesser(most_ring_bytes, scratch.bytes() / static_cast<std::size_t>(rank().island_size()));
    const std::size_t own = mine().staged.load();
    const std::size_t ready = theirs().staged.load() + (call().sends ? ring_bytes : 0) - own;
    const std::size_t length =
        std::min({ready, bytes() - copied_, ring_bytes - own % ring_bytes, ring_bytes / 8});
    if (length == 0) return false;

    std::byte* const in_ring =
        scratch.of(from()) + static_cast<std::size_t>(to()) * ring_bytes + own % ring_bytes;
    host_copy(call().sends ? in_ring : call().buffers.output + copied_,
              call().sends ? call().buffers.input + copied_ : in_ring, length);
    mine().staged.store(own + length, std::memory_order_release);
    rank().island().backoff_wait().notify();
    copied_ += length;
    return call().sends || copied_ < bytes() || complete();
  }

  phase phase_ = phase::queued;
  const std::byte* source_ = nullptr;
  std::size_t copied_ = 0;
};

/// Runs a batch of messages inside one island concurrently, on the calling thread.
inline stats send_recv_on_host(call_batch messages) {
  rank_state& first = *messages.front().rank;
  first.error_state().throw_if_failed();
  check_own_messages(messages);
  pair_own_messages(messages, [](rank_state& /*rank*/, const call& send, const call& receive) {
    std::copy_n(send.buffers.input, send.input_bytes, receive.buffers.output);
  });

  host_message few[2];  // so that `send_recv` does not allocate
  table<host_message> many;
  if (messages.size() > std::size(few)) {
    many = table<host_message>(static_cast<int>(messages.size()));
  }
  const std::span ends(many.size() == 0 ? few : many.begin(), messages.size());
  stats done{algorithm::packets, first.island().transport_name()};
  for (std::size_t i = 0; const auto& [rank, call] : messages) {
    if (call->peer != rank->rank()) {
      ends[i] = {*rank, *call, call->peer};
      done.steps = 1;
      done.bytes += call->signature.bytes();
      if (call->signature.bytes() > rank->mail().slot_bytes()) {
        done.algorithm = algorithm::direct;
      }
    }
    ++i;
  }
  progress_messages(first, ends, [&] {
    bool progressed = false;
    for (host_message& next : ends) {
      progressed = (next.is_pending() && next.advance()) || progressed;
    }
    return progressed;
  });
  return done;
}

}  // namespace plenum::detail
