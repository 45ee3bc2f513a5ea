#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/util/text.hpp>
#include <plenum/transport/detail/ucx_abi.hpp>

#include <dlfcn.h>

#include <csignal>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

namespace plenum::detail {

/// The system's UCX, which stays loaded until the process ends.
class ucx_library {
  // These two come first, because the functions below are found through them.
  void* handle_ = load();
  std::pair<unsigned, unsigned> version_ = read_version();

  /// Converts to a pointer to whichever function it initializes.
  struct symbol {
    void* address;

    template <class Function>
    operator Function*() const {  // NOLINT(*-explicit-*)
      return reinterpret_cast<Function*>(address);
    }
  };

 public:
  using status = ucp::status;

  /// Throws `unreachable` if there is none, or if it is too old.
  static const ucx_library& get() {
    static const ucx_library loaded;
    return loaded;
  }

  /// Throws `unreachable` if it is older than `major.minor`, which is needed `for_what`.
  void require_version(unsigned major, unsigned minor, std::string_view for_what) const {
    require_at_least(version_, {major, minor}, for_what);
  }

  /// Throws `unreachable` unless `result` is success.
  void require(status result, std::string_view doing) const {
    if (result == status::ok) return;
    throw error(errc::unreachable, concat("UCX cannot ", doing, ": ", name_status(result)));
  }

  const char* (*name_status)(status) = find("ucs_status_string");

  status (*read_config)(const char* prefix, const char* file,
                        void** config) = find("ucp_config_read");
  status (*modify_config)(void* config, const char* name,
                          const char* value) = find("ucp_config_modify");
  void (*release_config)(void* config) = find("ucp_config_release");

  status (*create_context)(unsigned major, unsigned minor, const ucp::context_params*,
                           const void* config, void** context) = find("ucp_init_version");
  status (*query_context)(void* context, ucp::context_attributes*) = find("ucp_context_query");
  void (*destroy_context)(void* context) = find("ucp_cleanup");
  status (*map)(void* context, const ucp::map_params*, void** mapping) = find("ucp_mem_map");
  status (*unmap)(void* context, void* mapping) = find("ucp_mem_unmap");

  status (*create_worker)(void* context, const ucp::worker_params*,
                          void** worker) = find("ucp_worker_create");
  status (*query_worker)(void* worker, ucp::worker_attributes*) = find("ucp_worker_query");
  void (*release_address)(void* worker, std::byte* address) = find("ucp_worker_release_address");
  status (*get_event_descriptor)(void* worker, int* descriptor) = find("ucp_worker_get_efd");
  status (*arm)(void* worker) = find("ucp_worker_arm");
  unsigned (*progress)(void* worker) = find("ucp_worker_progress");
  void (*destroy_worker)(void* worker) = find("ucp_worker_destroy");

  status (*create_endpoint)(void* worker, const ucp::endpoint_params*,
                            void** endpoint) = find("ucp_ep_create");
  void* (*flush_endpoint)(void* endpoint, const ucp::request_params*) = find("ucp_ep_flush_nbx");
  void* (*close_endpoint)(void* endpoint, const ucp::request_params*) = find("ucp_ep_close_nbx");

  using send_function = void*(void* endpoint, const void* data, std::size_t bytes,
                              std::uint64_t tag, const ucp::request_params*);
  send_function* send = find("ucp_tag_send_nbx");
  send_function* send_until_received = find("ucp_tag_send_sync_nbx");
  void* (*receive)(void* worker, void* data, std::size_t bytes, std::uint64_t tag,
                   std::uint64_t tag_mask, const ucp::request_params*) = find("ucp_tag_recv_nbx");
  status (*test)(void* request) = find("ucp_request_check_status");
  status (*test_receive)(void* request, ucp::received*) = find("ucp_tag_recv_request_test");
  void (*cancel)(void* worker, void* request) = find("ucp_request_cancel");
  void (*free_request)(void* request) = find("ucp_request_free");

 private:
  ucx_library() = default;

  /// As it loads, UCX takes over SIGSEGV, SIGHUP and others. Only an environment variable prevents
  /// that, and setting one is not safe beside other threads. So this gives them back at once,
  /// unless the program has loaded UCX itself, or the user has asked for its handlers.
  static void* load() {
    const std::string_view named = setting("PLENUM_UCX_LIBRARY");
    const std::string path(named.empty() ? "libucp.so.0" : named);
    const bool was_loaded = dlopen("libucs.so.0", RTLD_LAZY | RTLD_NOLOAD) != nullptr;
    stack_t signal_stack{};
    sigaltstack(nullptr, &signal_stack);
    void* const handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (handle == nullptr) {
      throw error(errc::unreachable,
                  concat("UCX does not load; install it, or name its libucp.so.0 in "
                         "PLENUM_UCX_LIBRARY (",
                         dlerror(), ")"));  // NOLINT(concurrency-mt-unsafe): glibc's is per thread.
    }
    void (*const restore_handlers)() = symbol{dlsym(handle, "ucs_debug_disable_signals")};
    if (restore_handlers != nullptr && !was_loaded && setting("UCX_HANDLE_ERRORS").empty()) {
      restore_handlers();
      sigaltstack(&signal_stack, nullptr);
    }
    return handle;
  }

  symbol find(const char* name) const {
    if (void* const address = dlsym(handle_, name)) return {address};
    throw error(errc::unreachable, concat("the library for UCX lacks ", name,
                                          "; name a libucp.so.0 in PLENUM_UCX_LIBRARY"));
  }

  std::pair<unsigned, unsigned> read_version() const {
    void (*const ask)(unsigned*, unsigned*, unsigned*) = find("ucp_get_version");
    std::pair<unsigned, unsigned> found;
    unsigned patch = 0;
    ask(&found.first, &found.second, &patch);
    require_at_least(found, {ucp::major_version, ucp::minor_version}, "plenum");
    return found;
  }

  static void require_at_least(std::pair<unsigned, unsigned> found,
                               std::pair<unsigned, unsigned> least, std::string_view for_what) {
    if (found >= least) return;
    throw error(errc::unreachable,
                concat("UCX ", found.first, ".", found.second, " is too old for ", for_what,
                       "; install ", least.first, ".", least.second, " or later"));
  }
};

}  // namespace plenum::detail
