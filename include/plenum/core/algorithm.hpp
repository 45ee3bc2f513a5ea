#pragma once

#include <cstdint>
#include <string_view>

namespace plenum {

/// How a collective moves its data. Pass one to a call to overrule plenum's choice.
enum class algorithm : std::uint8_t {
  automatic,  ///< Chosen by size and placement.
  packets,    ///< Every rank sends all its data to every other, in words that carry their flag.
  direct,     ///< Every rank reduces one slice from all inputs into all outputs.
};

/// The enumerator's name.
constexpr std::string_view to_string(algorithm which) {
  switch (which) {
    case algorithm::automatic: return "automatic";
    case algorithm::packets: return "packets";
    case algorithm::direct: return "direct";
  }
  return "unknown";
}

}  // namespace plenum
