#pragma once

#include <plenum/communicator/unique_id.hpp>
#include <plenum/core/error.hpp>
#include <plenum/detail/bootstrap/root_server.hpp>
#include <plenum/detail/bootstrap/socket_rendezvous.hpp>
#include <plenum/detail/socket/address.hpp>
#include <plenum/detail/util/text.hpp>

#include <charconv>

namespace plenum {
namespace detail {

/// The keys of an id's rendezvous, as yet without an address. If ranks differ in `options::secret`,
/// the id's own key tells the server that they belong to its job.
inline root root_of_id(const secret& id_key, const options& settings) {
  return {
      .key = settings.secret.empty() ? id_key : derive(id_key, concat("secret ", settings.secret)),
      .name_key = derive(id_key, "name")};
}

}  // namespace detail

unique_id unique_id::create(const options& settings) {
  unique_id id;
  id.key_ = detail::random_secret();
  const detail::root keys = detail::root_of_id(id.key_, settings);
  id.address_ = detail::root_server::start(
      detail::from_ip(detail::interface_address(detail::chosen_interface(settings)), 0), keys.key,
      nullptr, keys.name_key);
  id.checksum_ = id.expected_checksum();
  return id;
}

std::string unique_id::to_string() const {
  std::string text;
  for (const char letter : bytes(used_bytes)) {
    const auto value = static_cast<unsigned char>(letter);
    text += {"0123456789abcdef"[value / 16], "0123456789abcdef"[value % 16]};
  }
  return text;
}

unique_id unique_id::parse(std::string_view text) {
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

std::uint64_t unique_id::expected_checksum() const { return detail::digest(bytes(checked_bytes)); }

void detail::bootstrap<unique_id>::run(const unique_id& id, int rank, int size,
                                       const options& settings, const join_function& join) {
  if (id.checksum_ != id.expected_checksum()) {
    throw_invalid_argument(
        "the unique_id is empty or damaged; give every rank a copy of what unique_id::create() "
        "returned");
  }
  root server = root_of_id(id.key_, settings);
  server.addresses = {id.address_};
  socket_rendezvous::run(server, rank, size, settings, join);
}

}  // namespace plenum
