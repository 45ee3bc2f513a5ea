#pragma once

#include <plenum/core/options.hpp>
#include <plenum/detail/bootstrap/launched_job.hpp>
#include <plenum/detail/bootstrap/named_job.hpp>

namespace plenum {

/// Creates this process's rank of the job that a launcher, such as `torchrun`, `mpirun` or `srun`,
/// started. A process that was started by hand is the only rank. If the environment shows several
/// ranks but not how to reach them, it throws `invalid_argument`, which says what to set.
///
/// The launcher tells the ranks where rank 0 is, unless `PLENUM_ROOT=host:port` does. On several
/// hosts, `torchrun` and `srun` need either a home folder that the hosts share or `PLENUM_SECRET`.
template <class Comm>
Comm from_environment(const options& settings = {}) {
  const auto job = detail::launched_job::read();
  return Comm(job, job.rank, job.size, settings);
}

}  // namespace plenum
