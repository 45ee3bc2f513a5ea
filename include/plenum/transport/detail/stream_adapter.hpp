#pragma once

#include <plenum/core/config.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/transport/concepts.hpp>
#include <plenum/transport/detail/erased_network.hpp>

#include <chrono>
#include <cstddef>
#include <cstring>
#include <memory>
#include <span>

namespace plenum::detail {

/// A type-erased `message_transport`, which carries a stream of bytes to each peer.
class erased_stream {
 public:
  erased_stream() = default;
  erased_stream(const erased_stream&) = delete;
  erased_stream& operator=(const erased_stream&) = delete;
  virtual ~erased_stream() = default;

  virtual transport::network_address open(const transport::context& job) = 0;
  virtual void meet(std::span<const transport::network_address> all) = 0;
  virtual std::size_t send(int peer, std::span<const std::byte> data) = 0;
  virtual std::size_t receive(int peer, std::span<std::byte> data) = 0;

  /// Returns false at once if the transport has no `wait`.
  virtual bool wait(std::chrono::nanoseconds limit) = 0;

  virtual bool works_between_calls() const = 0;
};

template <message_transport Transport>
class erased_stream_of final : public erased_stream {
 public:
  transport::network_address open(const transport::context& job) override {
    transport::network_address mine(sizeof(address));
    store_as(mine.data(), link_.open(job));
    return mine;
  }

  void meet(std::span<const transport::network_address> all) override {
    const auto typed = std::make_unique<address[]>(all.size());
    for (std::size_t rank = 0; rank < all.size(); ++rank) {
      std::memcpy(static_cast<void*>(&typed[rank]), all[rank].data(),
                  lesser(all[rank].size(), sizeof(address)));
    }
    link_.meet(std::span<const address>(typed.get(), all.size()));
  }

  std::size_t send(int peer, std::span<const std::byte> data) override {
    return link_.send(peer, data);
  }
  std::size_t receive(int peer, std::span<std::byte> data) override {
    return link_.receive(peer, data);
  }
  bool wait(std::chrono::nanoseconds limit) override { return wait_if_able(link_, limit); }
  bool works_between_calls() const override { return can_work_between_calls<Transport>(); }

 private:
  using address = typename Transport::address;

  Transport link_;
};

/// Makes a network transport of a message transport.
PLENUM_DECL std::unique_ptr<erased_network> adapt_stream(std::unique_ptr<erased_stream> link);

}  // namespace plenum::detail

#if PLENUM_INCLUDE_HOST_IPP
#include <plenum/transport/detail/stream_adapter.ipp>
#endif
