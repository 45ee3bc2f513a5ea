#pragma once

#include <plenum/detail/util/pool.hpp>
#include <plenum/detail/util/table.hpp>
#include <plenum/transport/detail/request_queue.hpp>
#include <plenum/transport/detail/stream_adapter.hpp>

#include <algorithm>
#include <array>
#include <utility>

namespace plenum::detail {

/// Runs posted requests over byte streams. Both ends know a message's length, so it adds nothing to
/// the stream. A request is offered to the stream in place, except that short ones which follow
/// each other go through one buffer: a header and its payload then cost one system call, not two.
class stream_adapter final : public erased_network {
 public:
  explicit stream_adapter(std::unique_ptr<erased_stream> link) : link_(std::move(link)) {}

  transport::network_address open(const transport::context& job) override {
    streams_ = table<stream>(2 * job.size);
    return link_->open(job);
  }
  void meet(std::span<const transport::network_address> all) override { link_->meet(all); }

  void* post_send(int peer, std::span<const std::byte> data, void* registration) override {
    return post(queued_request::of(peer, data, registration));
  }
  void* post_receive(int peer, std::span<std::byte> data, void* registration) override {
    return post(queued_request::of(peer, data, registration));
  }

  std::size_t test(void* request) override {
    auto& tested = *static_cast<queued_request*>(request);
    if (!tested.has_ended()) advance(stream_of(tested));
    if (tested.has_ended()) requests_.give_back(tested);
    return tested.moved;
  }

  bool wait(std::chrono::nanoseconds limit) override { return link_->wait(limit); }
  bool works_between_calls() const override { return link_->works_between_calls(); }

 private:
  /// Room for a payload of 16 KiB and its header.
  using batch = std::array<std::byte, 16 * kibibyte + cache_line>;

  struct stream {
    request_queue pending;

    /// What the transport has yet to move of its last offer. It must be offered the same again.
    std::span<std::byte> offered;
    batch* buffer = nullptr;  ///< Null unless `offered` is part of it.
  };

  stream& stream_of(const queued_request& request) {
    return streams_[2 * request.peer + (request.sends ? 1 : 0)];
  }

  void* post(const queued_request& request) {
    queued_request& kept = requests_.take() = request;
    stream_of(kept).pending.push(kept);
    return &kept;
  }

  void advance(stream& current) {
    if (current.offered.empty()) choose_offer(current);
    const queued_request& oldest = *current.pending.front();
    const std::size_t moved = oldest.sends ? link_->send(oldest.peer, current.offered)
                                           : link_->receive(oldest.peer, current.offered);
    credit(current, current.offered.first(moved));
    current.offered = current.offered.subspan(moved);
    if (current.offered.empty() && current.buffer != nullptr) {
      batches_.give_back(*std::exchange(current.buffer, nullptr));
    }
  }

  void choose_offer(stream& current) {
    const queued_request* next = current.pending.front();
    if (next->next == nullptr || next->data.size() + next->next->data.size() > sizeof(batch)) {
      current.offered = next->data;
      return;
    }
    current.buffer = &batches_.take();
    std::span<std::byte> room = *current.buffer;
    for (; next != nullptr && next->data.size() <= room.size(); next = next->next) {
      if (next->sends) std::copy_n(next->data.data(), next->data.size(), room.data());
      room = room.subspan(next->data.size());
    }
    current.offered = {current.buffer->data(), room.data()};
  }

  /// Hands the bytes that have `moved` to the requests that they belong to.
  static void credit(stream& current, std::span<const std::byte> moved) {
    while (!moved.empty()) {
      queued_request& oldest = *current.pending.front();
      const std::size_t bytes = lesser(moved.size(), oldest.rest().size());
      if (current.buffer != nullptr && !oldest.sends) {
        std::copy_n(moved.data(), bytes, oldest.rest().data());
      }
      moved = moved.subspan(bytes);
      oldest.moved += bytes;
      if (oldest.has_ended()) current.pending.pop();
    }
  }

  pool<queued_request> requests_;
  pool<batch> batches_;
  table<stream> streams_;
  std::unique_ptr<erased_stream> link_;  // destroyed first, since it may still be using a batch
};

std::unique_ptr<erased_network> adapt_stream(std::unique_ptr<erased_stream> link) {
  return std::make_unique<stream_adapter>(std::move(link));
}

}  // namespace plenum::detail
