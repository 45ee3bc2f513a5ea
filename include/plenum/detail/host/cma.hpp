#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/bootstrap/rendezvous.hpp>
#include <plenum/detail/shm/island.hpp>
#include <plenum/detail/trace/logger.hpp>
#include <plenum/detail/trace/timeline.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/detail/util/deadline.hpp>
#include <plenum/detail/util/secret.hpp>
#include <plenum/detail/util/table.hpp>

#include <sys/prctl.h>
#include <sys/types.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <system_error>

namespace plenum::detail {

/// Reads a peer's private memory by cross-memory attach (CMA, `process_vm_readv`), which saves the
/// copy into a staging buffer. It needs ptrace permission, which many systems deny. It never writes
/// to a peer.
class cma_reader {
 public:
  /// All ranks of the island construct it together, try a read, and agree on whether CMA works.
  cma_reader(island& members, rendezvous& ranks)
      : island_(members), peers_(ranks.all_gather(process{token_, &token_, getpid()})) {
    // A seccomp filter could kill the process for trying.
    bool works = chosen_peer_limit(members.settings()).has_value() && prctl(PR_GET_SECCOMP) == 0;
    for (int island_rank = 0; works && island_rank < peers_.size(); ++island_rank) {
      works = read(island_rank, nullptr, nullptr, 0) == 0;
    }
    works_ = ranks.all_agree(works);
    members.error_state().log().write(works_
                                          ? "large host data is read from peers by process_vm_readv"
                                          : "host data outside buffers goes through scratch areas");
  }

  cma_reader(const cma_reader&) = delete;
  cma_reader& operator=(const cma_reader&) = delete;
  ~cma_reader() = default;

  /// Whether to use CMA for a block. Below 64 KiB, two copies are faster than a system call.
  bool suits(std::size_t block_bytes) const noexcept {
    return works_ && block_bytes >= 64 * kibibyte;
  }

  /// Whether CMA can read this rank's memory at `data`. It may not if a driver has mapped it.
  bool reaches(const std::byte* data) const noexcept {
    std::byte first{};
    return read(island_.island_rank(), &first, data, 1) == 0;
  }

  /// Copies from an address in the peer's process. Throws if the communicator fails, but leaves
  /// `on_error` to the caller, which may hold a lock.
  void fetch(int island_rank, std::byte* to, const std::byte* from, std::size_t bytes) const {
    constexpr std::size_t chunk_bytes = 16 * mebibyte;
    for (std::size_t at = 0; at < bytes; at += chunk_bytes) {
      const std::size_t length = lesser(chunk_bytes, bytes - at);
      const traced step(island_.error_state().timeline(), activity::copy, length);
      if (const int error_number = read(island_rank, to + at, from + at, length)) {
        fail_communicator(island_rank, error_number);
      }
      // A peer that has failed may have put its memory to another use.
      if (island_.error_state().failed()) throw island_.error_state().cause();
      island_.backoff_wait().show_progress();
    }
  }

 private:
  /// A pid may belong to another namespace or have been reused, so each read also fetches a random
  /// token from the peer and checks it.
  struct process {
    std::uint64_t token;
    const std::uint64_t* token_address;
    pid_t id;
  };

  /// Returns 0 or an `errno`.
  int read(int island_rank, std::byte* to, const std::byte* from,
           std::size_t bytes) const noexcept {
    const process& peer = peers_[island_rank];
    std::uint64_t token = 0;
    const iovec local[] = {{&token, sizeof(token)}, {to, bytes}};
    const iovec remote[] = {{const_cast<std::uint64_t*>(peer.token_address), sizeof(token)},
                            {const_cast<std::byte*>(from), bytes}};
    const ssize_t copied = process_vm_readv(peer.id, local, 2, remote, 2, 0);
    if (copied < 0) return errno;
    if (token != peer.token) return ESRCH;
    // Below 2 GiB, a short read means that a page could not be copied.
    return static_cast<std::size_t>(copied) == sizeof(token) + bytes ? 0 : EFAULT;
  }

  /// The peer has most likely died or failed, so wait briefly for that more useful error.
  [[gnu::cold]] void fail_communicator(int island_rank, int error_number) const {
    error_state& state = island_.error_state();
    poll_until(after(std::chrono::seconds(2)), [&] { return state.failed(); });
    const int peer = island_.peer_table().member(island_rank);
    state.fail({errc::system,
                concat("rank ", island_.peer_table().rank(), " cannot read the memory of rank ",
                       peer, " (", std::system_category().message(error_number),
                       "); with options.peer_access off it does not try"),
                {peer}});
  }

  island& island_;
  std::uint64_t token_ = random_secret()[0];
  table<process> peers_;
  bool works_ = false;
};

}  // namespace plenum::detail
