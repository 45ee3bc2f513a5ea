#pragma once

#include <plenum/bootstrap/launcher.hpp>
#include <plenum/core/options.hpp>

namespace plenum {

/// This process's rank in the job that `torchrun`, `mpirun` or `srun` started. Started by hand, it
/// is the only rank. A job on several hosts needs `PLENUM_ROOT=host:port`, where rank 0 listens.
template <class Comm>
Comm from_environment(const options& settings = {}) {
  const auto job = detail::launched_job::read();
  return Comm(job, job.rank, job.size, settings);
}

}  // namespace plenum
