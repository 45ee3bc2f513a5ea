#pragma once

#include <plenum/core/config.hpp>
#include <plenum/detail/bootstrap/launcher_store.hpp>

#include <cstdint>
#include <string>

namespace plenum::detail {

/// This process's place in its job, and what tells that job from others.
struct launched_job {
  int rank = 0;
  int size = 1;
  bool on_one_host = true;       ///< True only if that is certain.
  std::string id = {};           ///< The same on all ranks. Empty if the job has no name.
  std::string details = {};      ///< The rest of its name.
  std::string key = {};          ///< The launcher's own secret, if it has one.
  std::string user_secret = {};  ///< From `PLENUM_SECRET` and `options::secret`, if either is set.

  launcher_store store = launcher_store::none;
  std::string root_host = {};  ///< Where the ranks meet, if the launcher names a host.
  std::uint16_t root_port = 0;
  bool is_root = false;  ///< Whether this process is the one that listens there.

  /// Reads the launcher's environment variables. Without a launcher, the job has one rank.
  PLENUM_DECL static launched_job read();
};

}  // namespace plenum::detail

#if PLENUM_INCLUDE_HOST_IPP
#include <plenum/detail/bootstrap/launched_job.ipp>
#endif
