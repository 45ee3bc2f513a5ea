#pragma once

#include <plenum/core/config.hpp>
#include <plenum/plan/checked_plan.hpp>
#include <plenum/plan/report.hpp>

#include <cstdint>

namespace plenum {
namespace detail {

/// `verify` with a limit on its work, in the units of `plan_checks::charge`.
PLENUM_DECL plan_report verify_within(const plan_program& plan, std::uint64_t budget);

}  // namespace detail

/// Checks that a plan computes its collective and has no deadlock or race under any timing. If the
/// plan has a fault, the report names the operations responsible. Needs no GPU or communicator.
///
/// The plan is executed symbolically, once for each message size at which its control flow differs.
/// Throws `invalid_argument` if that would take more than a few seconds, or more memory than 64 MiB
/// plus 16 times the size of the plan's text.
[[nodiscard]] inline plan_report verify(const plan& algorithm) {
  return detail::verify_within(*detail::program_of(algorithm), std::uint64_t{1} << 30);
}

}  // namespace plenum

#if PLENUM_INCLUDE_HOST_IPP
#include <plenum/plan/verify.ipp>
#endif
