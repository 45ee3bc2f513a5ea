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

/// Stands in for an option that the caller has not passed.
struct no_option {};

}  // namespace plenum::detail

// A call that has no root, peer or counts to record its site takes its options in these parameters
// and not in a pack, so that the default argument `site` can follow them. There are ten, because
// that is how many options apply to an all-reduce on the device, which takes the most.

#define PLENUM_OPTION_TYPES                                                   \
  class Option1 = detail::no_option, class Option2 = detail::no_option,       \
        class Option3 = detail::no_option, class Option4 = detail::no_option, \
        class Option5 = detail::no_option, class Option6 = detail::no_option, \
        class Option7 = detail::no_option, class Option8 = detail::no_option, \
        class Option9 = detail::no_option, class Option10 = detail::no_option

#define PLENUM_OPTIONS                                                                   \
  const Option1 &option1 = {}, const Option2 &option2 = {}, const Option3 &option3 = {}, \
                const Option4 &option4 = {}, const Option5 &option5 = {},                \
                const Option6 &option6 = {}, const Option7 &option7 = {},                \
                const Option8 &option8 = {}, const Option9 &option9 = {},                \
                const Option10 &option10 = {}, detail::call_site site = detail::call_site::here()

#define PLENUM_GIVEN_TYPES \
  Option1, Option2, Option3, Option4, Option5, Option6, Option7, Option8, Option9, Option10

#define PLENUM_GIVEN_OPTIONS \
  option1, option2, option3, option4, option5, option6, option7, option8, option9, option10
