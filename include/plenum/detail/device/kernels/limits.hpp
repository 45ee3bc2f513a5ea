#pragma once

namespace plenum::detail {

inline constexpr unsigned warp_threads = 32;

/// The most threads in a block that waits for peers. All such blocks must be resident at once, and
/// with this bound one fits each multiprocessor, however many registers a functor needs.
inline constexpr unsigned most_stripe_threads = 512;

/// The same for the kernel of messages, which runs no functor and so needs few registers.
inline constexpr unsigned most_message_threads = 1024;

/// The threads in a block of a single-launch kernel, which never waits for a peer.
inline constexpr unsigned single_launch_threads = 128;

}  // namespace plenum::detail
