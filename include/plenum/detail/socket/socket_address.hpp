#pragma once

#include <cstdint>

namespace plenum::detail {

/// An IP address and port, or the name of an abstract Unix socket: a `sockaddr` as plain bytes.
/// Public types hold one, so it needs no system header. address.hpp has the functions on it.
struct socket_address {
  std::uint32_t length = 0;
  char bytes[44] = {};
};

}  // namespace plenum::detail
