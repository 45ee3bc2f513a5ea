#pragma once

#include <plenum/core/error.hpp>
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

// The key with which ranks meet if they have no `unique_id`. It depends on a secret, so that
// strangers lack it, and on the job's name, so that the user's other jobs do too.

namespace plenum::detail {

inline constexpr std::string_view set_a_secret =
    "set PLENUM_SECRET to the same random text on all ranks, and to a new one for each job, such "
    "as `openssl rand -hex 16` prints";

/// The random text in `~/.plenum_key`, which a shared home folder carries to all of a user's hosts.
class user_key_file {
 public:
  /// Makes the file if there is none.
  static std::string read() {
    const std::string_view home = setting("HOME");
    if (home.empty())
      throw_invalid_argument("HOME is not set, so there is no ~/.plenum_key; ", set_a_secret);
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

  /// All ranks of a first job get here at once. `link` shows a whole file or none, and lets only
  /// one of them succeed, over NFS too.
  static void create(const std::string& path) {
    const secret drawn = random_secret();
    const std::string text = concat(drawn[0], "-", drawn[1], "\n");
    std::string draft = path + ".XXXXXX";
    const int descriptor = mkostemp(draft.data(), O_CLOEXEC);  // with mode 0600
    if (descriptor < 0) fail_to_create(path, errno);
    errno = ENOSPC;  // which a short write does not set
    const bool exists = write(descriptor, text.data(), text.size()) == std::ssize(text) &&
                        fsync(descriptor) == 0 &&
                        (link(draft.c_str(), path.c_str()) == 0 || errno == EEXIST);
    const int cause = errno;
    close(descriptor);
    unlink(draft.c_str());
    if (!exists) fail_to_create(path, cause);
  }

  [[noreturn]] static void fail_to_create(const std::string& path, int cause) {
    throw_invalid_argument("cannot create the key file ", path, " (",
                           std::generic_category().message(cause), "); ", set_a_secret);
  }
};

inline secret key_from(std::string_view secret_text, std::string_view job_name) {
  return derive(derive({}, secret_text), job_name);
}

/// The key with which `job` meets. A Unix socket admits only this user, so there a name will do.
inline secret key_of(const launched_job& job, bool over_tcp) {
  // The details are left out here, which is the way out for a job whose hosts differ in them.
  if (is_set("PLENUM_SECRET")) return key_from(setting("PLENUM_SECRET"), job.id);
  if (job.id.empty()) throw_invalid_argument("nothing tells this job from another; ", set_a_secret);
  const bool needs_file = over_tcp && job.key.empty();
  return key_from(needs_file ? user_key_file::read() : job.key, job.id + job.details);
}

}  // namespace plenum::detail
