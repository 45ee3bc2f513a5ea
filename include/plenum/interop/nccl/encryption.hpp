#pragma once

#include <plenum/core/encryption.hpp>
#include <plenum/core/error.hpp>
#include <plenum/core/options.hpp>
#include <plenum/interop/nccl/include/nccl.h>
#include <plenum/interop/nccl/results.hpp>
#include <plenum/interop/nccl/settings.hpp>

#include <cstddef>
#include <mutex>
#include <string>
#include <string_view>

namespace plenum::detail::nccl {

/// What `ncclSetEncryption` has asked for. It holds for the ids and communicators that this process
/// makes from then on.
class encryption_choice {
 public:
  static encryption_choice& get() {
    static encryption_choice& only = *new encryption_choice;  // threads may outlive statics
    return only;
  }

  /// Null restores the default, which unlike NCCL's is to encrypt.
  void set(const ncclEncryptionConfig_t* given) {
    if (given == nullptr) return store(true, "");
    const ncclEncryptionConfig_t asked =
        read_config(*given, NCCL_ENCRYPTION_CONFIG_INITIALIZER, "ncclEncryptionConfig_t",
                    "NCCL_ENCRYPTION_CONFIG_INITIALIZER");
    if (asked.mode == NCCL_ENCRYPTION_MODE_NONE) return store(false, "");
    if (asked.mode != NCCL_ENCRYPTION_MODE_PSK) {
      throw_invalid_argument("the config's mode is ", asked.mode,
                             "; set it to NCCL_ENCRYPTION_MODE_PSK or NCCL_ENCRYPTION_MODE_NONE");
    }
    const std::string_view key = asked.psk == nullptr ? "" : asked.psk;
    if (key.size() < least_key_bytes) {
      throw_invalid_argument("the config's psk has ", key.size(), " characters; pass at least ",
                             least_key_bytes,
                             " random ones, such as `openssl rand -hex 32` prints");
    }
    store(true, key);
  }

  bool has_key() const {
    const std::scoped_lock lock(mutex_);
    return !key_.empty();
  }

  options applied_to(options settings) const {
    const std::scoped_lock lock(mutex_);
    settings.encrypt = encrypts_;
    settings.secret = key_;
    // A program that has asked for encryption must not silently run without it.
    if (!key_.empty() && chosen_encryption(settings) == encryption::off) {
      misuse("ncclSetEncryption has set a key, but PLENUM_ENCRYPT turns encryption off; unset it");
    }
    return settings;
  }

 private:
  static constexpr std::size_t least_key_bytes = 32;  // as in NCCL

  void store(bool encrypts, std::string_view key) {
    const std::scoped_lock lock(mutex_);
    key_ = key;
    encrypts_ = encrypts;
  }

  mutable std::mutex mutex_;
  bool encrypts_ = true;
  std::string key_;
};

}  // namespace plenum::detail::nccl
