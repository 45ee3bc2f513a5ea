#pragma once

#include <plenum/core/config.hpp>
#include <plenum/detail/call/call.hpp>
#include <plenum/detail/comm/handle.hpp>
#include <plenum/detail/enqueue/buffer_types.hpp>
#include <plenum/detail/util/call_site.hpp>
#include <plenum/memory/offsets.hpp>

#include <cstddef>
#include <initializer_list>
#include <span>
#include <string_view>

namespace plenum::detail {

/// The root, counts and buffer sizes that the caller has passed. Sizes are in elements.
struct call_shape {
  int root = 0;
  call_site site = {};
  std::span<const std::size_t> send_counts = {};
  std::span<const std::size_t> receive_counts = {};
  const plenum::offsets* offsets = nullptr;
  std::size_t input = 0;
  std::size_t output = 0;
  std::size_t alignment = 1;
};

/// Where the blocks in a `_v` call's buffers start. An empty list means that they are contiguous.
struct block_starts {
  std::span<const std::size_t> input;
  std::span<const std::size_t> output;

  PLENUM_DECL static block_starts of(const signature& what, const offsets* given, int ranks);
};

// The checks below throw `invalid_argument`.

PLENUM_DECL void check_rank(std::string_view role, int rank, int ranks);

/// Checks that `data` can be the address of `count` elements.
PLENUM_DECL void check_address(std::string_view role, const void* data, std::size_t count,
                               std::size_t size, std::size_t alignment);

PLENUM_DECL void require_length(std::string_view role, std::size_t count, std::size_t needed);

/// How many rows of `length` elements a buffer of `count` elements has.
PLENUM_DECL std::size_t count_rows(std::string_view role, std::size_t count, std::size_t length);

struct named_memory {
  template <class T>
  named_memory(std::string_view name, std::span<T> elements)
      : role(name), bytes(std::as_bytes(elements)) {}

  std::string_view role;
  std::span<const std::byte> bytes;
};

PLENUM_DECL void require_apart(std::initializer_list<named_memory> all);

/// The elements of a buffer other than a call's input and output, after the same checks.
template <class Space, class Buffer>
std::span<buffer_element_t<Buffer>> checked_buffer(std::string_view role, Buffer& buffer,
                                                   const rank_handle& rank) {
  static_assert(check_buffer_types<Space, Buffer&, Buffer&, false>());
  const std::span elements(data_of(buffer), static_cast<std::size_t>(std::size(buffer)));
  using value = buffer_element_t<Buffer>;
  check_address(role, elements.data(), elements.size(), sizeof(value), alignof(value));
  if (!elements.empty()) rank.require_usable(elements.data(), role);
  return elements;
}

/// Checks the root, the buffers' addresses and the algorithm, and stores the root and the sizes.
PLENUM_DECL void check_buffers(call& call, const call_shape& given, int ranks);

/// Checks and completes a call whose blocks all have the same length.
PLENUM_DECL void validate_regular(call& call, const call_shape& given, int rank, int ranks);

/// Checks and completes a `_v` call.
PLENUM_DECL void validate_v(call& call, const call_shape& given, rank_state& self);

/// Checks and completes a send or a receive. Its signature must already be filled in.
PLENUM_DECL void validate_message(call& message, const void* data, std::size_t alignment, int peer,
                                  bool sends, int ranks);

/// Checks that the two messages of a `send_recv` do not overlap.
PLENUM_DECL void check_apart(const call& send, const call& receive);

/// Whether one of two calls writes a buffer that was passed to the other.
PLENUM_DECL bool conflict(const call& a, const call& b);

}  // namespace plenum::detail

#if PLENUM_INCLUDE_HOST_IPP
#include <plenum/detail/enqueue/validate.ipp>
#endif
