#pragma once

#include <cstdint>

namespace plenum::detail {

/// The kind of an event on a `timeline`.
enum class activity : std::uint8_t { call, wait, reduce, copy, send, receive, instruction };

}  // namespace plenum::detail
