#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/util/text.hpp>

#include <unistd.h>

#include <atomic>
#include <cstddef>
#include <cstdio>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>

namespace plenum::detail::nccl {

/// An error's text, cut to a fixed length. It has no destructor, so a thread's own outlasts the
/// calls that the thread makes while it exits.
class error_text {
 public:
  error_text() = default;
  explicit error_text(std::string_view whole) { whole.copy(text_, sizeof(text_) - 1); }

  const char* c_str() const noexcept { return text_; }

 private:
  char text_[2048] = {};
};

/// The log that `NCCL_DEBUG` controls, and the last error.
class log {
 public:
  enum class level { none, version, warn, info, trace };

  /// It is never destroyed, since programs make calls while they exit.
  static log& get() {
    static log& only = *new log;
    return only;
  }

  /// As in NCCL, an unknown word means `none`.
  static level parse(std::string_view text) {
    const std::string word = lower_case(text.substr(0, 20));
    if (word == "version") return level::version;
    if (word == "warn") return level::warn;
    if (word == "info" || word == "abort") return level::info;
    return word == "trace" ? level::trace : level::none;
  }

  void read_settings() {
    const std::scoped_lock lock(mutex_);
    level_ = parse(setting("NCCL_DEBUG"));
    has_printed_version_ = false;
    const std::string path = expand(setting("NCCL_DEBUG_FILE"));
    file_.reset(shows(level::version) && !path.empty() ? std::fopen(path.c_str(), "we") : nullptr);
  }

  bool shows(level least) const noexcept { return level_ >= least; }

  void print_version(std::string_view version) {
    const std::scoped_lock lock(mutex_);
    if (shows(level::version) && !has_printed_version_) put(concat("NCCL version ", version, "\n"));
    has_printed_version_ = true;
  }

  void write(level least, std::string_view text) {
    if (!shows(least)) return;
    const std::string prefix =
        concat(host_name(), ":", getpid(), least == level::warn ? " NCCL WARN " : " NCCL INFO ");
    const std::scoped_lock lock(mutex_);
    put(prefix_lines(prefix, text));
  }

  /// Sets the last error. A repeated one is not logged again, since programs poll for failures.
  void note_error(std::string_view cause, std::string_view details = {}) {
    own_error() = {error_text(cause), true};
    {
      const std::scoped_lock lock(mutex_);
      if (last_error_ == cause) return;
      last_error_ = cause;
    }
    write(level::warn, concat(cause, "\n", details));
  }

  /// This thread's last error if it has not read that yet, since another thread may have failed in
  /// the meantime. Otherwise the process's.
  error_text last_error() {
    if (std::exchange(own_error().is_unread, false)) return own_error().text;
    const std::scoped_lock lock(mutex_);
    return error_text(last_error_);
  }

 private:
  struct thread_error {
    error_text text;
    bool is_unread = false;
  };

  static thread_error& own_error() {
    static thread_local thread_error own;
    return own;
  }

  log() { read_settings(); }

  static std::string host_name() {
    char name[256] = {};
    gethostname(name, sizeof(name) - 1);
    return name;
  }

  static std::string expand(std::string_view pattern) {
    std::string path;
    for (std::size_t i = 0; i < pattern.size(); ++i) {
      const std::string_view field = pattern.substr(i, 2);
      if (field == "%h") {
        path += host_name();
      } else if (field == "%p") {
        path += concat(getpid());
      } else {
        path += pattern[i];
        if (field != "%%") continue;
      }
      ++i;
    }
    return path;
  }

  void put(std::string_view text) const {
    std::FILE* const out = file_ ? file_.get() : stdout;
    std::fwrite(text.data(), 1, text.size(), out);
    std::fflush(out);
  }

  std::mutex mutex_;
  std::atomic<level> level_ = level::none;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_{nullptr, std::fclose};
  bool has_printed_version_ = false;
  std::string last_error_;
};

}  // namespace plenum::detail::nccl
