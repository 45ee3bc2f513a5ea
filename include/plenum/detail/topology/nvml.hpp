#pragma once

#include <plenum/detail/util/text.hpp>

#include <dlfcn.h>

#include <array>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace plenum::detail {

/// Identifies a GPU or a MIG instance to all processes, which may number their devices differently.
using gpu_uuid = std::array<unsigned char, 16>;

/// The driver's management library. Unlike CUDA, it also sees the GPUs that are hidden from this
/// process. It stays loaded until the process ends.
class nvml {
 public:
  enum class capability { writes = 1, nvlink = 2, atomics = 3 };

  /// One that has not loaded knows nothing.
  static const nvml& get() {
    static const nvml loaded;
    return loaded;
  }

  /// Whether two GPUs have a capability together. Empty if NVML cannot tell.
  std::optional<bool> supports(capability what, const gpu_uuid& a, const gpu_uuid& b) const {
    void* const first = find(a);
    void* const second = find(b);
    int status = 0;
    if (first == nullptr || second == nullptr ||
        call("nvmlDeviceGetP2PStatus", first, second, static_cast<int>(what), &status) != success) {
      return std::nullopt;
    }
    return status == success;
  }

  unsigned active_nvlinks(const gpu_uuid& gpu) const {
    constexpr unsigned most_links = 36;
    void* const device = find(gpu);
    unsigned count = 0;
    for (unsigned link = 0; device != nullptr && link < most_links; ++link) {
      int is_active = 0;
      if (call("nvmlDeviceGetNvLinkState", device, link, &is_active) == success && is_active != 0) {
        ++count;
      }
    }
    return count;
  }

  /// "GPU-8c7a1b2e-0000-..."
  static std::string name_of(const gpu_uuid& gpu) {
    std::string text = "GPU";
    for (std::size_t i = 0; i < gpu.size(); ++i) {
      if (i == 0 || (i >= 4 && i <= 10 && i % 2 == 0)) text += '-';
      text += {"0123456789abcdef"[gpu[i] / 16], "0123456789abcdef"[gpu[i] % 16]};
    }
    return text;
  }

 private:
  static constexpr int success = 0;

  nvml() {
    const std::string_view named = setting("PLENUM_NVML_LIBRARY");
    handle_ = dlopen(std::string(named.empty() ? "libnvidia-ml.so.1" : named).c_str(), RTLD_NOW);
    if (call("nvmlInit_v2") != success) handle_ = nullptr;
  }

  template <class... Arguments>
  int call(const char* name, Arguments... arguments) const {
    void* const function = handle_ == nullptr ? nullptr : dlsym(handle_, name);
    return function == nullptr ? -1
                               : reinterpret_cast<int (*)(Arguments...)>(function)(arguments...);
  }

  void* find(const gpu_uuid& gpu) const {
    void* device = nullptr;
    const int result = call("nvmlDeviceGetHandleByUUID", name_of(gpu).c_str(), &device);
    return result == success ? device : nullptr;
  }

  void* handle_ = nullptr;
};

}  // namespace plenum::detail
