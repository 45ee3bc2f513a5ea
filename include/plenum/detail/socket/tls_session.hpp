#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/socket/connection_error.hpp>
#include <plenum/detail/socket/openssl.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/detail/util/secret.hpp>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <mutex>
#include <new>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace plenum::detail {

enum class tls_role : std::uint8_t { client, server };

/// One end of a TLS 1.3 session with a pre-shared key. It does no I/O: it takes records from the
/// front of an `input`, and appends records to an `output`.
///
/// After the handshake, one thread may encrypt while another decrypts. Once a call has thrown
/// `connection_error`, all later ones do.
class tls_session {
 public:
  /// The most data that a record holds, and the most that it adds to that.
  static constexpr std::size_t record_bytes = 16 * kibibyte;
  static constexpr std::size_t record_overhead = 32;

  /// RFC 8446 allows one AES-GCM key 2^24.5 records, and OpenSSL does not count them.
  static constexpr std::uint64_t safe_records_per_key = 1U << 23;

  /// Throws the error that names the way out, unless this process can encrypt.
  static void require_support() {
    const openssl_guard guard;
    if (!guard.is_too_late()) shared_state::get();
  }

  tls_session(tls_role role, const secret& key,
              std::uint64_t records_per_key = safe_records_per_key)
      : key_(key), records_per_key_(records_per_key) {
    const openssl_guard guard;
    if (guard.is_too_late()) throw exiting();
    const shared_state& shared = shared_state::get();
    const openssl& library = openssl::get();
    ssl_ = library.ssl_new(shared.context);
    openssl::bio* const buffers = ssl_ == nullptr ? nullptr : library.bio_new(shared.buffers);
    if (buffers != nullptr) library.set_bio(ssl_, buffers, buffers);
    if (buffers == nullptr || library.set_ex_data(ssl_, 0, this) != 1) {
      library.ssl_free(ssl_);
      throw error(errc::system, concat("cannot start a TLS session: ", library.take_reason()));
    }
    library.bio_set_data(buffers, this);
    if (role == tls_role::server) {
      library.set_psk_server_callback(ssl_, give_server_key);
      library.set_accept_state(ssl_);
    } else {
      // No certificate is trusted, so a server cannot offer one in place of the key.
      library.set_verify(ssl_, openssl::verify_peer, nullptr);
      library.set_psk_client_callback(ssl_, give_client_key);
      library.set_connect_state(ssl_);
    }
  }

  tls_session(const tls_session&) = delete;
  tls_session& operator=(const tls_session&) = delete;

  /// It sends no alert, so a child of `fork` may destroy it. A stream that is cut short is still
  /// noticed, because every reader knows how many bytes to expect.
  ~tls_session() {
    const openssl_guard guard;
    if (!guard.is_too_late()) openssl::get().ssl_free(ssl_);
  }

  /// Goes as far as `input` allows. Returns true once the peer has proved that it knows the key.
  bool handshake(std::span<const std::byte>& input, std::vector<std::byte>& output) {
    const call step(*this, &input, &output);
    const int result = step.library.do_handshake(ssl_);
    if (result == 1 && step.library.session_reused(ssl_) == 1) return true;
    if (result != 1 && needs_input_) return false;
    fail(concat("another program listens there, or the TLS handshake was altered on its way (",
                step.library.take_reason(), ")"),
         connection_error::kind::refusal);
  }

  /// `data` is not empty.
  void encrypt(std::span<const std::byte> data, std::vector<std::byte>& output) {
    const call step(*this, nullptr, &output);
    const bool needs_new_key = records_with_key_ >= records_per_key_;
    if (needs_new_key) records_with_key_ = 0;
    records_with_key_ += (data.size() + record_bytes - 1) / record_bytes;
    std::size_t written = 0;
    if ((needs_new_key && step.library.key_update(ssl_, openssl::key_update_not_requested) != 1) ||
        step.library.write_ex(ssl_, data.data(), data.size(), &written) != 1 ||
        written != data.size()) {
      fail(concat("TLS cannot encrypt (", step.library.take_reason(), ")"));
    }
  }

  /// Fills `data` from records that have proved genuine, and returns how far. If that is short of
  /// the end, it has taken all of `input`.
  std::size_t decrypt(std::span<const std::byte>& input, std::span<std::byte> data) {
    const call step(*this, &input, nullptr);
    std::size_t filled = 0;
    while (filled < data.size() && !needs_input_) {
      std::size_t got = 0;
      if (step.library.read_ex(ssl_, data.data() + filled, data.size() - filled, &got) == 1) {
        filled += got;
      } else if (!needs_input_) {
        fail(concat("the data was altered on its way (TLS: ", step.library.take_reason(), ")"));
      }
    }
    has_decrypted_data_ = step.library.pending(ssl_) > 0;
    return filled;
  }

  /// Whether the last `decrypt` has left a part of a record's data for the next.
  bool has_decrypted_data() const noexcept { return has_decrypted_data_; }

 private:
  /// What all sessions of a process share. It is never freed, since threads may use it to the end.
  struct shared_state {
    static const shared_state& get() {
      static const shared_state only;
      return only;
    }

    /// Without tickets and a cache, every session has a key exchange of its own. So a secret that
    /// leaks later does not reveal recorded traffic.
    shared_state() {
      const openssl& library = openssl::get();
      context = library.ctx_new(library.tls_method());
      buffers = library.bio_meth_new(openssl::bio_type_source_sink, "plenum");
      if (context == nullptr || buffers == nullptr ||
          library.ctx_ctrl(context, openssl::ctrl_set_min_proto_version, openssl::tls_1_3,
                           nullptr) != 1 ||
          library.ctx_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256") != 1) {
        openssl::throw_unusable(
            concat("this system's offers no TLS 1.3 with AES-GCM (", library.take_reason(), ")"));
      }
      library.ctx_set_num_tickets(context, 0);
      library.ctx_ctrl(context, openssl::ctrl_set_session_cache_mode, 0, nullptr);
      library.bio_meth_set_read(buffers, read_input);
      library.bio_meth_set_write(buffers, write_output);
      library.bio_meth_set_ctrl(buffers, control_buffers);
    }

    openssl::ssl_ctx* context;
    openssl::bio_method* buffers;
  };

  /// Gives one thread the session, and shows OpenSSL that thread's buffers.
  struct call {
    call(tls_session& session, std::span<const std::byte>* input, std::vector<std::byte>* output)
        : lock(session.mutex_) {
      if (guard.is_too_late()) throw exiting();
      if (session.failure_) throw connection_error(*session.failure_);
      session.input_ = input;
      session.output_ = output;
      session.needs_input_ = false;
    }

    std::scoped_lock<std::mutex> lock;
    openssl_guard guard;
    const openssl& library = openssl::get();
  };

  static connection_error exiting() { return connection_error("this process is exiting"); }

  [[noreturn]] void fail(const std::string& reason,
                         connection_error::kind what = connection_error::kind::other) {
    throw connection_error(failure_.emplace(reason, what));
  }

  static tls_session& owner_of(openssl::bio* buffers) {
    return *static_cast<tls_session*>(openssl::get().bio_get_data(buffers));
  }

  static int read_input(openssl::bio* buffers, char* to, int room) {
    tls_session& self = owner_of(buffers);
    if (self.input_ == nullptr || self.input_->empty()) {
      self.needs_input_ = true;
      openssl::get().bio_set_flags(buffers, openssl::bio_flags_retry_read);
      return -1;
    }
    const std::size_t count = lesser(self.input_->size(), static_cast<std::size_t>(room));
    std::memcpy(to, self.input_->data(), count);
    *self.input_ = self.input_->subspan(count);
    return static_cast<int>(count);
  }

  /// Decrypting has no output. It writes only the alert of a session that has failed.
  static int write_output(openssl::bio* buffers, const char* from, int count) {
    std::vector<std::byte>* const output = owner_of(buffers).output_;
    const auto* const bytes = reinterpret_cast<const std::byte*>(from);
    try {
      if (output != nullptr) output->insert(output->end(), bytes, bytes + count);
    } catch (const std::bad_alloc&) {
      return -1;
    }
    return count;
  }

  static long control_buffers(openssl::bio* /*buffers*/, int command, long /*number*/,
                              void* /*pointer*/) {
    return command == openssl::bio_ctrl_flush ? 1 : 0;
  }

  static unsigned give_server_key(openssl::ssl* ssl, const char* /*identity*/, unsigned char* key,
                                  unsigned room) {
    if (room < sizeof(secret)) return 0;
    const auto* const self = static_cast<const tls_session*>(openssl::get().get_ex_data(ssl, 0));
    std::memcpy(key, self->key_.data(), sizeof(secret));
    return sizeof(secret);
  }

  static unsigned give_client_key(openssl::ssl* ssl, const char* /*hint*/, char* identity,
                                  unsigned identity_room, unsigned char* key, unsigned room) {
    constexpr char name[] = "plenum";
    if (identity_room < sizeof(name)) return 0;
    std::memcpy(identity, name, sizeof(name));
    return give_server_key(ssl, name, key, room);
  }

  secret key_;
  std::uint64_t records_per_key_;
  std::uint64_t records_with_key_ = 0;
  bool has_decrypted_data_ = false;

  std::mutex mutex_;
  openssl::ssl* ssl_ = nullptr;
  std::span<const std::byte>* input_ = nullptr;
  std::vector<std::byte>* output_ = nullptr;
  bool needs_input_ = false;  ///< Whether OpenSSL has asked for more than `input_` had.
  std::optional<connection_error> failure_;
};

}  // namespace plenum::detail
