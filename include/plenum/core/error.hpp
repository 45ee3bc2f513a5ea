#pragma once

#include <plenum/core/config.hpp>

#include <cerrno>
#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <system_error>
#include <type_traits>
#include <vector>

namespace plenum {

/// Why a call failed.
enum class errc {
  invalid_argument = 1,  ///< The call was rejected and has changed nothing.
  mismatch,              ///< Ranks made different calls.
  timeout,               ///< A rank made no progress for `options::timeout`.
  peer_lost,             ///< A rank is gone.
  aborted,               ///< A rank called `abort()`, or threw.
  unreachable,           ///< No transport of the communicator connects two ranks.
  cuda,                  ///< A CUDA call failed.
  system,                ///< A call to the operating system failed.
  invalid_usage,         ///< The ranks agreed on a call that cannot run as they are set up.
};

namespace detail {

struct error_category final : std::error_category {
  const char* name() const noexcept override { return "plenum"; }

  PLENUM_DECL std::string message(int code) const override;
};

}  // namespace detail

/// Wraps `code` in plenum's error category.
PLENUM_DECL std::error_code make_error_code(errc code) noexcept;

/// Compares categories by name: each shared library may hold its own copy of plenum's.
inline bool operator==(const std::error_code& code, errc expected) noexcept {
  return code.value() == static_cast<int>(expected) &&
         std::string_view(code.category().name()) == "plenum";
}

/// What every failing call throws. `code()` compares with `errc`.
class error : public std::system_error {
 public:
  /// An error of kind `code` that blames `ranks`.
  [[gnu::cold, gnu::noinline]] PLENUM_DECL error(errc code, const std::string& message,
                                                 std::vector<int> ranks = {},
                                                 std::string flight_record = {});

  /// The cause and, if there is one, the remedy.
  const char* what() const noexcept override { return details_->message.c_str(); }

  /// The ranks to blame, in ascending order. Empty if no rank is to blame.
  const std::vector<int>& ranks() const noexcept { return details_->ranks; }

  /// The ranks' last calls before the communicator failed, as text. Empty if it has not failed.
  const std::string& flight_record() const noexcept { return details_->flight_record; }

 private:
  struct details {
    std::string message;
    std::vector<int> ranks;
    std::string flight_record;
  };
  std::shared_ptr<const details> details_;  // shared, so that copying cannot throw
};

namespace detail {

/// A string or an integer in a message.
class message_part {
 public:
  message_part(std::string_view text) noexcept : text_(text) {}
  message_part(const std::string& text) noexcept : text_(text) {}
  message_part(const char* text) noexcept : text_(text) {}

  template <std::integral Number>
  message_part(Number number) noexcept
      : is_number_(true),
        is_signed_(std::is_signed_v<Number>),
        number_(static_cast<std::uint64_t>(number)) {}

  /// Not a template, so that the many error messages share one copy of the code.
  [[gnu::cold, gnu::noinline]] PLENUM_DECL static std::string join(
      std::initializer_list<message_part> parts);

 private:
  std::string_view text_;
  bool is_number_ = false;
  bool is_signed_ = false;
  std::uint64_t number_ = 0;
};

/// Joins strings and integers.
template <class... Parts>
std::string concat(const Parts&... parts) {
  return message_part::join({parts...});
}

/// "rank 2", or "ranks 0, 1, 3"; a long list is cut short.
PLENUM_DECL std::string name_ranks(const std::vector<int>& ranks);

[[noreturn, gnu::cold]] PLENUM_DECL void throw_error(errc code,
                                                     std::initializer_list<message_part> parts);

template <class... Parts>
[[noreturn]] void throw_invalid_argument(const Parts&... parts) {
  throw_error(errc::invalid_argument, {parts...});
}

/// Throws for the system call that has just set `errno`.
template <class... Parts>
[[noreturn]] void throw_errno(const Parts&... parts) {
  const int cause = errno;
  throw_error(errc::system, {parts..., ": ", std::generic_category().message(cause)});
}

/// Like `throw_errno`, for a call that was to return a file descriptor.
[[noreturn]] PLENUM_DECL void throw_no_descriptor(std::string_view doing);

}  // namespace detail
}  // namespace plenum

template <>
struct std::is_error_code_enum<plenum::errc> : std::true_type {};

#if PLENUM_INCLUDE_HOST_IPP
#include <plenum/core/error.ipp>
#endif
