#pragma once

#include <plenum/core/error.hpp>
#include <plenum/core/options.hpp>
#include <plenum/detail/enqueue/arguments.hpp>
#include <plenum/detail/socket/interface.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/detail/util/text.hpp>
#include <plenum/interop/nccl/include/nccl.h>
#include <plenum/interop/nccl/name_list.hpp>

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cstddef>
#include <cstring>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace plenum::detail::nccl {

/// Whether `NCCL_SOCKET_IFNAME` allows an interface.
inline bool admits(std::string_view list, std::string_view name) {
  return list_admits(
      list, [&](std::string_view entry, bool is_exact) { return names(entry, is_exact, name); });
}

inline std::string interface_for(std::string_view list) {
  if (list.empty()) return {};
  const interface_list all = list_interfaces();
  for (const network_interface& next : all) {
    if (admits(list, next.name)) return next.name;
  }
  throw_invalid_argument(
      "NCCL_SOCKET_IFNAME is \"", list.substr(0, 300),
      "\", which admits no interface that is up; let it admit one of:", name_interfaces(all));
}

/// The default is long: NCCL has no timeout, so its programs may keep ranks waiting a long time.
inline std::chrono::duration<double> timeout_for(std::string_view text) {
  if (text.empty()) return std::chrono::minutes(30);
  const std::string_view digits = trim(text.substr(0, text.size() - (text.ends_with('s') ? 1 : 0)));
  const char* const end = std::to_address(digits.end());
  double seconds = 0;
  if (std::from_chars(std::to_address(digits.begin()), end, seconds).ptr != end || !(seconds > 0)) {
    throw_invalid_argument("PLENUM_NCCL_TIMEOUT is \"", text.substr(0, 100),
                           "\"; set it to a positive number of seconds, or to inf");
  }
  return std::min(std::chrono::duration<double>(seconds), std::chrono::duration<double>::max());
}

/// A variable of NCCL's that is a whole number, or 0 if it is not set.
inline int count_setting(const char* name) {
  const std::string_view text = trim(unquote(setting(name)));
  const char* const end = std::to_address(text.end());
  int count = 0;
  if (!text.empty() && (std::from_chars(std::to_address(text.begin()), end, count) !=
                            std::from_chars_result{end, {}} ||
                        count < 0)) {
    throw_invalid_argument(name, " is \"", text.substr(0, 100), "\"; set it to a whole number");
  }
  return count;
}

/// What `NCCL_P2P_DISABLE` and `NCCL_P2P_LEVEL` allow.
inline gpu_path peer_limit_from_environment() {
  const std::string_view disabled = setting("NCCL_P2P_DISABLE");
  const std::optional<bool> is_disabled = parse_switch(disabled);
  if (!is_disabled) {
    throw_invalid_argument("NCCL_P2P_DISABLE is \"", disabled.substr(0, 100),
                           "\"; set it to 0 or 1");
  }
  if (*is_disabled) return gpu_path::loc;
  const std::string_view level = trim(unquote(setting("NCCL_P2P_LEVEL")));
  if (level.empty()) return options().peer_access_limit;
  if (const std::optional<gpu_path> named = parse_gpu_path(level)) return *named;
  if (level.find_first_not_of("0123456789") != std::string_view::npos) {
    throw_invalid_argument("NCCL_P2P_LEVEL is \"", level.substr(0, 100),
                           "\"; set it to LOC, NVL, PIX, PXB, PHB or SYS");
  }
  // NCCL's numbers are older than its level for NVLink.
  const int number = std::min(count_setting("NCCL_P2P_LEVEL"), 4);
  return number == 0 ? gpu_path::loc : static_cast<gpu_path>(number + 1);
}

inline options options_from_environment() {
  return {.timeout = timeout_for(setting("PLENUM_NCCL_TIMEOUT")),
          .scratch_bytes = 40 * mebibyte,  // fits a PyTorch bucket: 25 MiB plus one layer
          .launch = independent_on_own_gpus,
          .network_interface = interface_for(setting("NCCL_SOCKET_IFNAME")),
          .peer_access_limit = peer_limit_from_environment(),
          .min_blocks = count_setting("NCCL_MIN_CTAS")};
}

/// Each of NCCL's structs begins with its size and a magic number.
template <class Struct>
void require_initialised(const Struct& given, const char* type, const char* initializer) {
  constexpr std::size_t header_bytes = sizeof(std::size_t) + 2 * sizeof(unsigned);
  if (given.magic != NCCL_API_MAGIC || given.size < header_bytes) {
    throw_invalid_argument("the ", type, " is not initialised; start it as ", initializer);
  }
}

/// Returns the defaults in `known`, overwritten by the fields that the caller's version has.
template <class Config>
Config read_config(const Config& given, Config known, const char* type, const char* initializer) {
  require_initialised(given, type, initializer);
  std::memcpy(&known, &given, std::min(given.size, sizeof(known)));
  return known;
}

/// A config's `maxCTAs`, or 0 for no limit.
inline int block_limit(int max_ctas) {
  if (max_ctas == NCCL_CONFIG_UNDEF_INT) return 0;
  if (max_ctas < 1) {
    throw_invalid_argument("the config's maxCTAs is ", max_ctas, "; set it to at least 1");
  }
  return max_ctas;
}

/// What plenum takes from an `ncclConfig_t`.
struct configuration {
  bool blocks = true;
  int max_blocks = 0;
  int signals = 1;
  int contexts = 1;
  bool sets_up_signals = false;  ///< Whether that is not left to the first window.

  /// As in NCCL, the variable overrides the config.
  static configuration of(const ncclConfig_t* given, configuration otherwise) {
    configuration chosen = read(given, otherwise);
    if (const int limit = count_setting("NCCL_MAX_CTAS"); limit != 0) chosen.max_blocks = limit;
    return chosen;
  }

 private:
  static configuration read(const ncclConfig_t* given, configuration otherwise) {
    if (given == nullptr) return otherwise;
    const ncclConfig_t known =
        read_config(*given, NCCL_CONFIG_INITIALIZER, "ncclConfig_t", "NCCL_CONFIG_INITIALIZER");
    if (known.blocking != NCCL_CONFIG_UNDEF_INT && known.blocking != 0 && known.blocking != 1) {
      throw_invalid_argument("the config's blocking is ", known.blocking, "; set it to 0 or 1");
    }
    return {known.blocking != 0, block_limit(known.maxCTAs),
            signal_count("numRmaSig", known.numRmaSig), signal_count("numRmaCtx", known.numRmaCtx),
            known.rmaEagerInit == 1};
  }

  static int signal_count(std::string_view field, int value) {
    constexpr int most = 256;
    if (value == NCCL_CONFIG_UNDEF_INT) return 1;
    if (value < 0 || value > most) {
      throw_invalid_argument("the config's ", field, " is ", value, "; set it to 0 to ", most);
    }
    return value;
  }
};

/// What plenum takes from an `ncclCollConfig_t`.
struct call_configuration {
  int max_blocks = 0;
  cudaEvent_t launch_event = nullptr;

  /// A call cannot raise its communicator's limit.
  static call_configuration of(const ncclCollConfig_t* given, const configuration& comm) {
    if (given == nullptr) return {comm.max_blocks};
    const ncclCollConfig_t known = read_config(*given, NCCL_COLLCONFIG_INITIALIZER,
                                               "ncclCollConfig_t", "NCCL_COLLCONFIG_INITIALIZER");
    return {limit_blocks(block_limit(known.maxCTAs), comm.max_blocks), known.launchCompletionEvent};
  }
};

}  // namespace plenum::detail::nccl
