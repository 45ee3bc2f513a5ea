#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace plenum {

/// What can be wrong with a plan that loads.
enum class plan_fault {
  none,          ///< Nothing.
  race,          ///< The result depends on which of two operations comes first.
  deadlock,      ///< Some block never ends.
  wrong_result,  ///< An output is not what the plan's collective gives.
};

/// What `verify` has found. New fields only ever join at the end.
struct plan_report {
  /// The first fault.
  plan_fault fault = plan_fault::none;

  /// For people to read: the operations at fault, or what has been shown.
  std::string message = {};

  /// The message sizes that were examined, in bytes. The last one shows the fault.
  std::vector<std::size_t> sizes = {};

  /// Whether the plan is sound.
  explicit operator bool() const noexcept { return fault == plan_fault::none; }
};

}  // namespace plenum
