#pragma once

#include <plenum/core/error.hpp>

#include <functional>
#include <ostream>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

namespace rig {

/// How a call ended. Catch2's checks are not thread-safe, so ranks return these to the test's
/// thread.
struct outcome {
  std::error_code code;
  std::string message = "no error";
  std::vector<int> ranks;

  static outcome of(const std::function<void()>& call) {
    try {
      call();
      return {};
    } catch (const plenum::error& failure) {
      return {failure.code(), failure.what(), failure.ranks()};
    }
  }

  friend std::ostream& operator<<(std::ostream& out, const outcome& self) {
    return out << self.code.message() << ": " << self.message;
  }
};

/// Equals an outcome of that kind whose message has that text.
struct failure {
  plenum::errc code;
  std::string_view text;

  friend bool operator==(const outcome& got, const failure& expected) {
    return got.code == expected.code && got.message.find(expected.text) != std::string::npos;
  }

  friend std::ostream& operator<<(std::ostream& out, const failure& self) {
    return out << make_error_code(self.code).message() << ": ..." << self.text << "...";
  }
};

inline failure refusal(std::string_view text) { return {plenum::errc::invalid_argument, text}; }

}  // namespace rig
