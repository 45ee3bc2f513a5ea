#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/call/digest_table.hpp>
#include <plenum/detail/util/text.hpp>

#include <cstddef>
#include <cstdint>
#include <string>

namespace plenum::detail {

/// The names of a call's element type and functor, where these are the user's. Ranks compare a
/// digest of the names, and the process keeps the names themselves for its error messages.
struct user_types {
  /// A signature has 31 bits for the digest, and 0 means that both types are built in.
  static constexpr std::uint32_t mask = 0x7fffffff;

  std::string element;
  std::string functor;

  /// Returns the digest. The names are never freed, so call it once for each pair of types.
  [[gnu::cold]] static std::uint32_t add(const std::string& element, const std::string& functor) {
    const auto number =
        static_cast<std::uint32_t>(digest(concat(element, "\n", functor)) % mask) + 1;
    digest_table<user_types>::add(number, {shortened(element), shortened(functor)});
    return number;
  }

 private:
  /// Keeps the end of a long name, which is where two lambdas of one function differ.
  static std::string shortened(const std::string& name) {
    constexpr std::size_t most = 80;
    return name.size() <= most ? name : "..." + name.substr(name.size() - most);
  }
};

}  // namespace plenum::detail
