#pragma once

#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <optional>
#include <string>
#include <string_view>

namespace plenum::detail {

/// `text` without surrounding whitespace.
inline std::string_view trim(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n";
  const std::size_t first = text.find_first_not_of(blanks);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(blanks) + 1 - first);
}

/// Converts ASCII letters to lower case, regardless of the locale.
inline std::string lower_case(std::string_view text) {
  std::string word(text);
  for (char& letter : word) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return word;
}

/// Puts `prefix` before every line of `text`, and ends each with a newline.
inline std::string prefix_lines(std::string_view prefix, std::string_view text) {
  std::string lines;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    lines.append(prefix).append(line).append("\n");
    text.remove_prefix(line.size() == text.size() ? line.size() : line.size() + 1);
  }
  return lines;
}

/// An environment variable, trimmed. Empty if it is not set.
inline std::string_view setting(const char* name) {
  const char* const value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
  return value == nullptr ? std::string_view() : trim(value);
}

/// `text` without the quotes that Docker's --env-file, among others, leaves around a value.
inline std::string_view unquote(std::string_view text) {
  const bool is_quoted =
      text.size() >= 2 && text.front() == text.back() && (text[0] == '"' || text[0] == '\'');
  return is_quoted ? text.substr(1, text.size() - 2) : text;
}

/// Parses the usual words for "on" and "off". Returns nothing for any other text.
inline std::optional<bool> parse_switch(std::string_view text) {
  const std::string word = lower_case(unquote(text).substr(0, 20));
  for (const char* yes : {"1", "on", "y", "yes", "true", "enable", "enabled"}) {
    if (word == yes) return true;
  }
  for (const char* no : {"", "0", "off", "n", "no", "none", "false", "disable", "disabled"}) {
    if (word == no) return false;
  }
  return std::nullopt;
}

/// FNV-1a, which unlike `std::hash` is the same in every program.
inline std::uint64_t digest(std::string_view text) {
  std::uint64_t hash = 0xcbf29ce484222325U;
  for (const char letter : text) {
    hash = (hash ^ static_cast<unsigned char>(letter)) * 0x100000001b3U;
  }
  return hash;
}

/// Formats a duration, such as "0.25 s".
inline std::string name_duration(std::chrono::duration<double> duration) {
  std::string text = std::to_string(duration.count());
  text.erase(text.find_last_not_of('0') + 1);
  if (text.back() == '.') text.pop_back();
  return text + " s";
}

}  // namespace plenum::detail
