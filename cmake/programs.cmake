# What plenum's own examples, tests and benchmarks share. None of it reaches a user's build.

option(PLENUM_WITH_CUDA "Build the device programs too" ON)
option(PLENUM_PTX_ONLY "Compile only the device code of those programs, to PTX" OFF)
option(PLENUM_WARNINGS_AS_ERRORS "Fail on any warning" OFF)

if(PLENUM_WITH_CUDA)
  enable_language(CUDA)
  find_package(CUDAToolkit REQUIRED)

  # NVIDIA's NCCL, to compare with.
  set(nccl_hints $ENV{NCCL_HOME} ${CUDAToolkit_LIBRARY_ROOT} ${CUDAToolkit_BIN_DIR}/..)
  find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${nccl_hints} PATH_SUFFIXES include)
  find_library(NCCL_LIBRARY nccl HINTS ${nccl_hints} PATH_SUFFIXES lib lib64)
endif()

add_library(plenum_warnings INTERFACE)
target_compile_options(plenum_warnings INTERFACE
  $<$<COMPILE_LANGUAGE:CXX>:-Wall -Wextra -Wpedantic -Wconversion -Wsign-conversion -Wshadow>
  $<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-Wall,-Wextra>)
if(PLENUM_WARNINGS_AS_ERRORS)
  target_compile_options(plenum_warnings INTERFACE
    $<$<COMPILE_LANGUAGE:CXX>:-Werror>
    $<$<COMPILE_LANGUAGE:CUDA>:-Werror=all-warnings>)
endif()

add_library(plenum_strict INTERFACE)
target_link_libraries(plenum_strict INTERFACE plenum::plenum plenum_warnings)

# The tests have many programs, which compile the library once between them. Without the tests,
# programs use it as users do by default.
add_library(plenum_for_host INTERFACE)
add_library(plenum_for_device INTERFACE)
target_link_libraries(plenum_for_host INTERFACE plenum_strict)
target_link_libraries(plenum_for_device INTERFACE plenum_for_host)
if(PLENUM_BUILD_TESTS)
  target_link_libraries(plenum_for_host INTERFACE plenum::compiled)
  target_link_libraries(plenum_compiled PRIVATE plenum_warnings)
  plenum_add_compiled_cuda()
  if(PLENUM_WITH_CUDA)
    target_link_libraries(plenum_for_device INTERFACE plenum::compiled_cuda)
    target_link_libraries(plenum_compiled_cuda PRIVATE plenum_warnings)
  endif()
endif()

# plenum_add_program(<target> <file name> [HEADER_ONLY] <source>...)
function(plenum_add_program target name)
  cmake_parse_arguments(PARSE_ARGV 2 program HEADER_ONLY "" "")
  set(sources ${program_UNPARSED_ARGUMENTS})
  if(PLENUM_PTX_ONLY AND sources MATCHES "\\.cu$")
    add_library(${target} OBJECT ${sources})
    set_target_properties(${target} PROPERTIES CUDA_PTX_COMPILATION ON)
  else()
    add_executable(${target} ${sources})
    set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name})
  endif()
  if(program_HEADER_ONLY)
    target_link_libraries(${target} PRIVATE plenum_strict)
  elseif(sources MATCHES "\\.cu$")
    target_link_libraries(${target} PRIVATE plenum_for_device)
  else()
    target_link_libraries(${target} PRIVATE plenum_for_host)
  endif()
endfunction()
