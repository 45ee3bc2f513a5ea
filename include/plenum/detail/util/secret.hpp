#pragma once

#include <plenum/core/error.hpp>

#include <sys/random.h>

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace plenum::detail {

/// A 128-bit key that only the ranks of a job know.
using secret = std::array<std::uint64_t, 2>;

inline secret random_secret() {
  secret drawn{};
  if (getentropy(drawn.data(), sizeof(drawn)) != 0) throw_errno("cannot draw random bytes");
  return drawn;
}

/// A message authentication code: SipHash-2-4, by Aumasson and Bernstein. Computing it requires
/// `key`, and the result does not reveal `key`.
inline std::uint64_t sign(const secret& key, std::string_view text) {
  std::uint64_t v[] = {key[0] ^ 0x736f6d6570736575U, key[1] ^ 0x646f72616e646f6dU,
                       key[0] ^ 0x6c7967656e657261U, key[1] ^ 0x7465646279746573U};
  const auto add_rotate_xor = [&v](int sum, int other, int bits) {
    v[sum] += v[other];
    v[other] = std::rotl(v[other], bits) ^ v[sum];
  };
  const auto mix = [&](int rounds) {
    for (; rounds > 0; --rounds) {
      add_rotate_xor(0, 1, 13);
      add_rotate_xor(2, 3, 16);
      v[0] = std::rotl(v[0], 32);
      add_rotate_xor(2, 1, 17);
      add_rotate_xor(0, 3, 21);
      v[2] = std::rotl(v[2], 32);
    }
  };
  for (std::size_t at = 0; at <= text.size(); at += 8) {
    const std::string_view part = text.substr(at, 8);
    std::uint64_t word = part.size() < 8 ? std::uint64_t{text.size()} << 56 : 0;
    for (std::size_t i = 0; i < part.size(); ++i) {
      word |= std::uint64_t{static_cast<unsigned char>(part[i])} << 8 * i;
    }
    v[3] ^= word;
    mix(2);
    v[0] ^= word;
  }
  v[2] ^= 0xff;
  mix(4);
  return v[0] ^ v[1] ^ v[2] ^ v[3];
}

/// Derives a key that is valid for one `purpose` only.
inline secret derive(const secret& key, std::string_view purpose) {
  return {sign(key, concat("1 ", purpose)), sign(key, concat("2 ", purpose))};
}

/// Derives a fresh key. Ranks that share `key` agree on one by sending only the random `nonce`.
inline secret derive(const secret& key, const secret& nonce) {
  return derive(key, concat("nonce ", nonce[0], " ", nonce[1]));
}

}  // namespace plenum::detail
