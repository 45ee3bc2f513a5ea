#pragma once

#include <plenum/core/error.hpp>
#include <plenum/core/options.hpp>
#include <plenum/detail/bootstrap/launched_job.hpp>
#include <plenum/detail/bootstrap/launcher.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/detail/util/file.hpp>
#include <plenum/detail/util/secret.hpp>
#include <plenum/detail/util/text.hpp>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <cstdlib>
#include <string>
#include <string_view>
#include <system_error>

// The key that authenticates ranks that have no `unique_id`. It is derived from a secret, which
// keeps other users out, and from the job's name, which keeps the same user's other jobs out.

namespace plenum::detail {

inline constexpr std::string_view set_a_secret =
    "set PLENUM_SECRET to the same random text on all ranks, and to a new one for each job, such "
    "as `openssl rand -hex 16` prints";

/// The random text in `~/.plenum_key`. With a shared home folder, all hosts see the same text.
class user_key_file {
 public:
  /// Creates the file if it does not exist.
  static std::string read() {
    const std::string_view home = setting("HOME");
    if (home.empty()) {
      throw_invalid_argument("HOME is not set, so there is no ~/.plenum_key; ", set_a_secret);
    }
    const std::string path = concat(home, "/.plenum_key");

    struct stat file{};
    if (stat(path.c_str(), &file) != 0) {
      create(path);
      if (stat(path.c_str(), &file) != 0) fail_to_create(path, errno);
    }
    if (!S_ISREG(file.st_mode) || file.st_uid != geteuid() ||
        (file.st_mode & (S_IRWXG | S_IRWXO)) != 0) {
      throw_invalid_argument(
          path, " is not a file that only this user can access; delete it to get a new key, or ",
          set_a_secret);
    }
    const std::string whole = read_file(path, most_bytes, "the key file");
    const std::string_view text = trim(whole);
    if (text.size() < least_bytes || whole.size() > most_bytes) {
      throw_invalid_argument(path, " must hold from ", least_bytes, " to ", most_bytes,
                             " random characters; delete it to get a new key");
    }
    return std::string(text);
  }

 private:
  static constexpr std::size_t least_bytes = 16;
  static constexpr std::size_t most_bytes = 4 * kibibyte;

  /// All ranks of a user's first job get here at once. `link` publishes a complete file atomically
  /// and succeeds for only one of them, even over NFS.
  static void create(const std::string& path) {
    const secret drawn = random_secret();
    const std::string text = concat(drawn[0], "-", drawn[1], "\n");
    std::string temporary = path + ".XXXXXX";
    const int descriptor = mkostemp(temporary.data(), O_CLOEXEC);  // with mode 0600
    if (descriptor < 0) fail_to_create(path, errno);
    errno = ENOSPC;  // a short write does not set errno
    const bool exists = write(descriptor, text.data(), text.size()) == std::ssize(text) &&
                        fsync(descriptor) == 0 &&
                        (link(temporary.c_str(), path.c_str()) == 0 || errno == EEXIST);
    const int cause = errno;
    close(descriptor);
    unlink(temporary.c_str());
    if (!exists) fail_to_create(path, cause);
  }

  [[noreturn]] static void fail_to_create(const std::string& path, int cause) {
    throw_invalid_argument("cannot create the key file ", path, " (",
                           std::generic_category().message(cause), "); ", set_a_secret);
  }
};

/// The secret that the user has chosen, or nothing.
inline std::string user_secret_of(const options& settings) {
  return concat(setting("PLENUM_SECRET"), settings.secret);
}

inline secret key_from(std::string_view secret_text, std::string_view job_name) {
  return derive(derive({}, secret_text), job_name);
}

/// The key of `job`. A Unix socket accepts only this user, so there the job's name is enough.
inline secret key_of(const launched_job& job, bool over_tcp) {
  // `job.details` is left out, so PLENUM_SECRET also rescues a job whose hosts differ in it.
  if (!job.user_secret.empty()) return key_from(job.user_secret, job.id);
  if (job.id.empty()) throw_invalid_argument("nothing tells this job from another; ", set_a_secret);
  const bool needs_file = over_tcp && job.key.empty();
  return key_from(needs_file ? user_key_file::read() : job.key, job.id + job.details);
}

}  // namespace plenum::detail
