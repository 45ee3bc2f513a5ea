#pragma once

#include <plenum/communicator/request.hpp>
#include <plenum/core/config.hpp>
#include <plenum/detail/call/signature.hpp>
#include <plenum/detail/comm/handle.hpp>
#include <plenum/detail/host/team.hpp>
#include <plenum/detail/protocol/abort_flag.hpp>
#include <plenum/experts/detail/layout.hpp>
#include <plenum/memory/region.hpp>
#include <plenum/memory/space.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

namespace plenum::detail {

/// Owns what an `expert_view` points to.
struct expert_memory {
  expert_view view;
  std::int32_t digest = 0;  ///< Tells the exchange from the communicator's others.
  rank_handle rank;
  std::shared_ptr<const void> window;
  region own;  // freed first, which waits for the kernels that may use the window
};

/// What an exchange needs of a memory space.
template <class Space>
struct expert_space {
  static_assert(sizeof(Space) == 0,
                "plenum: an expert_exchange on the device is made in a file that nvcc compiles; "
                "include <plenum/plenum.cuh>");
};

template <>
struct expert_space<host_space> {
  template <class T>
  using span = std::span<T>;

  /// Fails the communicator from inside a pass. On the host it also throws the failure.
  struct reporter {
    const backoff_wait* waits;

    template <class... Values>
    void report(misuse fault, Values... values) const {
      thread_team(*waits).report_misuse(fault, {static_cast<std::int64_t>(values)...});
      waits->error_state().throw_failure();
    }
  };

  PLENUM_DECL static reporter reporter_of(const rank_handle& rank);

  /// All ranks call it together, and compare their `subject`.
  PLENUM_DECL static std::shared_ptr<const expert_memory> allocate(const rank_handle& rank,
                                                                   const rank_handle& host_side,
                                                                   const expert_shape& shape,
                                                                   const signature& subject);

  /// A call that runs beside the caller's other work.
  struct background {
    request started;
  };
};

}  // namespace plenum::detail

#if PLENUM_INCLUDE_HOST_IPP
#include <plenum/experts/detail/memory.ipp>
#endif
