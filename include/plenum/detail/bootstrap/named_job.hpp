#pragma once

#include <plenum/core/config.hpp>
#include <plenum/core/options.hpp>
#include <plenum/detail/bootstrap/launched_job.hpp>
#include <plenum/detail/bootstrap/rendezvous.hpp>

#include <concepts>
#include <string_view>

// How ranks meet without a `unique_id`: under a launcher, or at an address that all know. Rank 0
// serves the rendezvous.

namespace plenum::detail {

template <>
struct bootstrap<launched_job> {
  PLENUM_DECL static void run(const launched_job& job, int rank, int size, const options& settings,
                              const join_function& join);
};

/// Meets at "host:port".
struct address_bootstrap {
  PLENUM_DECL static void run(std::string_view address, int rank, int size, const options& settings,
                              const join_function& join);
};

template <std::convertible_to<std::string_view> Text>
struct bootstrap<Text> : address_bootstrap {};

}  // namespace plenum::detail

#if PLENUM_INCLUDE_HOST_IPP
#include <plenum/detail/bootstrap/named_job.ipp>
#endif
