#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/util/text.hpp>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

namespace plenum::detail {

/// The names of a call's element type and functor, where these are the user's. Ranks compare a
/// digest of them, and the process keeps the names for its error messages.
class user_types {
 public:
  /// A signature has 31 bits for a digest, and 0 means that both types are built in.
  static constexpr std::uint32_t mask = 0x7fffffff;

  static std::uint32_t digest_of(std::string_view text) {
    return static_cast<std::uint32_t>(digest(text) % mask) + 1;
  }

  /// Returns their digest. The names are kept for good, so call it once for a pair of types.
  [[gnu::cold]] static std::uint32_t add(std::string element, std::string functor) {
    const std::uint32_t number = digest_of(concat(element, "\n", functor));
    auto* const made = new user_types(number, std::move(element), std::move(functor));
    while (!newest.compare_exchange_weak(made->older_, made)) {
    }
    return number;
  }

  /// Null if this process has made no call with these types.
  static const user_types* find(std::uint32_t number) noexcept {
    const user_types* next = newest;
    while (next != nullptr && next->digest_ != number) next = next->older_;
    return next;
  }

  std::string element() const { return shortened(element_); }
  std::string functor() const { return shortened(functor_); }

 private:
  user_types(std::uint32_t number, std::string element, std::string functor)
      : digest_(number), element_(std::move(element)), functor_(std::move(functor)) {}

  /// Keeps the end, where two lambdas of one function differ.
  static std::string shortened(const std::string& name) {
    constexpr std::size_t most = 80;
    return name.size() <= most ? name : "..." + name.substr(name.size() - most);
  }

  static inline std::atomic<const user_types*> newest = nullptr;
  std::uint32_t digest_;
  std::string element_;
  std::string functor_;
  const user_types* older_ = nullptr;
};

}  // namespace plenum::detail
