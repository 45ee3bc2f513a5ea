#pragma once

#include <plenum/detail/bootstrap/identity.hpp>
#include <plenum/detail/socket/address.hpp>
#include <plenum/detail/util/deadline.hpp>
#include <plenum/memory/host_memory.hpp>
#include <plenum/transport/detail/fd_passing.hpp>
#include <plenum/transport/detail/ipc_cache.hpp>
#include <plenum/transport/ipc.hpp>

#include <utility>

namespace plenum::transport {

ipc::handle ipc::share(const region& memory) {
  handle offer;
  offer.process_ = detail::process_identity();
  offer.original_ = within_process_.share(memory);
  offer.size_ = memory.size;
  if (memory.descriptor) {
    serve(offer, [file = detail::shared_file{memory.descriptor, memory.size}](int /*index*/) {
      return file;
    });
  }
  return offer;
}

void ipc::serve(handle& offer, std::function<detail::shared_file(int)> files) {
  offer.where_ = detail::abstract_address(detail::random_secret()[0]);
  offer.nonce_ = detail::random_secret();
  server_ = std::make_shared<detail::descriptor_server>(
      offer.where_, detail::derive(key_, offer.nonce_), std::move(files));
}

detail::shared_file ipc::fetch(const handle& shared, int index,
                               std::chrono::duration<double> timeout) const {
  return detail::fetch_descriptor(shared.where_, detail::derive(key_, shared.nonce_), index,
                                  detail::after(timeout));
}

region ipc::map(const handle& shared, std::chrono::duration<double> timeout) const {
  return map(shared, timeout, [](region pages) { return pages; });
}

std::optional<region> ipc::find_local(const handle& shared) {
  if (shared.size_ == 0) return region();
  if (shared.process_ != detail::process_identity()) return std::nullopt;
  return p2p::map(shared.original_, {});
}

region ipc::map(const handle& shared, std::chrono::duration<double> timeout,
                region (*prepare)(region)) const {
  if (const std::optional<region> original = find_local(shared)) return *original;
  const auto open = [&] {
    return prepare(detail::map_pages(*fetch(shared, 0, timeout).descriptor, shared.size_));
  };
  return {detail::map_once({shared.process_, shared.nonce_[0], shared.nonce_[1]}, open),
          shared.size_};
}

}  // namespace plenum::transport
