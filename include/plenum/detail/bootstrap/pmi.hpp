#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/bootstrap/launcher.hpp>
#include <plenum/detail/util/deadline.hpp>
#include <plenum/detail/util/text.hpp>

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <chrono>
#include <climits>
#include <cstddef>
#include <exception>
#include <optional>
#include <string>
#include <string_view>

// A client of PMI-1, in which a process and its launcher exchange lines of `name=value` words over
// the socket `PMI_FD`. The program's MPI may use the same socket, before plenum or after it.

namespace plenum::detail {

/// The value of `name` in a line of PMI, or an empty string.
inline std::string_view pmi_field(std::string_view line, std::string_view name) {
  while (!line.empty()) {
    const std::string_view word = line.substr(0, line.find(' '));
    if (word.starts_with(concat(name, "="))) return word.substr(name.size() + 1);
    line.remove_prefix(word.size() == line.size() ? word.size() : word.size() + 1);
  }
  return {};
}

class pmi_client {
 public:
  /// Returns rank 0's `value` on every rank, or nothing if some rank has not called by `limit`.
  static std::optional<std::string> broadcast(int rank, const std::string& key,
                                              const std::string& value, deadline limit) {
    const pmi_client client;
    owes_finalize = 0;
    client.ask("cmd=init pmi_version=1 pmi_subversion=1", "response_to_init");
    const std::string store(pmi_field(client.ask("cmd=get_my_kvsname", "my_kvsname"), "kvsname"));
    const std::string entry = concat("kvsname=", store, " key=", key);
    if (rank == 0) client.ask(concat("cmd=put ", entry, " value=", value), "put_result");
    if (!client.try_ask("cmd=barrier_in", "barrier_out", limit)) return std::nullopt;
    const std::string reply = client.ask(concat("cmd=get ", entry), "get_result");
    owes_finalize = getpid();
    return std::string(pmi_field(reply, "value"));
  }

  /// The launcher ends the whole job if a process that has used PMI exits without this. But nobody
  /// can use the socket afterwards, so it waits until the process ends.
  static void finalize() noexcept {
    if (owes_finalize.exchange(0) != getpid()) return;
    try {
      pmi_client().ask("cmd=finalize", "finalize_ack");
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): MPI has done it.
    }
  }

 private:
  static constexpr std::size_t longest_line = 4096;
  static constexpr std::chrono::seconds answer_timeout{10};

  /// MPI closes the socket when it ends, and its number may then be reused. The launcher's is one
  /// of a pair, which has no name, and was made by another process.
  pmi_client() : socket_(static_cast<int>(number_setting("PMI_FD", 0, INT_MAX))) {
    sockaddr_un name{};
    socklen_t name_size = sizeof(name);
    ucred maker{};
    socklen_t maker_size = sizeof(maker);
    if (getpeername(socket_, reinterpret_cast<sockaddr*>(&name), &name_size) != 0 ||
        name_size != sizeof(name.sun_family) ||
        getsockopt(socket_, SOL_SOCKET, SO_PEERCRED, &maker, &maker_size) != 0 ||
        maker.pid == getpid()) {
      fail("PMI_FD is closed, as it is after MPI_Finalize");
    }
  }

  [[noreturn]] static void fail(std::string_view reason) {
    throw error(errc::unreachable, std::string(reason));
  }

  /// For requests that the launcher answers without waiting for other ranks.
  std::string ask(const std::string& request, std::string_view answer) const {
    const std::optional<std::string> reply = try_ask(request, answer, after(answer_timeout));
    if (!reply) fail("PMI does not answer");
    return *reply;
  }

  std::optional<std::string> try_ask(const std::string& request, std::string_view answer,
                                     deadline limit) const {
    const std::string line = request + "\n";
    if (send(socket_, line.data(), line.size(), MSG_NOSIGNAL) != std::ssize(line)) {
      fail("PMI has hung up");
    }
    std::optional<std::string> reply = read_line(limit);
    if (!reply) return reply;
    const std::string_view code = pmi_field(*reply, "rc");
    if (pmi_field(*reply, "cmd") != answer || !(code.empty() || code == "0")) {
      fail(concat("PMI has refused \"", pmi_field(request, "cmd"), "\""));
    }
    return reply;
  }

  /// Reads single bytes and leaves the socket's mode alone, so that MPI finds it as it was.
  std::optional<std::string> read_line(deadline limit) const {
    std::string line;
    while (line.size() < longest_line) {
      char letter = 0;
      const ssize_t got = recv(socket_, &letter, 1, MSG_DONTWAIT);
      if (got == 1 && letter == '\n') return line;
      if (got == 1) {
        line += letter;
        continue;
      }
      if (got == 0 || (errno != EAGAIN && errno != EINTR)) fail("PMI has hung up");
      if (has_passed(limit)) return std::nullopt;
      pollfd readable{socket_, POLLIN, 0};
      poll(&readable, 1, 100);
    }
    fail("PMI has sent an endless line");
  }

  static inline std::atomic<pid_t> owes_finalize = 0;  ///< A child of `fork` owes nothing.
  int socket_;
};

/// Unlike `atexit`, this runs after the program's static objects, one of which may finalize MPI.
[[gnu::destructor]] inline void finalize_pmi() { pmi_client::finalize(); }

}  // namespace plenum::detail
