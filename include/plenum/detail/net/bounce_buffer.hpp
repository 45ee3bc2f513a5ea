#pragma once

#include <plenum/detail/net/algorithms/executor.hpp>
#include <plenum/detail/net/framing.hpp>
#include <plenum/detail/util/host_copy.hpp>

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

namespace plenum::detail {

/// Holds the messages of a device rank's batch in host memory. A stream fixes the order of its
/// steps beforehand, but the messages must travel in whatever order their peers allow.
class bounce_buffer {
 public:
  /// A batch takes these in turn.
  enum class step { none, put, expect, exchange, take };

  /// A piece that is put comes from `outbound`, and one that is taken goes to `inbound`.
  void serve(step next, const exchange_job::piece& part, const message_labels& marks,
             framing_layer& network, const std::byte* outbound, std::byte* inbound) {
    if (next == step::put || next == step::expect) {
      if (!marks.continues) add(part, marks);
      host_copy(contents_.back().get() + part.offset, outbound, part.send_bytes);
      return;
    }
    next == step::exchange ? network.exchange_all(jobs_) : take(part, inbound);
    if (taken_ == jobs_.size()) *this = {};
  }

 private:
  void add(const exchange_job::piece& part, const message_labels& marks) {
    const std::size_t bytes = marks.sent.bytes();
    std::byte* const room =
        contents_.emplace_back(std::make_unique_for_overwrite<std::byte[]>(bytes)).get();
    jobs_.push_back({part.to, room, part.to == nobody ? 0 : bytes, part.from, room,
                     part.from == nobody ? 0 : bytes});
    jobs_.back().message_labels = marks;
    if (part.to != nobody) taken_ = jobs_.size();
  }

  void take(const exchange_job::piece& part, std::byte* inbound) {
    host_copy(inbound, jobs_[taken_].into + part.offset, part.receive_bytes);
    if (part.offset + part.receive_bytes == jobs_[taken_].receive_bytes) ++taken_;
  }

  std::vector<exchange_job> jobs_;  ///< Those that send come first.
  std::vector<std::unique_ptr<std::byte[]>> contents_;
  std::size_t taken_ = 0;
};

}  // namespace plenum::detail
