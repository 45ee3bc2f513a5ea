#pragma once

#include <plenum/interop/nccl/results.hpp>

// Begins the definition of one of NCCL's functions. A profiler may replace the first name, and call
// the second.
// NOLINTBEGIN(*-macro-parentheses)
#define PLENUM_NCCL_DEFINE(result, name, parameters)           \
  [[gnu::weak, gnu::alias("p" #name)]] result name parameters; \
  result p##name parameters
// NOLINTEND(*-macro-parentheses)

namespace plenum_detail_nccl = plenum::detail::nccl;
