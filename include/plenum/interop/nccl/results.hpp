#pragma once

#include <plenum/core/error.hpp>
#include <plenum/interop/nccl/include/nccl.h>
#include <plenum/interop/nccl/log.hpp>

#include <exception>
#include <type_traits>

namespace plenum::detail::nccl {

inline ncclResult_t result_of(errc code) noexcept {
  switch (code) {
    case errc::invalid_argument: return ncclInvalidArgument;
    case errc::mismatch:
    case errc::invalid_usage: return ncclInvalidUsage;
    case errc::timeout:
    case errc::peer_lost:
    case errc::aborted: return ncclRemoteError;
    case errc::unreachable:
    case errc::system: return ncclSystemError;
    case errc::cuda: return ncclUnhandledCudaError;
  }
  return ncclInternalError;
}

/// Stores the current exception as the last error, and returns its NCCL result code.
inline ncclResult_t report_exception() {
  try {
    throw;
  } catch (const error& cause) {
    const char* const hint =
        cause.code() == errc::timeout ? " (PLENUM_NCCL_TIMEOUT sets the limit)" : "";
    log::get().note_error(concat(cause.what(), hint), cause.flight_record());
    return result_of(static_cast<errc>(cause.code().value()));
  } catch (const std::exception& cause) {
    log::get().note_error(cause.what());
    return ncclSystemError;
  }
}

/// Runs `work`, which returns a result code or nothing, and turns any exception into a result code.
template <class Work>
ncclResult_t guarded(const Work& work) noexcept {
  try {
    try {
      if constexpr (std::is_void_v<decltype(work())>) {
        work();
        return ncclSuccess;
      } else {
        return work();
      }
    } catch (...) {
      return report_exception();
    }
  } catch (...) {
    return ncclInternalError;
  }
}

template <class... Parts>
[[noreturn]] void misuse(const Parts&... parts) {
  throw error(errc::invalid_usage, concat(parts...));
}

template <class T>
T& required(T* pointer, const char* role) {
  if (pointer == nullptr) throw_invalid_argument("the pointer to ", role, " is null");
  return *pointer;
}

}  // namespace plenum::detail::nccl
