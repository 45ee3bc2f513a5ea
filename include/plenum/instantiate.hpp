#pragma once

// Compiles the calls of `any_host_communicator`. One file of a program includes it. CUDA's small
// floats are reduced if their headers come first.

#include <plenum/interop/any_communicator.hpp>
#include <plenum/interop/detail/any_issue.hpp>

namespace plenum::detail {
template stats run_instantiated(host_communicator&, const any_call&);
}  // namespace plenum::detail
