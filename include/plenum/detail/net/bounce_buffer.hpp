#pragma once

#include <plenum/detail/net/algorithms/executor.hpp>
#include <plenum/detail/net/framing.hpp>
#include <plenum/detail/util/host_copy.hpp>

#include <cstddef>
#include <memory>
#include <vector>

namespace plenum::detail {

/// Holds a device rank's group of messages in host memory. The order of a stream's steps is fixed
/// in advance, but the messages must travel in whatever order their peers allow.
class bounce_buffer {
 public:
  /// The steps of a group, in order: copy each send in, announce each receive, run all messages,
  /// and copy each receive out.
  enum class step { none, put, expect, exchange, take };

  /// A piece that is put comes from `outbound`, and one that is taken goes to `inbound`.
  void serve(step next, const exchange_job::piece& part, const message_signatures& signatures,
             framing_layer& network, const std::byte* outbound, std::byte* inbound) {
    if (next == step::put || next == step::expect) {
      if (!signatures.continues) add(part, signatures);
      host_copy(contents_.back().get() + part.offset, outbound, part.send_bytes);
      return;
    }
    next == step::exchange ? network.exchange_all(jobs_) : take(part, inbound);
    if (taken_ == jobs_.size()) *this = {};
  }

 private:
  void add(const exchange_job::piece& part, const message_signatures& signatures) {
    const std::size_t bytes = signatures.sent.bytes();
    std::byte* const room =
        contents_.emplace_back(std::make_unique_for_overwrite<std::byte[]>(bytes)).get();
    jobs_.push_back({part.to, room, part.to == nobody ? 0 : bytes, part.from, room,
                     part.from == nobody ? 0 : bytes});
    jobs_.back().message_signatures = signatures;
    if (part.to != nobody) taken_ = jobs_.size();
  }

  void take(const exchange_job::piece& part, std::byte* inbound) {
    host_copy(inbound, jobs_[taken_].into + part.offset, part.receive_bytes);
    if (part.offset + part.receive_bytes == jobs_[taken_].receive_bytes) ++taken_;
  }

  std::vector<exchange_job> jobs_;  ///< Sends come first.
  std::vector<std::unique_ptr<std::byte[]>> contents_;
  std::size_t taken_ = 0;
};

}  // namespace plenum::detail
