#pragma once

#include <plenum/memory/region.hpp>

#include <concepts>
#include <cstdint>
#include <string_view>
#include <type_traits>

namespace plenum {
namespace transport {

/// Where a rank runs.
struct endpoint {
  /// Equal for ranks of one host.
  std::uint64_t host = 0;

  /// Equal for ranks of one process.
  std::uint64_t process = 0;
};

}  // namespace transport

/// A transport that lets a rank load and store another's memory. Each rank has one object of it.
///
/// - `name` appears in `stats` and `describe()`.
/// - `reaches(a, b)` says whether it connects two ranks. It is symmetric and the same on all.
/// - `share(region)` describes this rank's memory in a `handle`, which is sent to the peers.
///   The handle need only work while that very `region` object lives.
/// - `map(handle)` makes a peer's memory addressable in this process.
template <class T>
concept mapping_transport =
    std::default_initializable<T> && std::is_trivially_copyable_v<typename T::handle> &&
    requires(T& link, const transport::endpoint& where, const region& memory,
             const typename T::handle& shared) {
      { T::name } -> std::convertible_to<std::string_view>;
      { link.reaches(where, where) } -> std::same_as<bool>;
      { link.share(memory) } -> std::same_as<typename T::handle>;
      { link.map(shared) } -> std::same_as<region>;
    };

}  // namespace plenum
