#pragma once

#include <plenum/core/error.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace plenum::detail {

/// An error as plain bytes. Long messages and long lists of ranks are cut short.
struct verdict {
  errc code;
  std::uint32_t blamed_count;
  std::int32_t blamed[256];
  char message[1016];

  void write(const error& cause) noexcept {
    code = static_cast<errc>(cause.code().value());
    blamed_count = static_cast<std::uint32_t>(std::min(cause.ranks().size(), std::size(blamed)));
    std::copy_n(cause.ranks().begin(), blamed_count, blamed);
    message[std::string_view(cause.what()).copy(message, sizeof(message) - 1)] = '\0';
  }

  /// It may have come over a network, so its lengths are not trusted.
  error read() const {
    const std::string_view text(message, sizeof(message));
    return {code,
            std::string(text.substr(0, text.find('\0'))),
            {blamed, blamed + std::min<std::size_t>(blamed_count, std::size(blamed))}};
  }
};

}  // namespace plenum::detail
