#pragma once

#include <plenum/core/error.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace plenum::detail {

/// An error as plain bytes, for shared memory or a socket. Long texts and rank lists are truncated.
struct serialized_error {
  errc code;
  std::uint32_t blamed_count;
  std::int32_t blamed[256];
  char message[2040];
  char record[7168];

  void write(const error& cause) noexcept {
    code = static_cast<errc>(cause.code().value());
    blamed_count = static_cast<std::uint32_t>(std::min(cause.ranks().size(), std::size(blamed)));
    std::copy_n(cause.ranks().begin(), blamed_count, blamed);
    message[std::string_view(cause.what()).copy(message, sizeof(message) - 1)] = '\0';
    record[cause.flight_record().copy(record, sizeof(record) - 1)] = '\0';
  }

  /// The bytes may have come over a network, so neither the lengths nor the code are trusted.
  error read() const {
    const auto up_to_end = [](std::string_view text) {
      return std::string(text.substr(0, text.find('\0')));
    };
    return {code < errc::invalid_argument ? errc::system : code,
            up_to_end({message, sizeof(message)}),
            {blamed, blamed + std::min<std::size_t>(blamed_count, std::size(blamed))},
            up_to_end({record, sizeof(record)})};
  }
};

}  // namespace plenum::detail
