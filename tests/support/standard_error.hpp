#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstddef>
#include <string>

namespace rig {

/// Runs `body`, and returns what this process and its children wrote to standard error meanwhile.
template <class Body>
std::string standard_error_of(const Body& body) {
  const int file = memfd_create("log", 0);
  const int original = dup(STDERR_FILENO);
  dup2(file, STDERR_FILENO);
  body();
  dup2(original, STDERR_FILENO);
  close(original);
  std::string text(10'000, '\0');
  text.resize(static_cast<std::size_t>(pread(file, text.data(), text.size(), 0)));
  close(file);
  return text;
}

}  // namespace rig
