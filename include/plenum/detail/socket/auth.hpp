#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/util/secret.hpp>

#include <cstdint>
#include <string>
#include <string_view>

// How the ends of a connection show that they know a secret, which neither sends.

namespace plenum::detail {

inline constexpr std::string_view differing_keys =
    "PLENUM_SECRET differs, or without it ~/.plenum_key or the launcher's name for the job does; "
    "set PLENUM_SECRET to the same random text on all ranks";

/// What every connection sends first. It is good for this rank and number alone.
struct auth_hello {
  std::int32_t rank = 0;
  std::int32_t number = 0;  ///< Its meaning is the listener's to give.
  std::uint64_t nonce = 0;
  std::uint64_t proof = 0;

  static auth_hello of(const secret& key, int rank, int number) {
    auth_hello made{rank, number, random_secret()[0]};
    made.proof = made.signed_as("guest", key);
    return made;
  }

  bool proves(const secret& key) const { return proof == signed_as("guest", key); }

  /// By which the listener shows that it is no impostor.
  std::uint64_t auth_response(const secret& key) const { return signed_as("host", key); }

  /// By which the guest shows that it is no recording.
  std::uint64_t answer(const secret& key, std::uint64_t question) const {
    return signed_as(concat("answer ", question), key);
  }

 private:
  std::uint64_t signed_as(const std::string& role, const secret& key) const {
    return sign(key, concat(role, " ", rank, " ", number, " ", nonce));
  }
};

/// What a wary listener replies to a greeting.
struct challenge {
  std::uint64_t auth_response = 0;
  std::uint64_t question = 0;
};

}  // namespace plenum::detail
