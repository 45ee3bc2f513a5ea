// The rule of the virtual GPUs that takes each word of a kernel's argument for a pointer.

#include "support/catch.hpp"
#include "support/virtual_gpus/registry.hpp"

#include <bit>
#include <cstdint>

namespace pointer_rule_tests {
namespace {

constexpr std::uintptr_t upper_half = 0x7f12'0000'0000;

/// Whether GPU 0 is faulted for the word, where GPU 4 owns all addresses with that upper half.
bool is_reported(std::uintptr_t word, bool has_access = false) {
  rig::virtual_gpus::verdict judge;
  rig::virtual_gpus::registry gpus(rig::machine_named("pcie"), judge);
  gpus.add_memory(std::bit_cast<const void*>(upper_half), std::uintptr_t{1} << 32, 4);
  if (has_access) gpus.enable_access(0, 4);
  gpus.check_pointers(&word, sizeof(word), 0, "a test's word");
  return judge.shared.faults.exchange(0) != 0;
}

}  // namespace

TEST_CASE("a peer's pointer is reported unless the GPU has access") {
  const std::uintptr_t pointer = upper_half + GENERATE(0x0200'0000U, 0x4a60'0201U, 0xffff'fe00U);
  CHECK(is_reported(pointer));
  CHECK_FALSE(is_reported(pointer, true));
}

TEST_CASE("a count or flags are no pointer, whatever the padding after them holds") {
  const std::uint32_t member = GENERATE(0U, 8U, 65'536U, 0xffff'ffffU, 0x0001'0102U, 0x0101'0102U);
  CHECK_FALSE(is_reported(upper_half + member));
}

}  // namespace pointer_rule_tests
