#pragma once

// With PLENUM_SEPARATE_COMPILATION defined in all files of a program, one of them includes this,
// and so compiles the host code that does not depend on any type of the user's.

#if !defined(PLENUM_SEPARATE_COMPILATION)
#error "plenum: define PLENUM_SEPARATE_COMPILATION in all files, or do not include this header"
#endif

#include <plenum/communicator/unique_id.ipp>
#include <plenum/core/error.ipp>
#include <plenum/core/options.ipp>
#include <plenum/detail/bootstrap/child_rendezvous.ipp>
#include <plenum/detail/bootstrap/launched_job.ipp>
#include <plenum/detail/bootstrap/named_job.ipp>
#include <plenum/detail/call/signature.ipp>
#include <plenum/detail/comm/handle.ipp>
#include <plenum/detail/enqueue/hooks.ipp>
#include <plenum/detail/enqueue/submit.ipp>
#include <plenum/detail/enqueue/validate.ipp>
#include <plenum/detail/fault/error_state.ipp>
#include <plenum/detail/host/team.ipp>
#include <plenum/detail/init/in_process.ipp>
#include <plenum/detail/init/multi_process.ipp>
#include <plenum/detail/net/algorithms/select.ipp>
#include <plenum/detail/shm/wait.ipp>
#include <plenum/experts/detail/memory.ipp>
#include <plenum/transport/detail/erased.ipp>
#include <plenum/transport/detail/stream_adapter.ipp>
#include <plenum/transport/ipc.ipp>
#include <plenum/transport/p2p.ipp>
#include <plenum/transport/tcp.ipp>
#include <plenum/transport/ucx.ipp>

// Only plans need this library, so a program without them may lack it.
#if __has_include(<nlohmann/json.hpp>)
#include <plenum/plan/builder.ipp>
#include <plenum/plan/checked_plan.ipp>
#include <plenum/plan/verify.ipp>
#endif
