#pragma once

namespace plenum {

/// As the peer of a receive or a `probe` on the host: whichever rank has sent a message.
inline constexpr int any_source = -1'000'001;

/// As the peer of a send or a receive: nobody, so that the call does nothing. It spares the ranks
/// at the edge of a grid their own code.
inline constexpr int no_peer = -1'000'002;

}  // namespace plenum
