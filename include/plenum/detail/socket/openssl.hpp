#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/util/deadline.hpp>

#include <dlfcn.h>
#include <pthread.h>

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <string>

// The system's OpenSSL. It is loaded when a connection first needs it, so a program builds without
// its headers, and runs on one machine without its library.

namespace plenum::detail {

/// Lives for as long as a thread is in OpenSSL, which is never long. `fork` waits for all of these,
/// or the child could inherit one of OpenSSL's locks while it is held. So does OpenSSL's clean-up
/// at `exit`, since plenum's threads may run on. A thread holds at most one.
class openssl_guard {
 public:
  openssl_guard() noexcept {
    [[maybe_unused]] static const int installed =
        pthread_atfork(before_fork, [] { --forks; }, [] { forks = holders = 0; });
    for (++holders; forks != 0; ++holders) {
      --holders;
      poll_until(deadline::max(), [] { return forks == 0; });
    }
  }

  openssl_guard(const openssl_guard&) = delete;
  openssl_guard& operator=(const openssl_guard&) = delete;
  ~openssl_guard() { --holders; }

  /// Whether OpenSSL had freed its state when this was made, and so must not be called.
  // NOLINTNEXTLINE(readability-convert-member-functions-to-static): only a holder may ask.
  bool is_too_late() const noexcept { return has_cleaned_up; }

  static void before_clean_up() noexcept {
    has_cleaned_up = true;
    await_holders();
  }

 private:
  static void before_fork() noexcept {
    ++forks;
    await_holders();
  }

  /// The wait is limited because a signal handler may call `fork` or `exit` on a holder's thread.
  static void await_holders() noexcept {
    poll_until(after(std::chrono::seconds(2)), [] { return holders == 0; });
  }

  static inline std::atomic<int> holders = 0;
  static inline std::atomic<int> forks = 0;
  static inline std::atomic<bool> has_cleaned_up = false;
};

/// The part of OpenSSL's binary interface that plenum uses. It is the same from 1.1.1 to 4.
class openssl {
 private:
  /// Converts to the type of the function pointer that it initializes.
  struct symbol {
    void* address;

    template <class Function>
    operator Function*() const noexcept {
      return reinterpret_cast<Function*>(address);
    }
  };

  void* library_ = load();

 public:
  /// Hold an `openssl_guard`. If this throws, the next call tries again.
  static const openssl& get() {
    static const openssl loaded;
    return loaded;
  }

  struct ssl;
  struct ssl_ctx;
  struct ssl_method;
  struct bio;
  struct bio_method;

  using psk_client_callback = unsigned(ssl*, const char*, char*, unsigned, unsigned char*,
                                       unsigned);
  using psk_server_callback = unsigned(ssl*, const char*, unsigned char*, unsigned);

  static constexpr int ctrl_set_session_cache_mode = 44;
  static constexpr int ctrl_set_min_proto_version = 123;
  static constexpr long tls_1_3 = 0x0304;
  static constexpr int verify_peer = 1;
  static constexpr int key_update_not_requested = 0;
  static constexpr int bio_type_source_sink = 0x0400;
  static constexpr int bio_ctrl_flush = 11;
  static constexpr int bio_flags_retry_read = 0x09;

  const ssl_method* (*tls_method)() = find("TLS_method");
  ssl_ctx* (*ctx_new)(const ssl_method*) = find("SSL_CTX_new");
  long (*ctx_ctrl)(ssl_ctx*, int, long, void*) = find("SSL_CTX_ctrl");
  int (*ctx_set_ciphersuites)(ssl_ctx*, const char*) = find("SSL_CTX_set_ciphersuites");
  int (*ctx_set_num_tickets)(ssl_ctx*, std::size_t) = find("SSL_CTX_set_num_tickets");

  ssl* (*ssl_new)(ssl_ctx*) = find("SSL_new");
  void (*ssl_free)(ssl*) = find("SSL_free");
  int (*set_ex_data)(ssl*, int, void*) = find("SSL_set_ex_data");
  void* (*get_ex_data)(const ssl*, int) = find("SSL_get_ex_data");
  void (*set_bio)(ssl*, bio*, bio*) = find("SSL_set_bio");
  void (*set_verify)(ssl*, int, int (*)(int, void*)) = find("SSL_set_verify");
  void (*set_psk_client_callback)(ssl*, psk_client_callback*) = find("SSL_set_psk_client_callback");
  void (*set_psk_server_callback)(ssl*, psk_server_callback*) = find("SSL_set_psk_server_callback");
  void (*set_connect_state)(ssl*) = find("SSL_set_connect_state");
  void (*set_accept_state)(ssl*) = find("SSL_set_accept_state");
  int (*do_handshake)(ssl*) = find("SSL_do_handshake");
  int (*session_reused)(const ssl*) = find("SSL_session_reused");
  int (*key_update)(ssl*, int) = find("SSL_key_update");
  int (*write_ex)(ssl*, const void*, std::size_t, std::size_t*) = find("SSL_write_ex");
  int (*read_ex)(ssl*, void*, std::size_t, std::size_t*) = find("SSL_read_ex");
  int (*pending)(const ssl*) = find("SSL_pending");

  bio_method* (*bio_meth_new)(int, const char*) = find("BIO_meth_new");
  int (*bio_meth_set_write)(bio_method*,
                            int (*)(bio*, const char*, int)) = find("BIO_meth_set_write");
  int (*bio_meth_set_read)(bio_method*, int (*)(bio*, char*, int)) = find("BIO_meth_set_read");
  int (*bio_meth_set_ctrl)(bio_method*,
                           long (*)(bio*, int, long, void*)) = find("BIO_meth_set_ctrl");
  bio* (*bio_new)(const bio_method*) = find("BIO_new");
  void (*bio_set_data)(bio*, void*) = find("BIO_set_data");
  void* (*bio_get_data)(bio*) = find("BIO_get_data");
  void (*bio_set_flags)(bio*, int) = find("BIO_set_flags");

  /// The reason for this thread's last failure. It empties the thread's queue of errors, which the
  /// program's own calls of OpenSSL would otherwise take for theirs.
  std::string take_reason() const {
    const char* const reason = reason_error_string_(peek_last_error_());
    clear_error_();
    return reason == nullptr ? "no reason given" : reason;
  }

  /// Throws the error of a rank that must encrypt and cannot.
  [[noreturn]] static void throw_unusable(const std::string& reason) {
    throw error(errc::invalid_usage,
                concat("encrypting TCP needs OpenSSL, and ", reason,
                       "; install OpenSSL 3, or turn encryption off on all ranks with "
                       "PLENUM_ENCRYPT=0 or options.encrypt = false"));
  }

 private:
  openssl() {
    constexpr std::uint64_t init_no_atexit = 0x00080000;
    constexpr std::uint64_t init_load_ssl_strings = 0x00200000;
    int (*const init_ssl)(std::uint64_t, const void*) = find("OPENSSL_init_ssl");
    if (init_ssl(init_no_atexit | init_load_ssl_strings, nullptr) != 1) {
      throw_unusable(concat("it does not start (", take_reason(), ")"));
    }
    // It still cleans up at `exit` if the program has started it before. OpenSSL 4 never does.
    int (*const at_clean_up)(void (*)()) = symbol{dlsym(library_, "OPENSSL_atexit")};
    if (at_clean_up != nullptr) at_clean_up(openssl_guard::before_clean_up);
  }

  static void* load() {
    std::string reason;
    for (const char* name : {"libssl.so.3", "libssl.so.4", "libssl.so.1.1"}) {
      if (void* const library = dlopen(name, RTLD_NOW | RTLD_LOCAL)) return library;
      if (reason.empty()) reason = dlerror();  // NOLINT(concurrency-mt-unsafe): glibc's is safe.
    }
    throw_unusable(concat("it cannot be loaded (", reason, ")"));
  }

  symbol find(const char* name) const {
    void* const address = dlsym(library_, name);
    if (address == nullptr) throw_unusable(concat("this system's lacks ", name));
    return {address};
  }

  unsigned long (*peek_last_error_)() = find("ERR_peek_last_error");
  const char* (*reason_error_string_)(unsigned long) = find("ERR_reason_error_string");
  void (*clear_error_)() = find("ERR_clear_error");
};

}  // namespace plenum::detail
