#pragma once

// For programs that use MPI. Device communicators also need <plenum/plenum.cuh>.

#include <plenum/detail/util/serialized_error.hpp>
#include <plenum/detail/util/text.hpp>
#include <plenum/interop/mpi_device_support.hpp>
#include <plenum/plenum.hpp>
#include <plenum/transport/detail/mpi_channel.hpp>
#include <plenum/transport/mpi.hpp>

#include <mpi.h>

// These are weak, so their addresses are null if the MPI library lacks them.
// NOLINTBEGIN(readability-identifier-naming, readability-redundant-declaration)
extern "C" [[gnu::weak]] int MPIX_Query_cuda_support();
extern "C" [[gnu::weak]] int MPIX_GPU_query_support(int gpu_type, int* is_supported);
// NOLINTEND(readability-identifier-naming, readability-redundant-declaration)

namespace plenum {
namespace detail {

inline void check_usable(MPI_Comm ranks) {
  if (!mpi_is_running()) {
    throw_invalid_argument("MPI is not running; call from_mpi between MPI_Init and MPI_Finalize");
  }
  int is_inter = 0;
  if (ranks != MPI_COMM_NULL) MPI_Comm_test_inter(ranks, &is_inter);
  if (ranks == MPI_COMM_NULL || is_inter != 0) {
    throw_invalid_argument("from_mpi needs an intra-communicator that this process is a rank of");
  }
}

/// Broadcasts an id that rank 0 creates. If that fails, all ranks throw its error.
inline unique_id share_id(const mpi_channel& channel, const options& settings) {
  struct {
    unique_id id;
    serialized_error failure{};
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

/// Finds out whether the running MPI accepts device pointers. It consults, in order,
/// `PLENUM_MPI_DEVICE_POINTERS`, MPI's query functions, and the vendor's environment variable.
inline mpi_device_support detect_mpi_device_support() {
  if (!detail::mpi_is_running()) {
    detail::throw_invalid_argument("MPI is not running; call MPI_Init first");
  }
  char library[MPI_MAX_LIBRARY_VERSION_STRING] = {};
  int length = 0;
  MPI_Get_library_version(library, &length);
  detail::mpi_facts facts{library, {}, {}, detail::setting};
  if (&MPIX_Query_cuda_support != nullptr) facts.cuda_query = MPIX_Query_cuda_support() != 0;
  constexpr int cuda = 0;
  if (int answer = 0;
      &MPIX_GPU_query_support != nullptr && MPIX_GPU_query_support(cuda, &answer) == MPI_SUCCESS) {
    facts.gpu_query = answer != 0;
  }
  return detail::decide_device_support(facts);
}

/// Creates a communicator with the ranks of the MPI communicator `ranks`, in the same order. All of
/// them must call it, on a thread that may call MPI, and it blocks until they have. A device rank
/// gets its GPU as `options::devices` describes. The result may outlive `ranks`, and MPI itself.
template <class Comm>
Comm from_mpi(MPI_Comm ranks, options settings = {}) {
  detail::check_usable(ranks);
  detail::validate_timeout("options.timeout", settings.timeout);
  const auto channel = detail::mpi_channel::of(ranks, settings.timeout);
  channel->set_takes_device_pointers(detect_mpi_device_support().takes_device_pointers);
  if (!settings.transport_argument.has_value()) settings.transport_argument = channel;
  return Comm(detail::share_id(*channel, settings), channel->rank(), channel->size(), settings);
}

}  // namespace plenum
