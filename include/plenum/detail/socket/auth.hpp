#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/util/secret.hpp>

#include <cstdint>
#include <string>
#include <string_view>

// The handshake by which both ends of a connection prove that they know a key, without sending it.

namespace plenum::detail {

inline constexpr std::string_view differing_keys =
    "PLENUM_SECRET differs, or without it ~/.plenum_key or the launcher's name for the job does; "
    "set PLENUM_SECRET to the same random text on all ranks, and likewise any options.secret or "
    "key of ncclSetEncryption";

/// The first message on every connection. Its proof is valid only for this rank and number.
struct auth_hello {
  std::int32_t rank = 0;
  std::int32_t number = 0;  ///< The listener's owner defines its meaning.
  std::uint64_t nonce = 0;
  std::uint64_t proof = 0;

  static auth_hello of(const secret& key, int rank, int number,
                       std::uint64_t nonce = random_secret()[0]) {
    auth_hello made{rank, number, nonce};
    made.proof = made.signed_as("connect", key);
    return made;
  }

  bool proves(const secret& key) const { return proof == signed_as("connect", key); }

  /// The same hello for a connection that goes on with a TLS handshake. Only the proof says so, and
  /// thus nobody without the key can turn either kind into the other.
  auth_hello with_tls(const secret& key) const {
    return {rank, number, nonce, signed_as("connect with TLS", key)};
  }

  bool proves_with_tls(const secret& key) const { return proof == with_tls(key).proof; }

  /// The pre-shared key of that handshake. It ties the session to this hello, which is sent in the
  /// clear and could otherwise be swapped for another connection's.
  secret tls_key(const secret& key) const {
    return derive(key, concat("TLS ", rank, " ", number, " ", nonce));
  }

  /// The listener's proof that it knows the key too.
  std::uint64_t auth_response(const secret& key) const { return signed_as("host", key); }

  /// The client's reply to a `challenge`. It proves that the hello was not replayed.
  std::uint64_t answer(const secret& key, std::uint64_t challenge_nonce) const {
    return signed_as(concat("answer ", challenge_nonce), key);
  }

 private:
  /// The roles are part of the wire format, which must let other versions report a mismatch.
  std::uint64_t signed_as(const std::string& role, const secret& key) const {
    return sign(key, concat(role, " ", rank, " ", number, " ", nonce));
  }
};

/// The reply to an `auth_hello` from a listener that guards against replays.
struct challenge {
  std::uint64_t auth_response = 0;
  std::uint64_t nonce = 0;
};

}  // namespace plenum::detail
