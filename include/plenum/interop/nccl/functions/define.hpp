#pragma once

#include <plenum/interop/nccl/results.hpp>

// Begins the definition of an NCCL function. `name` is a weak alias of `pname`, so that a profiler
// can replace the first and call the second.
// NOLINTBEGIN(*-macro-parentheses)
#define PLENUM_NCCL_DEFINE(result, name, parameters)           \
  [[gnu::weak, gnu::alias("p" #name)]] result name parameters; \
  result p##name parameters
// NOLINTEND(*-macro-parentheses)

namespace plenum_detail_nccl = plenum::detail::nccl;
