#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/util/text.hpp>

#include <cstdio>
#include <optional>
#include <string>
#include <string_view>

namespace plenum::detail {

/// Writes one rank's log to standard error, at the level that `PLENUM_LOG` sets.
class logger {
 public:
  enum class level { off, setup, calls };

  static level parse(std::string_view text) {
    if (const std::optional<bool> is_on = parse_switch(text)) {
      return *is_on ? level::setup : level::off;
    }
    const std::string word = lower_case(text.substr(0, 20));
    if (word == "setup" || word == "info") return level::setup;
    if (word == "2" || word == "calls" || word == "debug") return level::calls;
    throw_invalid_argument("PLENUM_LOG is \"", text.substr(0, 100),
                           "\"; set it to off, setup or calls");
  }

  explicit logger(int rank) : rank_(rank), level_(parse(setting("PLENUM_LOG"))) {}

  bool shows(level least) const noexcept { return level_ >= least; }

  [[gnu::cold]] void write(std::string_view text) const {
    if (shows(level::setup)) warn(text);
  }

  /// Writes at every level, for a fault that no call is left to throw. All lines go out with one
  /// call, so that the output of different ranks does not interleave.
  [[gnu::cold]] void warn(std::string_view text) const {
    const std::string lines = prefix_lines(concat("plenum[", rank_, "] "), text);
    std::fwrite(lines.data(), 1, lines.size(), stderr);
  }

 private:
  int rank_;
  level level_;
};

}  // namespace plenum::detail
