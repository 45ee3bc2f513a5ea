#pragma once

// What the fuzz targets share. Each defines `examine`.

#include <plenum/core/error.hpp>

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string_view>

void examine(std::string_view input);

inline void require(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "expected: %s\n", what);
  std::abort();
}

/// Bad input may be refused, as `invalid_argument`, and nothing else may go wrong.
template <class Work>
void may_be_refused(const Work& work) {
  try {
    work();
  } catch (const plenum::error& cause) {
    require(cause.code() == plenum::errc::invalid_argument, cause.what());
    require(std::string_view(cause.what()).size() < 1000, "a message of bounded length");
  }
}

// NOLINTNEXTLINE(readability-identifier-naming, misc-definitions-in-headers)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  examine({reinterpret_cast<const char*>(data), size});
  return 0;
}
