#pragma once

// Which virtual GPU owns what, and the rules that separate GPUs would enforce.

#include "support/machines.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <map>
#include <mutex>
#include <new>
#include <sstream>
#include <string>
#include <string_view>

namespace rig::virtual_gpus {

// NOLINTBEGIN(concurrency-mt-unsafe): the environment is used before `main`.
inline std::string_view variable(const char* name) {
  const char* const text = std::getenv(name);
  return text == nullptr ? "" : text;
}

/// What a test's process shares with those that it forks. The first fails as it exits if any of
/// them has broken a rule.
class verdict {
 public:
  using ipc_handle = std::array<char, 64>;

  struct counts {
    std::atomic<int> faults;
    std::atomic<int> unused_contexts;
    std::atomic<int> processes;
    std::atomic<std::size_t> exported;
    std::pair<ipc_handle, int> exports[4096];  ///< The latest, with their GPUs.
  };

  verdict()
      : shared(*new (mmap(nullptr, sizeof(counts), PROT_READ | PROT_WRITE,
                          MAP_SHARED | MAP_ANONYMOUS, -1, 0)) counts()) {
    machine::write_sysfs(sysfs_);
    setenv("PLENUM_SYSFS", sysfs_.c_str(), 1);
  }
  verdict(const verdict&) = delete;
  verdict& operator=(const verdict&) = delete;

  ~verdict() {
    if (getpid() != first_process_) return;
    std::error_code ignored;
    remove_all(sysfs_, ignored);
    if (shared.unused_contexts != 0) fault("a stray context, with no stream and no memory");
    if (shared.faults == 0) return;
    std::fflush(nullptr);
    _exit(1);
  }

  void fault(const std::string& text) {
    if (++shared.faults <= 5) std::fprintf(stderr, "virtual GPUs: %s\n", text.c_str());
  }

  counts& shared;

 private:
  pid_t first_process_ = getpid();
  std::filesystem::path sysfs_ =
      std::filesystem::temp_directory_path() / ("plenum-gpus-" + std::to_string(first_process_));
};
// NOLINTEND(concurrency-mt-unsafe)

/// The GPUs as one process sees them. A `device` is CUDA's number there, and a `gpu` the machine's.
class registry {
 public:
  static constexpr int none = -1;

  registry(const machine& box, verdict& judge)
      : box_(box),
        judge_(judge),
        first_(box.hides_gpus ? judge.shared.processes++ % machine::gpus : 0) {}

  int count() const { return box_.hides_gpus ? 1 : machine::gpus; }
  bool has(int device) const { return device >= 0 && device < count(); }
  int gpu_of(int device) const { return first_ + device; }

  /// Notes that the device has a context, and whether that serves any purpose.
  void open_context(int device, bool uses_it) {
    const std::scoped_lock lock(mutex_);
    context& state = contexts_.at(static_cast<std::size_t>(device));
    const context next = uses_it ? context::used : std::max(state, context::unused);
    judge_.shared.unused_contexts += int{next == context::unused} - int{state == context::unused};
    state = next;
  }

  /// For a stream or an event.
  void tag(const void* handle, int device) {
    const std::scoped_lock lock(mutex_);
    handles_[handle] = device;
  }

  /// The default streams have no tag, and belong to the current device.
  int device_of(const void* handle, int current) const {
    const std::scoped_lock lock(mutex_);
    const auto found = handles_.find(handle);
    return found == handles_.end() ? current : found->second;
  }

  void add_memory(const void* start, std::size_t bytes, int device) {
    const std::scoped_lock lock(mutex_);
    memory_[address(start)] = {address(start) + bytes, device};
  }

  void remove_memory(const void* start) {
    const std::scoped_lock lock(mutex_);
    memory_.erase(address(start));
  }

  int owner_of(const void* pointer) const { return owner_of(address(pointer)); }

  /// False if it was enabled already.
  bool enable_access(int device, int peer) { return !access(device, peer).exchange(true); }

  /// Takes each word of `data` for a pointer that the kernels of `device` may use.
  void check_pointers(const void* data, std::size_t bytes, int device, std::string_view where) {
    for (std::size_t at = 0; at + sizeof(void*) <= bytes; at += sizeof(void*)) {
      std::uintptr_t word = 0;
      std::memcpy(&word, static_cast<const char*>(data) + at, sizeof(word));
      if (may_be_padded(word)) continue;
      const int owner = owner_of(word);
      if (owner == none || owner == device || access(device, owner)) continue;
      std::ostringstream text;
      text << "a peer's pointer without access: GPU " << device << " gets "
           << std::bit_cast<const void*>(word) << " of GPU " << owner << " at byte " << at << " of "
           << bytes << " of " << where;
      judge_.fault(text.str());
    }
  }

 private:
  enum class context { absent, unused, used };

  struct allocation {
    std::uintptr_t end;
    int device;
  };

  static std::uintptr_t address(const void* pointer) {
    return reinterpret_cast<std::uintptr_t>(pointer);
  }

  /// Whether the lower half could be a count, -1 or four flags. The padding after those may still
  /// hold the upper half of an old pointer, and the word would then pass for an address in any
  /// allocation near a multiple of 4 GiB. This hides one real address in 128.
  static bool may_be_padded(std::uintptr_t word) {
    return static_cast<std::uint32_t>(word + 1) <= 1U << 25;
  }

  int owner_of(std::uintptr_t word) const {
    const std::scoped_lock lock(mutex_);
    auto found = memory_.upper_bound(word);
    return found == memory_.begin() || word >= (--found)->second.end ? none : found->second.device;
  }

  std::atomic<bool>& access(int device, int peer) { return access_[device][peer]; }

  const machine& box_;
  verdict& judge_;
  int first_;
  mutable std::mutex mutex_;
  std::array<context, machine::gpus> contexts_ = {};
  std::atomic<bool> access_[machine::gpus][machine::gpus] = {};
  std::map<const void*, int> handles_;
  std::map<std::uintptr_t, allocation> memory_;
};

}  // namespace rig::virtual_gpus
