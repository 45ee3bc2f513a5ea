#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/util/bytes.hpp>

#include <cerrno>
#include <cstddef>
#include <cstdio>
#include <memory>
#include <string>
#include <string_view>
#include <system_error>

namespace plenum::detail {

/// Reads a user's file, and stops once it has more than `most_bytes`. Errors call it `title`.
[[gnu::cold]] inline std::string read_file(const std::string& path, std::size_t most_bytes,
                                           std::string_view title) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rbe"),
                                                             std::fclose);
  std::string text;
  char piece[16 * kibibyte];
  for (std::size_t got = sizeof(piece);
       file && got == sizeof(piece) && text.size() <= most_bytes;) {
    got = std::fread(piece, 1, sizeof(piece), file.get());
    text.append(piece, got);
  }
  if (!file || std::ferror(file.get()) != 0) {
    const int cause = errno;
    throw_invalid_argument("cannot read ", title, " ", path, ": ",
                           std::generic_category().message(cause));
  }
  return text;
}

}  // namespace plenum::detail
