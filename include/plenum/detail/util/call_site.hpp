#pragma once

#include <concepts>

namespace plenum::detail {

/// `std::source_location`, or a type like it.
template <class T>
concept source_position = requires(const T& where) {
  { where.file_name() } -> std::convertible_to<const char*>;
  { where.line() } -> std::convertible_to<int>;
};

/// The file and line of a call in the user's source.
class call_site {
 public:
  /// An unknown location.
  call_site() = default;

  template <source_position Position>
  constexpr explicit call_site(const Position& where)
      : file_(where.file_name()), line_(static_cast<int>(where.line())) {}

  /// As a default argument, this gives the caller's location.
  static constexpr call_site here(const char* file = __builtin_FILE(),
                                  int line = __builtin_LINE()) noexcept {
    call_site site;
    site.file_ = file;
    site.line_ = line;
    return site;
  }

  constexpr const char* file_name() const noexcept { return file_; }
  constexpr int line() const noexcept { return line_; }

 private:
  const char* file_ = nullptr;
  int line_ = 0;
};

/// A root or peer argument: an `int` that also records the call site. A default argument cannot do
/// that, because none can follow a parameter pack.
struct rank_number {
  // NOLINTNEXTLINE(*-explicit-*)
  constexpr rank_number(int number, call_site where = call_site::here()) noexcept
      : value(number), site(where) {}

  int value;
  call_site site;
};

}  // namespace plenum::detail
