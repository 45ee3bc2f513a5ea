#pragma once

#include <plenum/communicator/call.hpp>
#include <plenum/communicator/host_rank.hpp>
#include <plenum/communicator/letter.hpp>
#include <plenum/core/bytes.hpp>
#include <plenum/core/config.hpp>
#include <plenum/core/light_span.hpp>
#include <plenum/core/stats.hpp>
#include <plenum/core/table.hpp>
#include <plenum/op/host_copy.hpp>

#include <algorithm>
#include <cstddef>

namespace plenum::detail {

/// One end of a message in host memory. A short one waits in the mailbox. A longer one is copied by
/// its receiver: from the sender's buffer if it can map or fetch that, and else from a ring in the
/// sender's scratch.
class host_letter : public letter {
 public:
  using letter::letter;

  bool is_open() const noexcept { return *this && phase_ != phase::done; }

  bool advance() {
    switch (phase_) {
      case phase::held: return is_due() && open();
      case phase::posted: return is_matched() && choose();
      case phase::lent: return await_receiver();
      case phase::borrowed: return pull();
      case phase::staged: return stage();
      default: return false;
    }
  }

 private:
  enum class phase { held, posted, lent, borrowed, staged, done };

  static constexpr std::size_t most_ring_bytes = 256 * kibibyte;

  const host_rank& host() const { return static_cast<const host_rank&>(rank()); }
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
    const loan lent = is_short() ? loan{} : rank().lend(request());
    void* const exposed = request().sends && !leaves_it ? host().expose(request(), lent) : nullptr;
    if (request().sends || !is_short()) post({request().signature, lent, exposed});
    phase_ = phase::posted;
    return !leaves_it || close();
  }

  bool choose() {
    if (is_short()) {
      host_copy(request().buffers.output, slot(), bytes());
      return close();
    }
    source_ = borrow();
    const void* const exposed = (request().sends ? mine() : theirs()).of(number()).handle;
    if (source_ == nullptr && exposed == nullptr) {
      phase_ = phase::staged;
    } else if (request().sends) {
      phase_ = phase::lent;
    } else if (source_ != nullptr) {
      phase_ = phase::borrowed;
    } else {
      host().fetch(peer(), request().buffers.output, static_cast<const std::byte*>(exposed),
                   bytes());
      return close();
    }
    return true;
  }

  bool await_receiver() { return peer_has_finished() && close(); }

  bool pull() {
    rank().health().throw_if_failed();
    const std::size_t length = lesser(64 * mebibyte, bytes() - moved_);
    host_copy(request().buffers.output + moved_, source_ + moved_, length);
    rank().island().waiter().show_progress();
    moved_ += length;
    return moved_ < bytes() || close();
  }

  bool stage() {
    if (moved_ == bytes()) return await_receiver();
    const light_span scratch = host().scratch(from());
    const std::size_t room =
        lesser(most_ring_bytes, scratch.size() / static_cast<std::size_t>(rank().seats()));
    const std::size_t own = mine().staged.load();
    const std::size_t ready = theirs().staged.load() + (request().sends ? room : 0) - own;
    const std::size_t length = std::min({ready, bytes() - moved_, room - own % room, room / 8});
    if (length == 0) return false;

    std::byte* const place = scratch.data() + static_cast<std::size_t>(to()) * room + own % room;
    host_copy(request().sends ? place : request().buffers.output + moved_,
              request().sends ? request().buffers.input + moved_ : place, length);
    mine().staged.store(own + length, std::memory_order_release);
    rank().island().waiter().notify();
    moved_ += length;
    return request().sends || moved_ < bytes() || close();
  }

  phase phase_ = phase::held;
  const std::byte* source_ = nullptr;
  std::size_t moved_ = 0;
};

PLENUM_ON_DEMAND
void copy_own_host_messages(light_span<const issued_call> messages) {
  check_own_messages(messages);
  pair_own_messages(messages, [](rank_state& /*rank*/, const call& send, const call& receive) {
    std::copy_n(send.buffers.input, send.input_bytes, receive.buffers.output);
  });
}

/// Carries the messages of any ranks of one island at once, on the calling thread.
PLENUM_ON_DEMAND
stats carry_on_host(light_span<const issued_call> messages) {
  rank_state& first = *messages.front().rank;
  first.health().throw_if_failed();
  copy_own_host_messages(messages);

  host_letter few[2];
  table<host_letter> many;
  if (messages.size() > std::size(few)) {
    many = table<host_letter>(static_cast<int>(messages.size()));
  }
  const light_span letters(many.size() == 0 ? few : many.begin(), messages.size());
  stats done{algorithm::packets, first.island().transport_name()};
  for (std::size_t i = 0; const auto& [rank, request] : messages) {
    if (request->peer != rank->rank()) {
      letters[i] = {*rank, *request, request->peer};
      done.steps = 1;
      done.bytes += request->signature.bytes();
      if (request->signature.bytes() > rank->mail().slot_bytes()) {
        done.algorithm = algorithm::direct;
      }
    }
    ++i;
  }
  attend(first, letters, [&] {
    bool moved = false;
    for (host_letter& next : letters) moved = (next.is_open() && next.advance()) || moved;
    return moved;
  });
  return done;
}

}  // namespace plenum::detail
