#pragma once

#include <plenum/detail/call/call.hpp>
#include <plenum/detail/protocol/fifo_params.hpp>
#include <plenum/detail/protocol/fifo_shape.hpp>

#include <cstddef>
#include <string_view>

namespace plenum::detail {

/// The FIFOs through which a rank's kernels send messages to other islands, and receive them.
class remote_fifos {
 public:
  remote_fifos() = default;
  remote_fifos(const remote_fifos&) = delete;
  remote_fifos& operator=(const remote_fifos&) = delete;

  virtual const fifo_shape& shape() const noexcept = 0;
  virtual std::string_view transport_name() const noexcept = 0;

  /// Returns the kernel's end of the FIFO of a message, which is about to be enqueued and fills so
  /// many slots. Only the first message of a FIFO allocates.
  virtual const fifo_end& expect(const call& message, std::size_t slots) = 0;

 protected:
  ~remote_fifos() = default;
};

}  // namespace plenum::detail
