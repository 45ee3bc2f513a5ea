#include "fuzz/target.hpp"

#include <plenum/communicator/unique_id.hpp>
#include <plenum/detail/socket/address.hpp>

#include <string>
#include <string_view>

using namespace plenum::detail;

void examine(std::string_view input) {
  may_be_refused([&] { plenum::unique_id::parse(input); });

  // No fuzzer finds a checksum, so here it gets the right one.
  std::string bytes(input.substr(0, sizeof(secret) + sizeof(socket_address)));
  bytes.resize(sizeof(secret) + sizeof(socket_address));
  const std::uint64_t checksum = digest(bytes);
  bytes.append(reinterpret_cast<const char*>(&checksum), sizeof(checksum));
  std::string text;
  for (const char letter : bytes) {
    char digits[3];
    std::snprintf(digits, sizeof(digits), "%02x", static_cast<unsigned char>(letter));
    text += digits;
  }
  require(plenum::unique_id::parse(text).to_string() == text, "an id survives being text");

  const auto address = load_as<socket_address>(bytes.data() + sizeof(secret));
  require(!name_address(with_default_host(address, "127.0.0.1")).empty(), "any address has a name");
}
