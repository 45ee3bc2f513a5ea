#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/util/deadline.hpp>
#include <plenum/detail/util/text.hpp>

#include <dlfcn.h>
#include <unistd.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <optional>
#include <string>

// A client of PMIx, through the system's library. That counts its users, so the program's MPI may
// use it too.

namespace plenum::detail {

class pmix_client {
 public:
  /// Returns rank 0's `text` on every rank, or nothing if some rank has not called by `limit`.
  static std::optional<std::string> broadcast(int rank, const std::string& key, std::string text,
                                              deadline limit) {
    // Not every release of the library can start twice, so it stays until the process exits.
    static const pmix_client client;
    if (rank == 0) {
      value entry{string_type, {.text = text.data()}};
      client.call("PMIx_Put", global_scope, key.c_str(), &entry);
      client.call("PMIx_Commit");
    }
    if (!client.fence(limit)) return std::nullopt;
    return client.get(key);
  }

  pmix_client(const pmix_client&) = delete;
  pmix_client& operator=(const pmix_client&) = delete;

 private:
  // The binary interface that the PMIx standard fixes, as far as it is used here.
  static constexpr std::uint16_t bool_type = 1;
  static constexpr std::uint16_t string_type = 3;
  static constexpr std::uint8_t global_scope = 3;
  static constexpr int done_at_once = -157;

  struct process {
    char job[256] = {};
    std::uint32_t rank = 0;
  };
  struct value {
    std::uint16_t type;
    union {
      bool flag;
      char* text;
      void* largest[3];
    } data;
  };
  struct directive {
    char key[512];
    std::uint32_t flags;
    value setting;
  };

  static constexpr const directive* no_directives = nullptr;
  static constexpr std::size_t none = 0;

  /// Whether the program has an MPI, and its function `query` sets its flag.
  static bool mpi_says(const char* query) {
    const auto ask = reinterpret_cast<int (*)(int*)>(dlsym(RTLD_DEFAULT, query));
    int flag = 0;
    return ask != nullptr && ask(&flag) == 0 && flag != 0;
  }

  /// Whether the program links Open MPI 5 and has yet to start it. Its `MPI_Init` would abort.
  static bool awaits_open_mpi_5() {
    return dlsym(RTLD_DEFAULT, "ompi_mpi_instance_null") != nullptr && !mpi_says("MPI_Initialized");
  }

  /// The library's plug-ins may look for its symbols, so those must be global.
  pmix_client() : library_(dlopen("libpmix.so.2", RTLD_NOW | RTLD_GLOBAL)) {
    if (library_ == nullptr) {
      throw error(errc::unreachable, "libpmix.so.2 is not on the library path");
    }
    if (awaits_open_mpi_5()) {
      throw error(errc::unreachable,
                  "Open MPI 5 must be the first to start PMIx, so MPI_Init must come before "
                  "from_environment");
    }
    // The library would start a second time, but the launcher then sometimes never ends a fence.
    if (mpi_says("MPI_Finalized") && try_call("PMIx_Initialized") == 0) {
      throw error(errc::unreachable, "PMIx has ended, as it does in MPI_Finalize");
    }
    call("PMIx_Init", &first_, no_directives, none);
    first_.rank = 0;
  }

  /// The launcher counts a process as failed if it exits without this.
  ~pmix_client() {
    if (getpid() == owner_) try_call("PMIx_Finalize", no_directives, none);
  }

  template <class... Arguments>
  int try_call(const char* name, Arguments... arguments) const noexcept {
    const auto function = reinterpret_cast<int (*)(Arguments...)>(dlsym(library_, name));
    return function == nullptr ? -1 : function(arguments...);
  }

  template <class... Arguments>
  void call(const char* name, Arguments... arguments) const {
    require(name, try_call(name, arguments...));
  }

  static void require(const char* name, int status) {
    if (status != 0) throw error(errc::unreachable, concat(name, " has failed with ", status));
  }

  /// Not every launcher honours PMIx's own timeout, so this does the waiting.
  bool fence(deadline limit) const {
    // A fence that has timed out may still end later, so what it uses is static.
    static constexpr directive collect{"pmix.collect", 0, {bool_type, {.flag = true}}};
    static constexpr int pending = 1;
    static std::atomic<int> outcome;
    outcome = pending;
    void (*const on_end)(int, void*) = [](int status, void* /*context*/) { outcome = status; };
    const process* const all_ranks = nullptr;
    const int status = try_call("PMIx_Fence_nb", all_ranks, none, &collect, std::size_t{1}, on_end,
                                static_cast<void*>(nullptr));
    if (status == done_at_once) return true;
    require("PMIx_Fence_nb", status);
    for (const deadline began = after({}); outcome == pending; back_off(began)) {
      if (has_passed(limit)) return false;
    }
    require("PMIx_Fence_nb", outcome);
    return true;
  }

  std::string get(const std::string& key) const {
    value* found = nullptr;
    call("PMIx_Get", &first_, key.c_str(), no_directives, none, &found);
    using allocation = std::unique_ptr<void, void (*)(void*)>;
    const allocation entry(found, std::free);
    if (found->type != string_type) return {};
    const allocation text(found->data.text, std::free);
    return found->data.text;
  }

  void* library_;
  process first_;  ///< Rank 0 of this job.
  pid_t owner_ = getpid();
};

}  // namespace plenum::detail
