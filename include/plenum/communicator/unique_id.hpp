#pragma once

#include <plenum/core/config.hpp>
#include <plenum/core/options.hpp>
#include <plenum/detail/bootstrap/rendezvous.hpp>
#include <plenum/detail/socket/socket_address.hpp>
#include <plenum/detail/util/secret.hpp>

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace plenum {

/// Identifies the rendezvous of one communicator, and holds the secret that a rank needs to join.
/// It is 128 plain bytes, so ranks can pass it on by any means, such as MPI or a file.
class unique_id {
 public:
  /// An empty id, which no rank can join.
  unique_id() = default;

  /// Starts a rendezvous in this process, which must live until all ranks have joined.
  PLENUM_DECL static unique_id create(const options& settings = {});

  /// The id as hexadecimal digits. They include the secret.
  PLENUM_DECL std::string to_string() const;

  /// The inverse of `to_string`. It ignores surrounding whitespace.
  PLENUM_DECL static unique_id parse(std::string_view text);

 private:
  friend detail::bootstrap<unique_id>;

  static constexpr std::size_t checked_bytes =
      sizeof(detail::secret) + sizeof(detail::socket_address);
  static constexpr std::size_t used_bytes = checked_bytes + sizeof(std::uint64_t);

  std::string_view bytes(std::size_t count) const {
    return {reinterpret_cast<const char*>(this), count};
  }
  PLENUM_DECL std::uint64_t expected_checksum() const;

  detail::secret key_{};
  detail::socket_address address_;
  std::uint64_t checksum_ = 0;
  [[maybe_unused]] char unused_[128 - used_bytes] = {};
};

namespace detail {

template <>
struct bootstrap<unique_id> {
  PLENUM_DECL static void run(const unique_id& id, int rank, int size, const options& settings,
                              const join_function& join);
};

}  // namespace detail
}  // namespace plenum

#if PLENUM_INCLUDE_HOST_IPP
#include <plenum/communicator/unique_id.ipp>
#endif
