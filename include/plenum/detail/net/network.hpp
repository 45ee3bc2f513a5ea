#pragma once

#include <plenum/detail/bootstrap/rendezvous.hpp>
#include <plenum/detail/shm/island.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/detail/util/secret.hpp>
#include <plenum/detail/util/table.hpp>
#include <plenum/memory/region.hpp>
#include <plenum/transport/detail/erased_network.hpp>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <exception>
#include <memory>
#include <span>
#include <string_view>
#include <thread>
#include <type_traits>
#include <utility>
#include <vector>

namespace plenum::detail {

/// A rank's connections to all other ranks, each over the transport that the `peer_table` names.
/// Messages follow the rules of `network_transport`, and exceptions are the transport's. One thread
/// at a time uses it.
class network {
 public:
  /// A send or a receive. One that is default-constructed has ended.
  struct request {
    erased_network* link = nullptr;
    void* handle = nullptr;
    std::size_t bytes = 0;
    std::size_t moved = 0;

    bool is_pending() const noexcept { return moved != bytes; }
  };

  /// Who may use memory after a failure. The library never reads its own again.
  enum class owner { library, program };

  /// All ranks of the job construct it together, with the same `key`.
  network(rendezvous& world, island& mine, const secret& key)
      : errors_(mine.error_state()),
        indices_(mine.peer_table().size()),
        links_(mine.open_transports(world, key)) {
    const peer_table& job = mine.peer_table();
    int last = 0;
    for (int peer = 0; peer < job.size(); ++peer) {
      indices_[peer] = peer == job.rank() ? -1 : job.network_index(peer);
      last = std::max(last, indices_[peer]);
    }
    transport_name_ = job.transport(last).name;
  }

  network(const network&) = delete;
  network& operator=(const network&) = delete;
  ~network() { close(); }

  /// The last transport of the communicator's list that this rank needs.
  std::string_view transport_name() const noexcept { return transport_name_; }

  /// Every rank of another island is reached, and one of this island may be.
  bool reaches(int peer) const noexcept { return indices_[peer] >= 0; }

  /// Whether a background thread may use all its transports.
  bool works_between_calls() const noexcept {
    return std::ranges::all_of(
        links_, [](const auto& link) { return !link || link->works_between_calls(); });
  }

  /// Whether all its transports do. Any thread may ask.
  bool takes_device_pointers() const noexcept { return takes_device_pointers_; }

  /// Prepares `memory` for many requests, and keeps it alive as long as this object. Returns
  /// whether all transports have taken it. If not, host memory can be posted all the same, while
  /// device memory must be staged through host memory.
  bool register_memory(const region& memory, owner used_by) {
    if (memory.size == 0) return false;
    registered added{memory, table<std::shared_ptr<void>>(links_.size())};
    bool is_taken_by_all = true;
    for (int index = 0; index < links_.size(); ++index) {
      erased_network* const link = links_[index].get();
      if (link == nullptr) continue;
      const bool is_safe = used_by == owner::library || link->cancels_requests();
      if (is_safe && (memory.device < 0 || link->takes_device_pointers())) {
        added.by_link[index] = link->register_memory(memory);
      }
      is_taken_by_all = is_taken_by_all && added.by_link[index] != nullptr;
    }
    registered_.push_back(std::move(added));
    return is_taken_by_all;
  }

  /// Sends `data` if `Byte` is `const`, and otherwise receives into it. Empty data is no message.
  template <class Byte>
  request post(int peer, std::span<Byte> data) {
    if (data.empty()) return {};
    erased_network& link = *links_[indices_[peer]];
    void* const registration = find_registration(indices_[peer], data);
    if constexpr (std::is_const_v<Byte>) {
      return {&link, link.post_send(peer, data, registration), data.size()};
    } else {
      return {&link, link.post_receive(peer, data, registration), data.size()};
    }
  }

  /// Returns how many more bytes have moved. A request may advance only while it, or an older one
  /// of its peer and direction, is being tested.
  static std::size_t test(request& posted) {
    if (!posted.is_pending()) return 0;
    const std::size_t before = std::exchange(posted.moved, posted.link->test(posted.handle));
    return posted.moved - before;
  }

  /// Sleeps until a request of `peer`'s transport may make progress, or for at most `limit`.
  void wait(int peer, std::chrono::nanoseconds limit) {
    if (!links_[indices_[peer]]->wait(limit)) std::this_thread::sleep_for(limit / 100);
  }

  /// Abandons all pending requests. No transport touches their buffers afterwards, unless those are
  /// registered as the library's. Nothing can be posted or tested any more.
  void abandon() noexcept {
    links_ = table<std::unique_ptr<erased_network>>();
    registered_.clear();
  }

  void close() noexcept {
    flush();
    abandon();
  }

  /// Gives the sends that have ended time to arrive.
  void flush() noexcept {
    for (const std::unique_ptr<erased_network>& link : links_) {
      try {
        if (link && !errors_.failed()) link->flush();
      } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
        // A peer that misses a message reports that itself.
      }
    }
  }

 private:
  struct registered {
    region memory;
    table<std::shared_ptr<void>> by_link;
  };

  void* find_registration(int index, std::span<const std::byte> data) const {
    for (const registered& next : registered_) {
      const std::size_t offset = address_of(data.data()) - address_of(next.memory.memory.get());
      const bool is_within = offset < next.memory.size && data.size() <= next.memory.size - offset;
      if (is_within && next.by_link[index]) return next.by_link[index].get();
    }
    return nullptr;
  }

  const error_state& errors_;
  table<int> indices_;  ///< Each peer's place in `links_`, or -1.
  table<std::unique_ptr<erased_network>> links_;
  bool takes_device_pointers_ = std::ranges::all_of(
      links_, [](const auto& link) { return !link || link->takes_device_pointers(); });
  std::vector<registered> registered_;
  std::string_view transport_name_;
};

}  // namespace plenum::detail
