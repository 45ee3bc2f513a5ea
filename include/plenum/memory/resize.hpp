#pragma once

#include <cstddef>

namespace plenum {
namespace detail {

/// What `resize` returns.
template <class Container>
struct resized {
  Container& container;
};

}  // namespace detail

/// As the output of a host call: gives `container` the length of what it receives. It must be
/// contiguous and have a member `resize`, as `std::vector` and `std::string` do. Its elements may
/// move at any time until the call has ended, so do not look at it or pass it to a call before
/// then.
template <class Container>
  requires requires(Container& container, std::size_t count) { container.resize(count); }
detail::resized<Container> resize(Container& container) noexcept {
  return {container};
}

}  // namespace plenum
