#pragma once

#include <plenum/transport/detail/ucx_context.hpp>
#include <plenum/transport/detail/ucx_worker.hpp>
#include <plenum/transport/ucx.hpp>

namespace plenum::transport {

network_address ucx::open(const context& job, const std::string& devices) {
  worker_.reset(new detail::ucx_worker(detail::ucx_context::shared(devices, job.size), job));
  return worker_->address();
}

void ucx::meet(std::span<const network_address> all) { worker_->meet(all); }

void* ucx::post_send(int peer, std::span<const std::byte> data, void* registration) {
  return worker_->post_send(peer, data, static_cast<detail::ucx_registration*>(registration));
}

void* ucx::post_receive(int peer, std::span<std::byte> data, void* registration) {
  return worker_->post_receive(peer, data, static_cast<detail::ucx_registration*>(registration));
}

std::size_t ucx::test(void* request) {
  return worker_->test(*static_cast<detail::ucx_worker::request*>(request));
}

std::shared_ptr<void> ucx::register_memory(const region& memory) {
  return detail::ucx_registration::of(worker_->context(), memory);
}

bool ucx::takes_device_pointers() const noexcept { return worker_->context()->has_cuda(); }

void ucx::wait(std::chrono::nanoseconds limit) { worker_->wait(limit); }

void ucx::flush() { worker_->flush(); }

void ucx::deleter::operator()(detail::ucx_worker* worker) const noexcept { delete worker; }

}  // namespace plenum::transport
