#pragma once

#include <plenum/detail/socket/connection.hpp>
#include <plenum/transport/detail/tcp_helpers.hpp>
#include <plenum/transport/detail/tcp_substreams.hpp>

#include <algorithm>
#include <array>
#include <bitset>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>

namespace plenum::detail {

/// The transfer that the helpers are moving in one direction of a link, if there is one. It sends
/// if `Byte` is `const`, and otherwise receives.
template <class Byte>
class helped_transfer {
 public:
  using connections = std::array<connection*, substream_layout::substreams>;

  helped_transfer() = default;
  helped_transfer(const helped_transfer&) = delete;
  helped_transfer& operator=(const helped_transfer&) = delete;
  ~helped_transfer() { recall(); }

  bool is_running() const noexcept { return reported_ < bytes_; }

  /// Whether the next transfer may begin at `position` in the stream.
  bool may_start(std::uint64_t position) const noexcept {
    return !is_running() && position >= std::ranges::max(recalled_at_);
  }

  /// Each helper sets the eventfd `finished` when it has done its part.
  void start(socket_helpers<Byte>& helpers, const connections& sockets, std::uint64_t position,
             std::span<Byte> data, int finished) {
    for (std::size_t substream = 0; substream < jobs_.size(); ++substream) {
      if (jobs_[substream]) continue;
      jobs_[substream] = std::make_shared<substream_job<Byte>>();
      helpers[substream].add_callers_cores();
    }
    helpers_ = &helpers;
    position_ = position;
    bytes_ = data.size();
    reported_ = 0;
    for (std::size_t substream = 0; substream < jobs_.size(); ++substream) {
      if (jobs_[substream]->assign({sockets[substream], substream, position, data, finished})) {
        helpers[substream].add(jobs_[substream]);
      }
    }
  }

  /// How many bytes the completed prefix of the data has grown since the last call.
  std::size_t collect() {
    std::size_t front = bytes_;
    for (const auto& next : jobs_) front = std::min(front, next->reached());
    if (front == reported_) {
      for (const auto& next : jobs_) next->throw_if_failed();
    }
    return front - std::exchange(reported_, front);
  }

  /// Stops the helpers, and leaves the rest of the transfer to the caller. Returns the substreams
  /// in which they have seen a reset.
  std::bitset<substream_layout::substreams> recall() {
    std::bitset<substream_layout::substreams> are_reset;
    for (std::size_t substream = 0; substream < jobs_.size() && jobs_[substream]; ++substream) {
      const auto job = std::move(jobs_[substream]);
      job->cancel();
      if (!is_running()) continue;
      (*helpers_)[substream].wake();  // A socket stays open for as long as a thread polls it.
      recalled_at_[substream] = position_ + job->reached();
      are_reset[substream] = job->was_reset();
    }
    bytes_ = reported_ = 0;
    return are_reset;
  }

  /// The position in the stream up to which a substream's runs had moved at the last `recall`.
  std::uint64_t recalled_at(std::size_t substream) const { return recalled_at_[substream]; }

 private:
  std::array<typename socket_helper<Byte>::job, substream_layout::substreams> jobs_;
  std::array<std::uint64_t, substream_layout::substreams> recalled_at_ = {};
  socket_helpers<Byte>* helpers_ = nullptr;
  std::uint64_t position_ = 0;
  std::size_t bytes_ = 0;
  std::size_t reported_ = 0;
};

}  // namespace plenum::detail
