#pragma once

#include <plenum/bootstrap/rendezvous.hpp>
#include <plenum/bootstrap/secret.hpp>
#include <plenum/communicator/island.hpp>
#include <plenum/core/bytes.hpp>
#include <plenum/core/deadline.hpp>
#include <plenum/core/error.hpp>
#include <plenum/core/table.hpp>
#include <plenum/core/timeline.hpp>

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

/// Has the kernel copy out of a peer's private memory, which saves the copy into a scratch area.
/// That takes a debugger's rights, so many systems refuse it. It never writes to a peer.
class peer_reader {
 public:
  /// The island's `ranks` try it, and agree on whether it works.
  peer_reader(island& members, rendezvous& ranks)
      : island_(members), peers_(ranks.all_gather(process{token_, &token_, getpid()})) {
    // A seccomp filter could kill the process for trying.
    bool works = members.settings().peer_access && prctl(PR_GET_SECCOMP) == 0;
    for (int seat = 0; works && seat < peers_.size(); ++seat) {
      works = read(seat, nullptr, nullptr, 0) == 0;
    }
    works_ = ranks.all_agree(works);
    members.health().log().write(works_ ? "large host data is read from peers by process_vm_readv"
                                        : "host data outside buffers goes through scratch areas");
  }

  peer_reader(const peer_reader&) = delete;
  peer_reader& operator=(const peer_reader&) = delete;
  ~peer_reader() = default;

  /// A shorter block is sooner copied twice than fetched by a system call.
  bool suits(std::size_t block_bytes) const noexcept {
    return works_ && block_bytes >= 64 * kibibyte;
  }

  /// Whether peers can read this rank's memory at `data`. What a driver has mapped, they may not.
  bool reaches(const std::byte* data) const noexcept {
    std::byte first{};
    return read(island_.seat(), &first, data, 1) == 0;
  }

  /// Copies from an address of the peer's. Throws the communicator's failure.
  void fetch(int seat, std::byte* to, const std::byte* from, std::size_t bytes) const {
    constexpr std::size_t stint = 16 * mebibyte;
    for (std::size_t at = 0; at < bytes; at += stint) {
      const std::size_t length = lesser(stint, bytes - at);
      const traced step(island_.health().timeline(), activity::copy, length);
      if (const int refusal = read(seat, to + at, from + at, length)) report(seat, refusal);
      // A peer that has failed may have put its memory to another use.
      island_.health().throw_if_failed();
      island_.waiter().show_progress();
    }
  }

 private:
  /// Its id may be of another namespace, or have been given out again, so each read checks a token.
  struct process {
    std::uint64_t token;
    const std::uint64_t* token_address;
    pid_t id;
  };

  /// Returns 0 or an `errno`.
  int read(int seat, std::byte* to, const std::byte* from, std::size_t bytes) const noexcept {
    const process& peer = peers_[seat];
    std::uint64_t token = 0;
    const iovec local[] = {{&token, sizeof(token)}, {to, bytes}};
    const iovec remote[] = {{const_cast<std::uint64_t*>(peer.token_address), sizeof(token)},
                            {const_cast<std::byte*>(from), bytes}};
    const ssize_t copied = process_vm_readv(peer.id, local, 2, remote, 2, 0);
    if (copied < 0) return errno;
    if (token != peer.token) return ESRCH;
    // Below 2 GiB it stops short only at a page that it cannot copy.
    return static_cast<std::size_t>(copied) == sizeof(token) + bytes ? 0 : EFAULT;
  }

  /// Most likely the peer has died or failed, which is known in a moment and is the better report.
  [[gnu::cold]] void report(int seat, int refusal) const {
    health& state = island_.health();
    nap_until(after(std::chrono::seconds(2)), [&] { return state.failed(); });
    const int peer = island_.roster().member(seat);
    state.fail({errc::system,
                concat("rank ", island_.roster().rank(), " cannot read the memory of rank ", peer,
                       " (", std::system_category().message(refusal),
                       "); with options.peer_access off it does not try"),
                {peer}});
  }

  island& island_;
  std::uint64_t token_ = random_secret()[0];
  table<process> peers_;
  bool works_ = false;
};

}  // namespace plenum::detail
