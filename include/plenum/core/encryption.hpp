#pragma once

namespace plenum {

/// Which connections must be encrypted, as `options::encrypt` and `PLENUM_ENCRYPT` decide.
enum class encryption : int {
  off,               ///< None.
  between_machines,  ///< Those that leave the machine, or its network namespace.
  always,            ///< Those over loopback too.
};

}  // namespace plenum
