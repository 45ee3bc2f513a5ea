#pragma once

/// The release, as 10000 x major + 100 x minor + patch.
#define PLENUM_VERSION 200  // NOLINT(*-macro-to-enum): users test it with #if.

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 750
#error "plenum needs sm_75 or later; pass -arch=native, or set CMAKE_CUDA_ARCHITECTURES"
#endif

// Code that both a host thread and a kernel run. Templates that are instantiated once for each
// side add PLENUM_EITHER_SIDE, or nvcc would judge the host's instantiation as device code.
#if defined(__CUDACC__)
#define PLENUM_HOST_DEVICE __host__ __device__
#else
#define PLENUM_HOST_DEVICE
#endif

#if defined(__NVCC__) && defined(__CUDACC__)
#define PLENUM_EITHER_SIDE _Pragma("nv_exec_check_disable")
#else
#define PLENUM_EITHER_SIDE
#endif

// A constant that kernels can pass by reference too.
#if defined(__CUDA_ARCH__)
#define PLENUM_CONSTANT [[maybe_unused]] __device__ constexpr
#else
#define PLENUM_CONSTANT inline constexpr
#endif

#if defined(__CUDA_ARCH__)
#define PLENUM_UNROLL _Pragma("unroll")
#define PLENUM_NO_UNROLL _Pragma("unroll 1")
#define PLENUM_OUTLINED __attribute__((noinline))
#else
#define PLENUM_OUTLINED
#define PLENUM_UNROLL
#define PLENUM_NO_UNROLL
#endif

// What stream 0 means to the file being compiled. It enters as a default template argument, so
// that files which disagree get different functions.
#if defined(CUDA_API_PER_THREAD_DEFAULT_STREAM)
#define PLENUM_PER_THREAD_STREAM true
#else
#define PLENUM_PER_THREAD_STREAM false
#endif

// Whether kernels add their steps to a trace. All files of a program must agree.
#if !defined(PLENUM_TRACE_KERNELS)
#define PLENUM_TRACE_KERNELS 0
#endif

// PLENUM_DECL marks a host function that an .ipp file defines. By default its header includes that
// file. With PLENUM_SEPARATE_COMPILATION, only <plenum/implementation.hpp> or .cuh does.
//
// nvcc reads a file once more for each GPU architecture, and then needs only the .ipp files that
// name kernels. Leaving the others out of those passes spares them Boost.Asio, among much else.
#if defined(PLENUM_SEPARATE_COMPILATION) || defined(__CUDA_ARCH__)
#define PLENUM_DECL
#define PLENUM_INCLUDE_HOST_IPP 0  // NOLINT(*-macro-to-enum)
#else
#define PLENUM_DECL inline
#define PLENUM_INCLUDE_HOST_IPP 1  // NOLINT(*-macro-to-enum)
#endif
