#pragma once

#include <plenum/core/options.hpp>

namespace plenum::detail {

void validate_timeout(const char* name, std::chrono::duration<double> timeout) {
  if (!(timeout.count() > 0)) {
    throw_invalid_argument(name, " must be positive; for no limit, pass a duration's max()");
  }
}

void validate(const options& settings, int ranks) {
  if (ranks < 1) throw_invalid_argument("a communicator needs at least one rank, not ", ranks);
  if (ranks > most_ranks) {
    throw_invalid_argument("a communicator has at most ", most_ranks, " ranks, not ", ranks);
  }
  validate_timeout("options.timeout", settings.timeout);
  if (settings.max_blocks < 0) {
    throw_invalid_argument("options.max_blocks is ", settings.max_blocks,
                           "; pass a positive limit, or 0 for none");
  }
  if (settings.scratch_bytes < least_scratch_bytes) {
    throw_invalid_argument("options.scratch_bytes is ", settings.scratch_bytes, "; pass at least ",
                           least_scratch_bytes);
  }
  if (settings.devices.size() > 1 && settings.devices.size() != static_cast<std::size_t>(ranks)) {
    throw_invalid_argument("options.devices names ", settings.devices.size(), " GPUs for ", ranks,
                           " ranks; name one for each rank, one for all, or none");
  }
}

}  // namespace plenum::detail
