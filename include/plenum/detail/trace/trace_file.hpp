#pragma once

#include <plenum/core/error.hpp>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstddef>
#include <string>
#include <string_view>
#include <system_error>

namespace plenum::detail {

/// A JSON array in a file, to which ranks of any process append. The file is valid JSON between
/// appends. It is truncated when it is opened while no other process is using it.
class trace_file {
 public:
  explicit trace_file(const std::string& path)
      : descriptor_(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666)) {
    const bool is_open = descriptor_ >= 0 && (!lock(users, F_WRLCK, F_OFD_SETLK) || begin_anew()) &&
                         lock(users, F_RDLCK, F_OFD_SETLKW);
    if (!is_open) {
      const int cause = errno;
      close(descriptor_);
      throw_invalid_argument("PLENUM_TRACE is \"", path, "\", which cannot be written and locked (",
                             std::generic_category().message(cause),
                             "); name a file in a folder that exists");
    }
    // A leaked duplicate keeps the lock, so that this process's next communicator appends too.
    static std::atomic<pid_t> holder = 0;
    if (holder.exchange(getpid()) != getpid()) fcntl(descriptor_, F_DUPFD_CLOEXEC, 0);
  }

  trace_file(const trace_file&) = delete;
  trace_file& operator=(const trace_file&) = delete;
  ~trace_file() { close(descriptor_); }

  /// Each item in `items` must begin with a comma. If the disk is full, the file stays as it was.
  void append(std::string items) const {
    struct stat found{};
    if (!lock(writer, F_WRLCK, F_OFD_SETLKW) || fstat(descriptor_, &found) != 0) return;
    const off_t end = found.st_size - static_cast<off_t>(ending.size());
    items += ending;
    if (!write_at(end, items) && ftruncate(descriptor_, end) == 0) write_at(end, ending);
    lock(writer, F_UNLCK, F_OFD_SETLK);
  }

 private:
  // Offsets of the two lock bytes: all users share the first, and an appender holds the second.
  static constexpr off_t users = 0;
  static constexpr off_t writer = 1;

  static constexpr std::string_view ending = "\n]\n";

  bool lock(off_t byte, short type, int how) const {
    struct flock range{type, SEEK_SET, byte, 1, 0};
    while (fcntl(descriptor_, how, &range) != 0) {
      if (errno != EINTR) return false;
    }
    return true;
  }

  bool begin_anew() const {
    return ftruncate(descriptor_, 0) == 0 &&
           write_at(0, concat(R"([{"ph":"M","name":"plenum","pid":0,"args":{}})", ending));
  }

  bool write_at(off_t at, std::string_view text) const {
    while (!text.empty()) {
      const ssize_t written = pwrite(descriptor_, text.data(), text.size(), at);
      if (written <= 0) return false;
      text.remove_prefix(static_cast<std::size_t>(written));
      at += written;
    }
    return true;
  }

  int descriptor_;
};

}  // namespace plenum::detail
