#pragma once

#include <plenum/core/config.hpp>
#include <plenum/core/encryption.hpp>
#include <plenum/core/error.hpp>
#include <plenum/core/gpu_path.hpp>
#include <plenum/detail/util/bytes.hpp>

#include <any>
#include <chrono>
#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace plenum {

/// How ranks that share a GPU or a process launch their kernels.
enum class launch : int {
  automatic,        ///< One launch for all of them, wherever their streams allow it.
  kernel_per_rank,  ///< A kernel for each, as if every rank had its own GPU.
  /// Also as if every rank had its own process: a call returns without waiting for the others.
  /// Ranks on one GPU then need a stream each. And no rank may call `cudaFree`, or launch a kernel
  /// for the first time, while another's kernel waits for a call that it has yet to make.
  independent,
};

/// The settings of a communicator. New fields are only ever added at the end.
struct options {
  /// How long a rank that has reached a call waits without progress before it fails.
  std::chrono::duration<double> timeout = std::chrono::minutes(5);

  /// Called once for each rank when the communicator fails, on any thread. It may call
  /// `status()` and `abort()`, but must not destroy the communicator.
  std::function<void(const error&)> on_error = {};

  /// The most thread blocks that a call may use for each rank; 0 lets plenum choose. All ranks must
  /// pass the same value.
  int max_blocks = 0;

  /// The size of each rank's staging buffer, for data that its peers cannot access in place.
  std::size_t scratch_bytes = 16 * detail::mebibyte;

  /// The GPU of each rank, or a single GPU for every rank that gets these options. If empty, a rank
  /// uses its thread's current GPU. But if all ranks of its host are still on GPU 0, it uses its
  /// local rank in the launcher's job, modulo the number of GPUs.
  std::vector<int> devices = {};

  /// How ranks that share a GPU or a process launch their work.
  plenum::launch launch = plenum::launch::automatic;

  /// If false, a rank's kernels reach other ranks only through pinned host memory, and no process
  /// reads another's private host memory.
  bool peer_access = true;

  /// The exact name of the network interface to listen on. If empty, `PLENUM_INTERFACE` names it.
  /// If that is unset too, it is the fastest, or the one that leads to a given "host:port".
  std::string network_interface = {};

  /// Ranks with different ids act as if on different hosts. If empty, `PLENUM_HOST_ID` gives it.
  std::string host_id = {};

  /// Passed to the `open` of each message transport, as `context::argument`.
  std::any transport_argument = {};

  /// Whether TCP that leaves the machine is encrypted. `PLENUM_ENCRYPT=0` turns that off too. All
  /// ranks must agree.
  bool encrypt = true;

  /// Random text that all ranks must know. It serves as `PLENUM_SECRET` does, and also protects a
  /// `unique_id` that others can read. Pass it to `unique_id::create` too.
  std::string secret = {};

  /// Whether a transport that takes device pointers gets buffers in GPU memory, as GPUDirect RDMA
  /// needs. `PLENUM_GPU_DIRECT=1` turns that on too. A transport may then call CUDA for a kernel
  /// that is running, so the program must not call `cudaFree`, or launch a kernel for the first
  /// time, before its calls have ended.
  bool gpu_direct = false;

  /// GPUs that are farther apart go through host memory. `PLENUM_PEER_ACCESS` overrides it. The
  /// default avoids a CPU, through which peer traffic is often slow, and on some machines lost.
  gpu_path peer_access_limit = gpu_path::pxb;

  /// The thread blocks that a large call between GPUs may use even if their links need fewer. All
  /// ranks must pass the same value.
  int min_blocks = 0;
};

namespace detail {

/// `launch::independent` if every rank has a GPU of its own, and else `launch::automatic`.
inline constexpr auto independent_on_own_gpus = static_cast<launch>(3);

/// Whether ranks on one GPU may be served by one kernel.
constexpr bool allows_single_launch(launch asked) {
  return asked == launch::automatic || asked == independent_on_own_gpus;
}

inline constexpr std::size_t least_scratch_bytes = 64 * kibibyte;

inline constexpr int most_ranks = 65'536;

/// Limited because a kernel keeps a table of the island's ranks in shared memory.
inline constexpr int most_island_ranks = 2000;

/// What `settings.encrypt` and `PLENUM_ENCRYPT` come to. Either can turn encryption off.
PLENUM_DECL encryption chosen_encryption(const options& settings);

/// What `settings.gpu_direct` and `PLENUM_GPU_DIRECT` come to. Either can turn it on.
PLENUM_DECL bool wants_gpu_direct(const options& settings);

/// Reads the name of a path, in any case.
PLENUM_DECL std::optional<gpu_path> parse_gpu_path(std::string_view text);

/// What the options and `PLENUM_PEER_ACCESS` come to. Empty if either turns peer access off.
PLENUM_DECL std::optional<gpu_path> chosen_peer_limit(const options& settings);

PLENUM_DECL void validate_timeout(const char* name, std::chrono::duration<double> timeout);

PLENUM_DECL void validate(const options& settings, int ranks);

}  // namespace detail
}  // namespace plenum

#if PLENUM_INCLUDE_HOST_IPP
#include <plenum/core/options.ipp>
#endif
