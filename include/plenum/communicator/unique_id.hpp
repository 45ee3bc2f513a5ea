#pragma once

#include <plenum/core/error.hpp>
#include <plenum/core/options.hpp>
#include <plenum/detail/bootstrap/identity.hpp>
#include <plenum/detail/bootstrap/rendezvous.hpp>
#include <plenum/detail/bootstrap/root_server.hpp>
#include <plenum/detail/bootstrap/socket_rendezvous.hpp>
#include <plenum/detail/socket/address.hpp>
#include <plenum/detail/util/secret.hpp>
#include <plenum/detail/util/text.hpp>

#include <charconv>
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
  static unique_id create(const options& settings = {}) {
    unique_id id;
    id.key_ = detail::random_secret();
    id.address_ = detail::root_server::start(
        {detail::interface_address(detail::chosen_interface(settings)), 0}, id.key_);
    id.checksum_ = id.expected_checksum();
    return id;
  }

  /// The id as hexadecimal digits. They include the secret.
  std::string to_string() const {
    std::string text;
    for (const char letter : bytes(used_bytes)) {
      const auto value = static_cast<unsigned char>(letter);
      text += {"0123456789abcdef"[value / 16], "0123456789abcdef"[value % 16]};
    }
    return text;
  }

  /// The inverse of `to_string`. It ignores surrounding whitespace.
  static unique_id parse(std::string_view text) {
    text = detail::trim(text);
    unique_id id;
    auto* const to = reinterpret_cast<unsigned char*>(&id);
    bool readable = text.size() == 2 * used_bytes;
    for (std::size_t i = 0; readable && i < used_bytes; ++i) {
      const char* const pair = text.data() + 2 * i;
      readable = std::from_chars(pair, pair + 2, to[i], 16).ptr == pair + 2;
    }
    if (!readable || id.checksum_ != id.expected_checksum()) {
      detail::throw_invalid_argument("this text of ", text.size(),
                                     " characters is no unique_id; pass all ", 2 * used_bytes,
                                     " digits that to_string() gave");
    }
    return id;
  }

 private:
  friend detail::bootstrap<unique_id>;

  static constexpr std::size_t checked_bytes =
      sizeof(detail::secret) + sizeof(detail::socket_address);
  static constexpr std::size_t used_bytes = checked_bytes + sizeof(std::uint64_t);

  std::string_view bytes(std::size_t count) const {
    return {reinterpret_cast<const char*>(this), count};
  }
  std::uint64_t expected_checksum() const { return detail::digest(bytes(checked_bytes)); }

  detail::secret key_{};
  detail::socket_address address_;
  std::uint64_t checksum_ = 0;
  [[maybe_unused]] char unused_[128 - used_bytes] = {};
};

namespace detail {

template <>
struct bootstrap<unique_id> {
  static void run(const unique_id& id, int rank, int size, const options& settings,
                  const join_function& join) {
    if (id.checksum_ != id.expected_checksum()) {
      throw_invalid_argument(
          "the unique_id is empty or damaged; give every rank a copy of what unique_id::create() "
          "returned");
    }
    socket_rendezvous::run({{id.address_}, id.key_}, rank, size, settings, join);
  }
};

}  // namespace detail
}  // namespace plenum
