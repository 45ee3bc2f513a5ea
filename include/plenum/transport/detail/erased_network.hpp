#pragma once

#include <plenum/memory/region.hpp>
#include <plenum/transport/concepts.hpp>

#include <chrono>
#include <cstddef>
#include <memory>
#include <span>

namespace plenum::detail {

/// A type-erased `network_transport`. That concept has the contract of each member, and the
/// defaults here are those of its optional ones.
class erased_network {
 public:
  erased_network() = default;
  erased_network(const erased_network&) = delete;
  erased_network& operator=(const erased_network&) = delete;
  virtual ~erased_network() = default;

  virtual transport::network_address open(const transport::context& job) = 0;
  virtual void meet(std::span<const transport::network_address> all) = 0;

  virtual void* post_send(int peer, std::span<const std::byte> data, void* registration) = 0;
  virtual void* post_receive(int peer, std::span<std::byte> data, void* registration) = 0;
  virtual std::size_t test(void* request) = 0;

  virtual std::shared_ptr<void> register_memory(const region& /*memory*/) { return nullptr; }
  virtual bool takes_device_pointers() { return false; }
  virtual bool cancels_requests() const { return true; }
  virtual bool works_between_calls() const { return true; }
  virtual void flush() {}

  /// Returns false at once if the transport has no `wait`.
  virtual bool wait(std::chrono::nanoseconds limit) = 0;
};

/// Calls `wait` if `link` has one, and returns whether it has.
template <class Transport>
bool wait_if_able(Transport& link, std::chrono::nanoseconds limit) {
  if constexpr (requires { link.wait(limit); }) link.wait(limit);
  return requires { link.wait(limit); };
}

template <class Transport>
constexpr bool can_work_between_calls() {
  if constexpr (requires { Transport::works_between_calls; }) return Transport::works_between_calls;
  return true;
}

template <network_transport Transport>
class erased_network_of final : public erased_network {
 public:
  transport::network_address open(const transport::context& job) override {
    return link_.open(job);
  }
  void meet(std::span<const transport::network_address> all) override { link_.meet(all); }

  void* post_send(int peer, std::span<const std::byte> data, void* registration) override {
    return link_.post_send(peer, data, registration);
  }
  void* post_receive(int peer, std::span<std::byte> data, void* registration) override {
    return link_.post_receive(peer, data, registration);
  }
  std::size_t test(void* request) override { return link_.test(request); }

  std::shared_ptr<void> register_memory(const region& memory) override {
    if constexpr (requires { link_.register_memory(memory); }) {
      return link_.register_memory(memory);
    } else {
      return erased_network::register_memory(memory);
    }
  }

  bool takes_device_pointers() override {
    if constexpr (requires { link_.takes_device_pointers(); }) {
      return link_.takes_device_pointers();
    } else {
      return erased_network::takes_device_pointers();
    }
  }

  bool cancels_requests() const override {
    if constexpr (requires { Transport::cancels_requests; }) {
      return Transport::cancels_requests;
    } else {
      return erased_network::cancels_requests();
    }
  }

  bool works_between_calls() const override { return can_work_between_calls<Transport>(); }

  void flush() override {
    if constexpr (requires { link_.flush(); }) link_.flush();
  }

  bool wait(std::chrono::nanoseconds limit) override { return wait_if_able(link_, limit); }

 private:
  Transport link_;
};

}  // namespace plenum::detail
