#pragma once

#include <cstddef>
#include <span>

namespace plenum::detail {

/// A request of a transport that must itself keep its requests in order.
struct queued_request {
  int peer = 0;
  bool sends = false;
  std::span<std::byte> data;  ///< A send only reads it.
  void* registration = nullptr;
  std::size_t moved = 0;
  queued_request* next = nullptr;

  static queued_request of(int peer, std::span<std::byte> data, void* registration) {
    return {peer, false, data, registration};
  }
  static queued_request of(int peer, std::span<const std::byte> data, void* registration) {
    return {peer, true, {const_cast<std::byte*>(data.data()), data.size()}, registration};
  }

  std::span<std::byte> rest() const { return data.subspan(moved); }
  bool has_ended() const { return moved == data.size(); }
};

/// The requests of one peer and direction, oldest first. It does not own them.
class request_queue {
 public:
  /// Null if it is empty.
  queued_request* front() const noexcept { return first_; }

  void push(queued_request& request) noexcept {
    (first_ == nullptr ? first_ : last_->next) = &request;
    last_ = &request;
  }

  void pop() noexcept { first_ = first_->next; }

 private:
  queued_request* first_ = nullptr;
  queued_request* last_ = nullptr;
};

}  // namespace plenum::detail
