#pragma once

#include <cstddef>
#include <cstdint>

// The binary interface of libucp.so.0, as far as plenum uses it, so that no build needs UCX's
// headers. UCX keeps it stable: a struct only grows at its end, and begins with a mask of the
// fields that are set. tests/transport/detail/ucx_abi.cpp compares all of this with those headers.

namespace plenum::detail::ucp {

/// The release whose interface this is. Later ones keep it.
inline constexpr unsigned major_version = 1;
inline constexpr unsigned minor_version = 13;

/// Negative values are errors.
enum class status : std::int8_t { ok = 0, in_progress = 1, truncated = -9 };
inline constexpr std::intptr_t last_error = -100;

/// A call that starts an operation returns null if that has ended already, a negative `status` cast
/// to a pointer if it has failed, and otherwise a request.
inline status status_of(const void* started) noexcept {
  const auto value = reinterpret_cast<std::intptr_t>(started);
  return value <= 0 && value >= last_error ? static_cast<status>(value) : status::in_progress;
}

enum class memory_type : int { host, cuda };

struct context_params {
  static constexpr std::uint64_t has_features = 1U << 0;
  static constexpr std::uint64_t has_shared_by_threads = 1U << 5;
  static constexpr std::uint64_t has_expected_peers = 1U << 6;

  static constexpr std::uint64_t tagged_messages = 1U << 0;
  static constexpr std::uint64_t wake_ups = 1U << 4;

  std::uint64_t mask = has_features | has_shared_by_threads | has_expected_peers;
  std::uint64_t features = tagged_messages | wake_ups;
  std::uint64_t skipped[4] = {};
  int shared_by_threads = 1;
  std::size_t expected_peers = 0;
  std::uint64_t rest[2] = {};
};

struct context_attributes {
  static constexpr std::uint64_t has_memory_types = 1U << 2;

  std::uint64_t mask = has_memory_types;
  std::uint64_t skipped[2] = {};
  std::uint64_t memory_types = 0;  ///< A bit for each `memory_type`.
  std::uint64_t rest[4] = {};
};

struct worker_params {
  static constexpr std::uint64_t has_thread_mode = 1U << 0;
  static constexpr int one_thread_at_a_time = 1;

  std::uint64_t mask = has_thread_mode;
  int thread_mode = one_thread_at_a_time;
  std::uint64_t rest[23] = {};
};

struct worker_attributes {
  static constexpr std::uint64_t has_address = 1U << 1;
  static constexpr std::uint64_t has_address_flags = 1U << 2;
  static constexpr std::uint32_t network_only = 1U << 0;

  std::uint64_t mask = has_address | has_address_flags;
  int skipped = 0;
  std::uint32_t address_flags = network_only;
  std::byte* address = nullptr;
  std::size_t address_bytes = 0;
  std::uint64_t rest[6] = {};
};

struct endpoint_params {
  static constexpr std::uint64_t has_address = 1U << 0;
  static constexpr std::uint64_t has_error_mode = 1U << 1;
  static constexpr std::uint64_t has_error_handler = 1U << 2;
  static constexpr int survives_peer_failure = 1;

  std::uint64_t mask = has_address | has_error_mode | has_error_handler;
  const std::byte* address = nullptr;
  int error_mode = survives_peer_failure;
  void (*on_error)(void* argument, void* endpoint, status cause) = nullptr;
  void* argument = nullptr;
  std::uint64_t rest[8] = {};
};

struct map_params {
  static constexpr std::uint64_t has_start = 1U << 0;
  static constexpr std::uint64_t has_bytes = 1U << 1;

  std::uint64_t mask = has_start | has_bytes;
  void* start = nullptr;
  std::size_t bytes = 0;
  std::uint64_t rest[2] = {};
};

struct request_params {
  static constexpr std::uint32_t has_flags = 1U << 4;
  static constexpr std::uint32_t has_memory_type = 1U << 6;
  static constexpr std::uint32_t has_mapping = 1U << 8;
  static constexpr std::uint32_t always_a_request = 1U << 16;

  static constexpr std::uint32_t close_by_force = 1U << 0;

  std::uint32_t mask = 0;
  std::uint32_t flags = 0;
  std::uint64_t skipped[5] = {};
  ucp::memory_type memory_type = ucp::memory_type::host;
  std::uint64_t skipped_too = 0;
  void* mapping = nullptr;
};

struct received {
  std::uint64_t tag = 0;
  std::size_t bytes = 0;
};

}  // namespace plenum::detail::ucp
