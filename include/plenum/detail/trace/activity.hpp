#pragma once

#include <cstdint>

namespace plenum::detail {

/// What a timeline shows.
enum class activity : std::uint8_t { call, wait, reduce, copy, send, receive, instruction };

}  // namespace plenum::detail
