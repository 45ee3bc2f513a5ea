#pragma once

#include <plenum/core/error.hpp>

#include <utility>

namespace plenum {

std::string detail::error_category::message(int code) const {
  switch (static_cast<errc>(code)) {
    case errc::invalid_argument: return "invalid argument";
    case errc::mismatch: return "ranks made different calls";
    case errc::timeout: return "timed out";
    case errc::peer_lost: return "a rank is gone";
    case errc::aborted: return "aborted";
    case errc::unreachable: return "a rank is unreachable";
    case errc::cuda: return "CUDA error";
    case errc::system: return "system error";
    case errc::invalid_usage: return "invalid usage";
  }
  return code == 0 ? "success" : "unknown error";
}

std::error_code make_error_code(errc code) noexcept {
  static const detail::error_category category;
  return {static_cast<int>(code), category};
}

error::error(errc code, const std::string& message, std::vector<int> ranks,
             std::string flight_record)
    : std::system_error(make_error_code(code)),
      details_(std::make_shared<const details>(
          details{message, std::move(ranks), std::move(flight_record)})) {}

namespace detail {

std::string message_part::join(std::initializer_list<message_part> parts) {
  std::string text;
  for (const message_part& part : parts) {
    if (!part.is_number_) {
      text += part.text_;
    } else if (part.is_signed_) {
      text += std::to_string(static_cast<std::int64_t>(part.number_));
    } else {
      text += std::to_string(part.number_);
    }
  }
  return text;
}

std::string name_ranks(const std::vector<int>& ranks) {
  constexpr std::size_t most_named = 16;
  std::string text = ranks.size() == 1 ? "rank " : "ranks ";
  for (std::size_t i = 0; i < ranks.size() && i < most_named; ++i) {
    text += concat(i == 0 ? "" : ", ", ranks[i]);
  }
  if (ranks.size() > most_named) text += concat(" and ", ranks.size() - most_named, " more");
  return text;
}

void throw_error(errc code, std::initializer_list<message_part> parts) {
  throw error(code, message_part::join(parts));
}

void throw_no_descriptor(std::string_view doing) {
  throw_errno("cannot ", doing, errno == EMFILE ? " (raise the limit with ulimit -n)" : "");
}

}  // namespace detail
}  // namespace plenum
