#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/socket/asio.hpp>

#include <string>

namespace plenum::detail {

/// The `peer_lost` error that a broken connection throws.
class connection_error : public error {
 public:
  enum class kind { other, refusal, reset };

  explicit connection_error(const std::string& reason, kind what = kind::other)
      : error(errc::peer_lost, reason), kind_(what) {}

  explicit connection_error(const boost::system::error_code& result)
      : connection_error(
            result == asio::error::eof ? "the connection was closed" : result.message(),
            kind_of(result)) {}

  /// Whether the cause is that no process of this user listens at the address.
  bool is_refusal() const noexcept { return kind_ == kind::refusal; }

  /// Whether the connection was torn down, which says nothing about the peer's process.
  bool is_reset() const noexcept { return kind_ == kind::reset; }

 private:
  static kind kind_of(const boost::system::error_code& result) {
    if (result == asio::error::connection_refused) return kind::refusal;
    const bool is_reset = result == asio::error::connection_reset ||
                          result == asio::error::connection_aborted ||
                          result == asio::error::broken_pipe;
    return is_reset ? kind::reset : kind::other;
  }

  kind kind_;
};

}  // namespace plenum::detail
