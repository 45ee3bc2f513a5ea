// A management library for the virtual GPUs. Like NVIDIA's, it also sees those that are hidden.

#include "support/machines.hpp"

#include <cstdlib>
#include <string_view>

namespace {

constexpr int success = 0;
constexpr int not_found = 6;

const rig::machine& box() {
  return rig::machine_named(std::getenv("PLENUM_TEST_MACHINE"));  // NOLINT(concurrency-mt-unsafe)
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

int nvmlInit_v2() { return success; }

int nvmlDeviceGetHandleByUUID(const char* uuid, const void** device) {
  static constexpr char handles[rig::machine::gpus] = {};
  const std::string_view text = uuid;
  if (!text.starts_with("GPU-abababab-abab-abab-abab-ababababab0")) return not_found;
  *device = &handles[text.back() - '0'];
  return success;
}

int nvmlDeviceGetP2PStatus(const void* /*a*/, const void* /*b*/, int capability, int* status) {
  constexpr int writes = 1;
  constexpr int unsupported = 5;
  const bool has_it = capability == writes ? box().has_peer_access : box().nvlinks != 0;
  *status = has_it ? success : unsupported;
  return success;
}

int nvmlDeviceGetNvLinkState(const void* /*device*/, unsigned link, int* is_active) {
  *is_active = link < box().nvlinks ? 1 : 0;
  return success;
}
}
// NOLINTEND(readability-identifier-naming)
