#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace plenum {

/// The kinds of fault that `verify` can find in a plan that has loaded.
enum class plan_fault {
  none,          ///< No fault.
  race,          ///< The result depends on which of two operations comes first.
  deadlock,      ///< Some block never finishes.
  wrong_result,  ///< An output is not what the plan's collective gives.
};

/// The result of `verify`. Later releases add fields only at the end.
struct plan_report {
  /// The first fault found.
  plan_fault fault = plan_fault::none;

  /// A readable account of the operations at fault, or of what was proved if there is no fault.
  std::string message = {};

  /// The message sizes that were checked, in bytes. A fault, if any, occurs at the last size.
  std::vector<std::size_t> sizes = {};

  /// True if no fault was found.
  explicit operator bool() const noexcept { return fault == plan_fault::none; }
};

}  // namespace plenum
