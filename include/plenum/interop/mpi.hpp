#pragma once

// For programs that use MPI. Device communicators also need <plenum/plenum.cuh>.

#include <plenum/core/verdict.hpp>
#include <plenum/interop/mpi_channel.hpp>
#include <plenum/interop/mpi_transport.hpp>
#include <plenum/plenum.hpp>

#include <mpi.h>

namespace plenum {
namespace detail {

inline void check_usable(MPI_Comm ranks) {
  if (!mpi_is_running())
    refuse("MPI is not running; call from_mpi between MPI_Init and MPI_Finalize");
  int is_inter = 0;
  if (ranks != MPI_COMM_NULL) MPI_Comm_test_inter(ranks, &is_inter);
  if (ranks == MPI_COMM_NULL || is_inter != 0) {
    refuse("from_mpi needs an intra-communicator that this process is a rank of");
  }
}

/// The id that rank 0 creates. If it cannot, all throw why.
inline unique_id share_id(const mpi_channel& channel, const options& settings) {
  struct {
    unique_id id;
    verdict failure{};
  } shared;
  try {
    if (channel.rank() == 0) shared.id = unique_id::create(settings);
  } catch (const error& cause) {
    shared.failure.write(cause);
  }
  check_mpi(MPI_Bcast(&shared, sizeof(shared), MPI_BYTE, 0, channel.comm()), "broadcast the id");
  if (shared.failure.code != errc{}) throw shared.failure.read();
  return shared.id;
}

}  // namespace detail

/// A communicator with the ranks of `ranks`, in their order. All of them call it, on a thread that
/// may call MPI. Unless `settings.devices` says otherwise, a device rank takes the GPU of its rank
/// within its node, modulo their number. It may outlive `ranks`, and MPI itself.
template <class Comm>
Comm from_mpi(MPI_Comm ranks, options settings = {}) {
  detail::check_usable(ranks);
  detail::validate_timeout("options.timeout", settings.timeout);
  const auto channel = detail::mpi_channel::of(ranks, settings.timeout);
  if (!settings.transport_argument.has_value()) settings.transport_argument = channel;
  return Comm(detail::share_id(*channel, settings), channel->rank(), channel->size(), settings);
}

}  // namespace plenum
