#pragma once

#include <plenum/detail/socket/tls_session.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/detail/util/secret.hpp>

#include <concepts>
#include <cstddef>
#include <span>
#include <vector>

namespace plenum::detail {

/// Both calls return how many bytes they have moved without blocking, and throw once it is broken.
template <class T>
concept byte_stream = requires(T& stream, std::span<std::byte> bytes) {
  { stream.send(std::span<const std::byte>(bytes)) } -> std::same_as<std::size_t>;
  { stream.receive(bytes) } -> std::same_as<std::size_t>;
};

/// Carries a `tls_session` over a `byte_stream`, the next layer, without blocking.
///
/// Each direction has a buffer, so one system call moves several records, and none is made while
/// the session is locked. After the handshake, one thread may send while another receives.
class tls_stream {
 public:
  /// The most data that is encrypted at once.
  static constexpr std::size_t batch_bytes = 128 * kibibyte;

  tls_stream(tls_role role, const secret& key) : session_(role, key) {}

  /// Returns true once it is complete. Until then, it waits for `next` to take bytes if it
  /// `has_output()`, and otherwise for `next` to give some.
  bool handshake(byte_stream auto& next) {
    while (!is_open_) {
      is_open_ = session_.handshake(unread_, output_);
      if (!is_open_ && (!flush(next) || !fill(next, 0))) return false;
    }
    return flush(next);
  }

  /// Counts bytes as sent only once `next` has all their records, since the caller may then stop
  /// calling. The rest may be encrypted already, so the next call must begin with the same bytes.
  std::size_t send(byte_stream auto& next, std::span<const std::byte> data) {
    if (uncounted_ == 0 && !data.empty()) {
      const std::size_t count = lesser(data.size(), batch_bytes);
      output_.reserve(with_overhead(count));
      session_.encrypt(data.first(count), output_);
      uncounted_ = count;
    }
    if (!flush(next)) return 0;
    const std::size_t counted = lesser(uncounted_, data.size());
    uncounted_ -= counted;
    return counted;
  }

  /// It reads from `next` only when it has nothing to give. So all that has arrived is delivered
  /// before a reset is reported, and after a result of 0 the caller may wait for `next`.
  std::size_t receive(byte_stream auto& next, std::span<std::byte> data) {
    while (!data.empty() && (has_input() || fill(next, data.size()))) {
      if (const std::size_t count = session_.decrypt(unread_, data)) return count;
    }
    return 0;
  }

  /// Whether `receive` may have more, even if `next` has not.
  bool has_input() const noexcept { return !unread_.empty() || session_.has_decrypted_data(); }

  bool has_output() const noexcept { return !output_.empty(); }

 private:
  /// It leaves room for a last record that is not full, and for a key update.
  static constexpr std::size_t with_overhead(std::size_t bytes) {
    return bytes + (bytes / tls_session::record_bytes + 2) * tls_session::record_overhead;
  }

  /// Whether all output is out.
  bool flush(byte_stream auto& next) {
    if (has_output()) flushed_ += next.send(std::span<const std::byte>(output_).subspan(flushed_));
    if (flushed_ < output_.size()) return false;
    output_.clear();
    flushed_ = 0;
    return true;
  }

  /// Whether more input has come. Only a connection that carries large messages gets a large
  /// buffer.
  bool fill(byte_stream auto& next, std::size_t wanted) {
    constexpr std::size_t one_record = tls_session::record_bytes;
    const std::size_t room = with_overhead(wanted > one_record ? batch_bytes : one_record);
    if (input_.size() < room) input_.resize(room);
    unread_ = {input_.data(), next.receive(input_)};
    return !unread_.empty();
  }

  tls_session session_;
  bool is_open_ = false;

  std::vector<std::byte> output_;
  std::size_t flushed_ = 0;
  std::size_t uncounted_ = 0;  ///< Data that has been encrypted, but not yet counted as sent.

  std::vector<std::byte> input_;
  std::span<const std::byte> unread_;
};

}  // namespace plenum::detail
