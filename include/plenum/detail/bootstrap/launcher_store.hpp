#pragma once

#include <cstdint>

namespace plenum::detail {

/// A launcher's key-value store, which other users cannot read.
enum class launcher_store : std::uint8_t { none, pmi, pmix };

}  // namespace plenum::detail
